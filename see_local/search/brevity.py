"""The shortest prompt that is as good as the best. Every token of it is paid for on every request."""

from dataclasses import replace

from see_local.search.balance import hides_a_label
from see_local.search.candidates import Candidate, Draft
from see_local.search.rounds import end_round
from see_local.search.state import Search
from see_local.search.writing import enrol

MOST_FOR_A_CUT = 0.04  # Of the budget.


def shortest(search: Search) -> Candidate:
    """Of the candidates that have met every dev row in use, the shortest within noise of the best."""
    near = (each for each in search.ledger.candidates.values() if _is_within_noise(search, each))
    return min([search.pool.best, *near], key=lambda each: each.tokens)


def shorten(search: Search, phase: int) -> None:
    """Halve the best prompt's examples while that costs nothing but noise. What is left is cached."""
    pool = search.pool
    cuts: list[Candidate] = []
    cut = pool.best
    while cut.prompt.examples and _is_within_noise(search, cut):
        half = replace(cut.prompt, examples=cut.prompt.examples[: len(cut.prompt.examples) // 2])
        price = search.budget.rows(half, len(search.evaluator.unscored(half, pool.rows)))
        if price > MOST_FOR_A_CUT or hides_a_label(search, half):
            break
        if half not in search.ledger.candidates:
            search.ledger.proposed["shorten"] += 1
            cuts += enrol(search, [("shorten", Draft(half, (cut,)))], phase)
        search.evaluator.run([half], pool.rows)
        cut = search.ledger.candidates[half]
    if cuts:
        end_round(search, phase, cuts, len(pool.members))


def _is_within_noise(search: Search, candidate: Candidate) -> bool:
    """It trails the best by no more than one standard error of their difference."""
    evaluator, rows, prompts = search.evaluator, search.pool.rows, (search.pool.best.prompt, candidate.prompt)
    if any(evaluator.unscored(prompt, rows) for prompt in prompts):
        return False
    best, own = (evaluator.vector(prompt, rows) for prompt in prompts)
    noise = float((best - own).std() / len(rows) ** 0.5)
    return evaluator.score(prompts[0], rows) - evaluator.score(prompts[1], rows) <= noise
