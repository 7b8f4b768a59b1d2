"""Finds the shortest prompt that is as good as the best, since every request pays for each of its tokens."""

from see_local.scoring.evaluator import Evaluator
from see_local.search.ledger import Candidate, Draft, Ledger
from see_local.search.pool import Pool
from see_local.search.state import Search

MOST_FOR_A_CUT = 0.04  # Of the budget.


def shortest(pool: Pool, ledger: Ledger, evaluator: Evaluator) -> Candidate:
    """Of the candidates that were scored on every dev row in use, the shortest within noise of the best."""
    cheaper = (
        each
        for each in ledger.candidates.values()
        if each.prompt.reasoning in {None, pool.best.prompt.reasoning}
    )
    near = (each for each in cheaper if _is_within_noise(each, pool, evaluator))
    return min([pool.best, *near], key=lambda each: each.tokens)


def shorten(search: Search, pool: Pool, ledger: Ledger, evaluator: Evaluator) -> None:
    """Halve the best prompt's examples while its score stays within noise. The first half is cached."""
    cut = pool.best
    while (examples := cut.prompt.examples) and _is_within_noise(cut, pool, evaluator):
        half = cut.program.edit(examples=examples[: len(examples) // 2])
        price = search.budget.rows(half, len(evaluator.unscored(half, pool.rows)))
        if price > MOST_FOR_A_CUT or search.flaw(half):
            break
        if half not in ledger.candidates:
            ledger.proposed["shorten"] += 1
            ledger.add(Draft(half, (cut,), move="shorten"))
        evaluator.run([half], [*pool.rows, *pool.must_pass])
        cut = ledger.candidates[half]
    if ledger.unsettled:
        pool.size = len(pool.members)
        search.end_round(ledger.unsettled)


def _is_within_noise(candidate: Candidate, pool: Pool, evaluator: Evaluator) -> bool:
    """Whether it trails the best by no more than one standard error of their difference."""
    best, own, rows = pool.best.program, candidate.program, pool.rows
    if any(evaluator.unscored(program, [*rows, *pool.must_pass]) for program in (best, own)):
        return False
    if len(pool.misses(candidate)) > len(pool.misses(pool.best)):
        return False
    noise = float((evaluator.vector(best, rows) - evaluator.vector(own, rows)).std() / len(rows) ** 0.5)
    return evaluator.score(best, rows) - evaluator.score(own, rows) <= noise
