"""A round takes the drafts that it can afford, has them written, and pools the best."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from see_local.program import Program
from see_local.search.ledger import Draft
from see_local.search.recipe import Condition, Move, Moves, Step
from see_local.search.state import Search


@dataclass(frozen=True)
class Round:
    moves: Moves  # Those that have not been tried yet go in this order.
    share: float = 1  # Of the budget that is left.
    when: Condition = lambda search: True
    # It goes on asking its moves until it has this many drafts. With 0, it asks each move once.
    width: int = 0
    is_optional: bool = False  # If not, it takes one draft even if that costs more than its share.

    def __call__(self, search: Search) -> None:
        if self.when(search):
            search.start_round(search.budget.after(self.share))
            self._run(search)

    def _run(self, search: Search) -> bool:
        """Whether it raised the best score."""
        search.budget.calibrate()
        waiting = search.ledger.waiting
        challengers = waiting + search.enter(self._plan(search, [Draft(each.program) for each in waiting]))
        improved = search.select(challengers)
        search.take(search.method.between_rounds)
        return improved

    def _plan(self, search: Search, waiting: list[Draft]) -> list[Draft]:
        """Each draft comes from the move that has had the least budget for its yield."""
        pool, ledger, budget, filter = search.pool, search.ledger, search.budget, search.method.filter
        cached, allowance = [member.program for member in pool.members], budget.allowance(search.until)
        planned, plan = set[Program](), list[Draft]()
        offers = {move.name: _offered(search, move, planned, self.width) for move in self.moves}
        price = budget.round(waiting, filter, len(pool.rows), cached)
        while offers and len(plan) != (self.width or None):
            name = min(offers, key=ledger.cost_of_a_gain)
            if draft := next(offers[name], None):
                draft = replace(search.proposers.in_turn(draft), move=name)
                total = budget.round([*waiting, *plan, draft], filter, len(pool.rows), cached)
                if total <= (allowance if plan or self.is_optional else budget.left):
                    ledger.plan(draft, total - price)
                    plan.append(draft)
                    planned.add(draft.program)
                    price = total
                    continue
                ledger.has_run_short = True
            del offers[name]
        return plan


@dataclass(frozen=True, kw_only=True)
class Evolve(Round):
    """Rounds, until `tolerance` in a row bring no gain or the share of the budget is used up."""

    tolerance: int
    before: Sequence[Step] = ()  # Run before each round.

    def __call__(self, search: Search) -> None:
        budget, until, failures = search.budget, search.budget.after(self.share), 0
        while failures < self.tolerance and self.when(search):
            search.start_round(until)
            began = budget.spent
            search.take(self.before)
            failures = 0 if self._run(search) else failures + 1
            if until - budget.spent < (budget.spent - began) / 2:  # Not even half a round is left.
                break


def _offered(search: Search, move: Move[[]], planned: set[Program], repeats: int) -> Iterator[Draft]:
    """The move's new drafts, for each of its prompts in turn. Most moves draw others when asked again."""

    def is_usable(draft: Draft) -> bool:
        if not draft.edits:
            is_known = draft.program in search.ledger.candidates or draft.program in planned
            return not (is_known or search.flaw(draft.program))
        is_long = any(each.prompts[draft.name].is_long for each in (draft.program, search.baseline))
        return not (search.method.edits_long_wording and is_long and draft.edits[0].part == "wording")

    def drafts_for(name: str) -> Iterator[Draft]:
        for _ in range(1 + repeats):
            drafts = filter(is_usable, move.drafts(search, name))
            if not (first := next(drafts, None)):
                return
            yield from itertools.chain([first], drafts)

    turns = deque(map(drafts_for, move.prompts(search)))
    while turns:
        if draft := next(drafts := turns.popleft(), None):
            yield draft
            turns.append(drafts)
