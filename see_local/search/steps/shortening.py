"""Finds the shortest prompt that is as good as the best, since every request pays for each of its tokens."""

from see_local.search.ledger import Candidate, Draft
from see_local.search.state import Search

MOST_FOR_A_CUT = 0.04  # Of the budget.


def shortest(search: Search) -> Candidate:
    """Of the candidates that were scored on every dev row in use, the shortest within noise of the best."""
    ways, known = {None, search.best.prompts[search.last].reasoning}, search.ledger.candidates.values()
    cheaper = (each for each in known if each.prompts[search.last].reasoning in ways)
    near = (each for each in cheaper if search.pool.members and _is_within_noise(search, each))
    return min([search.best, *near], key=lambda each: each.tokens)


def shorten(search: Search) -> None:
    """Halve the best program's examples while its score stays within noise. The first half is cached."""
    cut, pool, ledger = search.best, search.pool, search.ledger
    while _is_within_noise(search, cut):
        half = cut.program
        for name in half.free:
            examples = half.prompts[name].examples
            half = half.edited(name, examples=examples[: len(examples) // 2])
        price = search.budget.rows(half, len(search.evaluator.unscored(half, pool.rows)))
        if half == cut.program or price > MOST_FOR_A_CUT or search.flaw(half):
            break
        if half not in ledger.candidates:
            search.propose([Draft(half, (cut,), move="shorten")])
        search.evaluator.run([half], [*pool.rows, *pool.must_pass])
        cut = ledger.candidates[half]
    if ledger.waiting:
        pool.size = len(pool.members)
        search.end_round(ledger.waiting)


def _is_within_noise(search: Search, candidate: Candidate) -> bool:
    """Whether it trails the best by no more than one standard error of their difference."""
    pool, evaluator, rows = search.pool, search.evaluator, search.pool.rows
    best, own = pool.best.program, candidate.program
    if any(evaluator.unscored(program, [*rows, *pool.must_pass]) for program in (best, own)):
        return False
    if len(pool.misses(candidate)) > len(pool.misses(pool.best)):
        return False
    noise = float((evaluator.vector(best, rows) - evaluator.vector(own, rows)).std() / len(rows) ** 0.5)
    return evaluator.score(best, rows) - evaluator.score(own, rows) <= noise
