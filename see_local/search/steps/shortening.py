"""The short prompt. Every request pays for each token, so a shorter prompt need only be within noise."""

from see_local.scoring.evaluator import SEARCH_ALPHA
from see_local.scoring.stats import paired_gain
from see_local.search.ledger import Candidate, Draft
from see_local.search.state import Search


def shortest(search: Search) -> Candidate:
    """Of the candidates that were scored on most dev rows in use, the shortest within noise of the best."""
    ways, known = {None, search.best.prompts[search.last].reasoning}, search.ledger.candidates.values()
    cheaper = [each for each in known if each.tokens < search.best.tokens and search.pool.members]
    cheaper = [each for each in cheaper if each.prompts[search.last].reasoning in ways]
    near = (each for each in sorted(cheaper, key=lambda each: each.tokens) if _is_within_noise(search, each))
    return next(near, search.best)


def shorten(search: Search) -> None:
    """Halve the best program's examples while its score stays within noise. The first half is cached.

    A cut can't raise the score, so it is made only where the budget is ample.
    """
    cut, pool, ledger = search.best, search.pool, search.ledger
    while _is_within_noise(search, cut):
        half = cut.program
        for name in half.free:
            examples = half.prompts[name].examples
            half = half.edited(name, examples=examples[: len(examples) // 2])
        price = search.budget.rows(half, len(search.evaluator.unscored(half, pool.rows)))
        if half == cut.program or price > search.budget.left / 8 or search.flaw(half):
            break
        if half not in ledger.candidates:
            search.propose([Draft(half, (cut,), move="shorten")])
        search.evaluator.run([half], [*pool.rows, *pool.must_pass])
        cut = ledger.candidates[half]
    if ledger.waiting:
        search.end_round(ledger.waiting)


def _is_within_noise(search: Search, candidate: Candidate) -> bool:
    """By the metric alone. Probabilities would tell apart prompts that give the same answers."""
    pool, evaluator, rows = search.pool, search.evaluator, search.pool.shared_rows(candidate, search.best)
    if 2 * len(rows) <= len(pool.rows) or evaluator.unscored(candidate.program, [*rows, *pool.must_pass]):
        return False
    best, own = (evaluator.values(each.program, rows)[:, None] for each in (search.best, candidate))
    is_worse = paired_gain(best, own, alpha=SEARCH_ALPHA).verdict == "worse"
    return not is_worse and len(pool.misses(candidate)) <= len(pool.misses(search.best))
