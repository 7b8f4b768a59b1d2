"""SEE's steps. A round takes the drafts that it can afford, has them written, and pools the best.

The other steps fit its sizes to the budget, so that every phase gets a turn on any hardware.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from see_local.core.events import SpeedMeasured
from see_local.data.splits import stratified
from see_local.program import Program
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Draft
from see_local.search.pool import NO_FILTER
from see_local.search.recipe import Condition, Move, Moves, Step, Stop, answering
from see_local.search.state import Search

REWORDING_LIMIT = 0.04
TIMED_ROWS = FEWEST_DEV_ROWS = 8
PROBING_SHARE = 0.15  # Of a round's budget.
MOST_PROBED_ROWS = 32
DRAFTS_A_PASS, MOST_PASSES = 16, 16  # A round takes up to this many drafts for each pass over its moves.
FEWEST_ROUNDS = 40  # Rounds build on each other, so they only widen while the budget buys this many.
RACED_SHARE = 0.3  # Of the dev rows, that a typical candidate is scored on.


@dataclass(frozen=True)
class Round:
    moves: Moves  # Those that have not been tried yet go in this order.
    until: float | None = None  # The share of the budget that it ends by, if earlier than its phase's.
    most: float = math.inf  # The share of the budget that it may take, even for its first draft.
    when: Condition = lambda search: True
    # A prompt with an instruction and examples is not reworded if that would take more of the budget.
    rewording_limit: float = REWORDING_LIMIT

    def __call__(self, search: Search) -> None:
        if self.when(search):
            self._run(search)

    def _run(self, search: Search, repeats: bool = False) -> bool:
        search.budget.calibrate()
        rows, waiting = stratified(search.pool.rows, search.rng), search.ledger.waiting
        drafts, ahead = self._plan(search, [Draft(candidate.program) for candidate in waiting]), []
        # With an ample budget, proposals are a round behind, and are written while the GPU scores.
        if repeats and search.pool.passes > 1 and not any(model.name for model in search.proposers.models):
            ahead = [each for each in drafts if each.edits] if waiting else self._plan(search, drafts, True)
            drafts = [each for each in drafts if not (waiting and each.edits)]
        challengers = [*waiting, *search.enter(drafts)]
        with search.writing(ahead):
            improved = search.select(challengers, rows)
        search.take(search.method.between_rounds)
        return improved

    def _plan(self, search: Search, waiting: list[Draft], only_written: bool = False) -> list[Draft]:
        """Take each draft from the most promising move, while the budget allows. One is always taken."""
        pool, ledger, budget = search.pool, search.ledger, search.budget
        filter, cached = search.method.filter.for_pool(pool), [member.program for member in pool.members]
        allowance = budget.allowance(self.until or search.until)
        offers = {move.name: _offered(search, move) for move in self.moves}
        plan: list[Draft] = []
        planned, price = set[Program](), budget.round(waiting, filter, len(pool.rows), cached)
        while offers and len(plan) < DRAFTS_A_PASS * pool.passes:
            name = max(offers, key=ledger.expected_gain)
            draft = next(offers[name], None)
            if draft is None or self._is_too_expensive(draft, budget) or (only_written and not draft.edits):
                del offers[name]
                continue
            is_known = draft.program in ledger.candidates or draft.program in planned
            if not draft.edits and (is_known or not search.sizer.fits(draft.program)):
                continue
            draft = replace(search.proposers.in_turn(draft), move=name)
            # A draft costs most alone. The whole round is priced, which is slow, only near the limit.
            total = price + budget.round([draft], NO_FILTER, len(pool.rows))
            if total > min(self.most, allowance):
                total = budget.round([*waiting, *plan, draft], filter, len(pool.rows), cached)
            if total > self.most or (plan and total > allowance):
                del offers[name]
            else:
                price = total
                plan.append(draft)
                planned.add(draft.program)
                ledger.proposed[name] += 1
                ledger.changed[draft.name] += 1
        return plan

    def _is_too_expensive(self, draft: Draft, budget: Budget) -> bool:
        prompt = draft.program.prompts[draft.program.last]
        is_limited = bool(draft.edits and prompt.examples and prompt.wording)
        return is_limited and budget.writing([draft]) + budget.prefix(draft.program) > self.rewording_limit


@dataclass(frozen=True, kw_only=True)
class Evolve(Round):
    """Rounds, until `tolerance` in a row fail to raise the best score or the budget share is used up."""

    share: float  # Of the budget that is left.
    tolerance: int
    before: Sequence[Step] = ()  # Run before each round.

    def __call__(self, search: Search) -> None:
        if not self.when(search):
            return
        budget, until, failures = search.budget, search.budget.after(self.share), 0
        while failures < self.tolerance:
            search.start_round(until)
            began = budget.spent
            search.take(self.before)
            failures = 0 if self._run(search, repeats=True) else failures + 1
            if until - budget.spent < (budget.spent - began) / 2:  # Not even half a round is left.
                break
        if written_ahead := search.ledger.waiting:
            search.select(written_ahead)


def _offered(search: Search, move: Move[[]]) -> Iterator[Draft]:
    """The move's drafts for each of its prompts in turn. Most draw at random, so each pass gives others."""

    def drafts_for(name: str) -> Iterator[Draft]:
        for draft in (each for _ in range(search.pool.passes) for each in move.drafts(search, name)):
            is_rewrite = any(edit.part == "wording" for edit in draft.edits)
            if search.method.edits_long_wording and is_rewrite and draft.program.prompts[draft.name].is_long:
                return
            yield draft

    turns = deque(map(drafts_for, move.prompts(search)))
    while turns:
        if draft := next(drafts := turns.popleft(), None):
            yield draft
            turns.append(drafts)


