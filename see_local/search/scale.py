"""Fits the search's sizes to its budget, so that every phase gets a turn on two cores and on a GPU alike."""

from dataclasses import replace

from see_local.data.splits import stratified
from see_local.prompt import Prompt
from see_local.search.examples import largest_set, small_set_size
from see_local.search.state import Search

TIMED_ROWS = 8
FEWEST_DEV_ROWS = 8
# How many complete performance vectors the budget must buy. Without racing, every candidate needs one.
VECTORS_WITH_RACING, VECTORS_WITHOUT = 16, 36
VECTORS_PER_MEMBER = 6
PROBING_SHARE = 0.15
MOST_PROBED_ROWS = 32


def measure_speed(search: Search) -> None:
    time_rows(search, _typical_prompt(search, small_set_size(search)))


def time_rows(search: Search, prompt: Prompt) -> None:
    """Run a first small batch, so that later ones can be priced."""
    search.evaluator.run([prompt], search.dev[:TIMED_ROWS])


def choose_dev_rows(search: Search) -> None:
    """Score on as many dev rows as can be afforded. The number only grows, and doubles if all are right."""
    pool, budget = search.pool, search.budget
    budget.calibrate()
    prompt = pool.best.prompt if pool.members else _typical_prompt(search, 4 * small_set_size(search))
    vectors = VECTORS_WITH_RACING if search.settings.extensions else VECTORS_WITHOUT
    rows = max(FEWEST_DEV_ROWS, int((1 - budget.spent) / max(1e-9, budget.rows(prompt, vectors))))
    if pool.members and pool.score(pool.best) == 1:
        rows = max(rows, 2 * len(pool.rows))
    if rows > len(pool.rows):
        pool.widen(search.dev[:rows])


def pool_size(search: Search, published: int) -> int:
    if not search.settings.extensions:
        return published
    prompt = search.pool.best.prompt if search.pool.members else search.starts[0]
    vector = max(1e-9, search.budget.rows(prompt, len(search.pool.rows)))
    return max(2, min(published, 5, round(1 / (VECTORS_PER_MEMBER * vector))))


def find_mistakes(search: Search, allowance: float) -> None:
    """Try members on train rows that are not among their examples, for a part of the round's allowance."""
    order = stratified(search.train, search.rng)
    spare = PROBING_SHARE * allowance
    for member in search.pool.members:
        prompt = search.probe(member.prompt)
        rows = [row for row in search.evaluator.unscored(prompt, order) if row not in prompt.examples]
        rows = rows[: max(FEWEST_DEV_ROWS, min(MOST_PROBED_ROWS, len(search.pool.rows) // 3))]
        spare -= search.budget.rows(prompt, len(rows))
        if spare < 0 and any(map(search.missed, search.pool.members)):
            return
        search.evaluator.run([prompt], rows)


def _typical_prompt(search: Search, examples: int) -> Prompt:
    if not search.settings.extensions:
        return search.starts[0]
    prompt = largest_set(search, search.starts[0])
    return replace(prompt, examples=prompt.examples[:examples])
