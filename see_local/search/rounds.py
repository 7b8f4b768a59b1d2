"""One round of a search: plan what the budget allows, have it written, race it, and pool the survivors."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from see_local.data.splits import stratified
from see_local.events import Leader, RoundEnded, RoundStarted
from see_local.search.candidates import Candidate, Draft, Standing
from see_local.search.racing import Race
from see_local.search.state import Search
from see_local.search.writing import Plan, enrol, write

Move = Callable[[Search], Iterator[Draft]]

WIDEST_ROUND = 16
DEAREST_WRITING = 0.04  # Of the whole budget, to write an instruction and read the examples again under it.
MOST_AT_STAKE = 0.75  # Of the budget that is left. Prices are estimates, and a round that is cut off is lost.


def begin(search: Search, until: float) -> list[Candidate]:
    """Open phase 0, and enter the baseline and any prompts from an earlier run."""
    search.emit(RoundStarted(phase=0, cycle=1, until=until))
    return [
        search.ledger.add(
            Draft(prompt), search.sizer.tokens(prompt), "earlier run" if n else "baseline", 0, 0
        )
        for n, prompt in enumerate(search.starts)
    ]


def run_round(
    search: Search,
    phase: int,
    moves: Mapping[str, Move],
    until: float,
    pool_size: int,
    entered: Sequence[Candidate] = (),
) -> bool:
    """Spend up to the share `until` of the budget, and say whether the best score rose."""
    pool = search.pool
    search.budget.calibrate()
    # Without extensions there is no racing: every challenger is a finalist.
    finalists = max(1, pool_size // 2) if search.settings.extensions else WIDEST_ROUND
    race = Race(stratified(pool.rows, search.rng), finalists)
    spent = search.budget.spent
    plan = _plan(search, moves, race, min(until - spent, MOST_AT_STAKE * (1 - spent)), entered)
    challengers = [*entered, *enrol(search, write(search, plan), phase)]
    if search.settings.extensions:
        challengers = race.run(search.evaluator, challengers, pool.best if pool.members else None)
    return end_round(search, phase, challengers, pool_size)


def end_round(search: Search, phase: int, challengers: Sequence[Candidate], pool_size: int) -> bool:
    """Pool the challengers with the members, keep the best, and say whether the best score rose."""
    pool = search.pool
    before = pool.score(pool.best) if pool.members else -math.inf
    pool.admit(challengers, pool_size)
    improved = pool.score(pool.best) > before
    search.ledger.survived.update(member.operator for member in pool.members if member in challengers)
    search.ledger.improved[pool.best.operator] += improved
    search.ledger.rounds[phase] += 1
    search.ledger.settled = len(search.ledger.candidates)
    record_standing(search, phase)
    _report(search)
    return improved


def record_standing(search: Search, phase: int) -> None:
    pool = search.pool
    search.ledger.history.append(
        Standing(search.engine.seconds, phase, pool.best.id, pool.score(pool.best), len(pool.rows))
    )


def _report(search: Search) -> None:
    pool = search.pool
    leaders = tuple(
        Leader(member.id, member.prompt, member.operator, pool.score(member)) for member in pool.members
    )
    search.emit(RoundEnded(leaders, search.ledger.yields(), len(pool.rows)))


def _plan(
    search: Search, moves: Mapping[str, Move], race: Race, allowance: float, entered: Sequence[Candidate]
) -> Plan:
    """Take drafts from the most promising move each time, while they can be paid for. One always can."""
    offers = {operator: move(search) for operator, move in moves.items()}
    plan: Plan = []
    while offers and len(plan) < WIDEST_ROUND:
        operator = max(offers, key=search.ledger.promise)
        draft = next(offers[operator], None)
        if draft is None or _is_too_dear(search, draft):
            del offers[operator]
        elif draft.request or _is_new_and_fits(search, draft, plan):
            if draft.request:
                draft = replace(draft, request=replace(draft.request, model=next(search.writers).name))
            drafts = [
                *(Draft(candidate.prompt) for candidate in entered),
                *(taken for _, taken in plan),
                draft,
            ]
            if plan and _price(search, drafts, race) > allowance:
                del offers[operator]
            else:
                plan.append((operator, draft))
                search.ledger.proposed[operator] += 1
    return plan


def _is_too_dear(search: Search, draft: Draft) -> bool:
    """A prompt that has both examples and an instruction can be improved without any writing."""
    if not (draft.request and draft.prompt.examples and draft.prompt.wording):
        return False
    return _writing(search, [draft]) + search.budget.prefix(draft.prompt) > DEAREST_WRITING


def _writing(search: Search, drafts: list[Draft]) -> float:
    requests = [draft.request for draft in drafts if draft.request]
    return search.budget.writing(requests) + search.budget.writing(
        [draft.then("") for draft in drafts if draft.then]
    )


def _is_new_and_fits(search: Search, draft: Draft, plan: Plan) -> bool:
    known = draft.prompt in search.ledger.candidates or any(draft.prompt == taken.prompt for _, taken in plan)
    return not known and search.sizer.fits(draft.prompt)


def _price(search: Search, drafts: list[Draft], race: Race) -> float:
    """The longest prompts are taken to last longest, since a race favours those with more examples."""
    budget = search.budget
    cached = [member.prompt for member in search.pool.members]
    price = _writing(search, drafts)
    for draft in drafts:
        price += budget.prefix(draft.prompt, () if draft.request else cached)
        cached.append(draft.prompt)
    longest = sorted((draft.prompt for draft in drafts), key=search.sizer.tokens, reverse=True)
    return price + sum(map(budget.rows, longest, race.rows_by_place(len(drafts))))