def show_missed_rows(search: Search) -> None:
    """The must-pass rows that the best program misses become its last examples.

    No race can drop that draft, since it need not score higher to be preferred.
    """
    best = search.best
    for name in answering(search) if (missed := search.pool.misses(best)) else ():
        rows = list(dict.fromkeys([*missed, *reversed(best.prompts[name].examples)]))
        draft = best.with_examples(name, search.sizer.fitting(best.program, name, rows)[::-1])
        if draft.program not in search.ledger.candidates:
            search.end_round(search.propose([replace(draft, move="must pass")]))


def stop_if_perfect(search: Search) -> None:
    pool = search.pool
    if pool.score(pool.best) == 1 and len(pool.rows) == len(search.dev) and not pool.misses(pool.best):
        raise Stop("perfect_dev")


def has_wording(search: Search) -> bool:
    return bool(search.start.prompts[search.last].wording)


def has_cheap_examples(search: Search) -> bool:
    """A new line means that the examples are computed again. A limit on tokens counts them for every row."""
    best = search.best.program
    price = max(search.budget.prefix(best), search.budget.rows(best, len(search.pool.rows)))
    return bool(best.examples) and price < REWORDING_LIMIT


def last_round_was_empty(search: Search) -> bool:
    return not search.ledger.last_round


@dataclass(frozen=True)
class MeasureSpeed:
    """Opens the first phase with a small batch, so that later ones can be priced."""

    until: float  # The share of the budget that the phase ends by.
    example_sets: int = 0  # In the program that is timed.

    def __call__(self, search: Search) -> None:
        search.start_round(self.until)
        search.evaluator.run([_typical(search, self.example_sets)], search.dev[:TIMED_ROWS])
        search.emit(SpeedMeasured())


@dataclass(frozen=True)
class ChooseDevRows:
    """Uses as many dev rows as are affordable. The number only grows."""

    programs: int  # How many the remaining budget must be able to score on all those rows.
    example_sets: int = 0  # In the program that is priced while the pool is empty.

    def __call__(self, search: Search) -> None:
        pool, budget = search.pool, search.budget
        budget.calibrate()
        program = pool.best.program if pool.members else _typical(search, self.example_sets)
        rows = max(FEWEST_DEV_ROWS, int((1 - budget.spent) / max(1e-9, budget.rows(program, self.programs))))
        if rows > len(pool.rows):
            pool.widen(search.dev[:rows])


@dataclass(frozen=True)
class SizePool:
    size: int
    programs_each: int = 0  # The pool shrinks, down to 2, until the budget scores this many for each member.
    grows: bool = False  # Whether an ample budget widens the rounds, and the pool with them.

    def __call__(self, search: Search) -> None:
        pool, budget, program = search.pool, search.budget, search.best.program
        if self.grows and pool.members:  # More dev rows come before more candidates, so all are priced.
            draft = budget.prefix(program) + budget.rows(program, RACED_SHARE * len(search.dev))
            pool.passes = max(1, min(MOST_PASSES, int(1 / max(1e-9, draft * FEWEST_ROUNDS * DRAFTS_A_PASS))))
        affordable = round(1 / max(1e-9, self.programs_each * budget.rows(program, len(pool.rows))))
        pool.size = max(2, min(round(self.size * math.sqrt(pool.passes)), affordable))


def widen_if_perfect(search: Search) -> None:
    """No candidate can beat one that gets every row right, so the dev rows double until it doesn't."""
    pool, budget = search.pool, search.budget
    while pool.members and pool.score(pool.best) == 1 and len(pool.rows) < len(search.dev):
        rows = search.dev[: 2 * len(pool.rows)]
        if budget.pool(pool, len(rows) - len(pool.rows)) > budget.allowance(1):
            return
        pool.widen(rows)


def find_mistakes(search: Search) -> None:
    """Run the members on train rows that are not among their examples."""
    pool, mistakes, evaluator = search.pool, search.mistakes, search.evaluator
    order, spare = stratified(search.train, search.rng), PROBING_SHARE * (search.until - search.budget.spent)
    for member in pool.members:
        shown = (probe := mistakes.probe(member)).prompts[search.last].examples
        rows = [row for row in evaluator.unscored(probe, order) if row not in shown]
        rows = rows[: max(FEWEST_DEV_ROWS, min(MOST_PROBED_ROWS, len(pool.rows) // 3)) * pool.passes]
        spare -= search.budget.rows(probe, len(rows))
        if spare < 0 and any(map(mistakes.of, pool.members)):
            return
        evaluator.run([probe], rows)
        evaluator.explain(probe, list(filter(mistakes.of(member).__contains__, rows)))


def _typical(search: Search, sets: int) -> Program:
    start = search.start.program
    return search.grown(start, search.last, sets * search.small_set) if sets else start
