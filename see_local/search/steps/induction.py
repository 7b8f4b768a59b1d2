"""APE's steps: propose instructions, resample the best, add examples, and confirm the finalists."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from see_local.data.splits import stratified
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Candidate, Draft
from see_local.search.moves.proposals import rewordings
from see_local.search.pool import Pool
from see_local.search.recipe import Drafts, Stop
from see_local.search.state import Search
from see_local.search.steps.sizes import FEWEST_DEV_ROWS

SMALL_WAVE = 4  # Proposals.
TRIAL_ROWS = 12  # A proposal is only asked for if the budget can filter it on this many.
TYPICAL_WORDS = 16  # In a proposal.
PARENTS = 3  # The survivors that are reworded. With fewer above the threshold, resampling tries for more.
ROUNDS_FOR_TOO_FEW = 3


@dataclass(frozen=True)
class Propose:
    """Has instructions proposed, and filters them on as many dev rows as are affordable."""

    drafts: Drafts
    count: int
    resampling_share: float = 0  # Of the budget. It is spent here instead, if it can't pay for a small round.
    resampler: str | None = None

    def __call__(self, search: Search, budget: Budget) -> None:
        trial = rewordings(search.proposers, [search.baseline], SMALL_WAVE, self.resampler)
        budget.calibrate()
        until = search.until
        if _price(search, _as_if_written(trial), TRIAL_ROWS) > self.resampling_share:
            until += self.resampling_share
        search.ledger.withdraw_baseline()
        found = search.ledger.unsettled + propose(search, self.drafts, self.count, until, TRIAL_ROWS)
        if not found:
            raise Stop("no_usable_proposal")
        drafts, fewest = [Draft(each.program) for each in found], min(FEWEST_DEV_ROWS, len(search.dev))
        rows = budget.most(len(search.dev), partial(_price, search, drafts), until)
        search.pool.widen(search.dev[: max(fewest, rows)])
        if rows < fewest:
            most = budget.most(len(found), lambda count: _price(search, drafts[:count], fewest), until)
            found = found[: max(1, most)]
        search.select(found, stratified(search.pool.rows, search.rng))


@dataclass(frozen=True)
class Resample:
    """Iterative Monte Carlo search: rewords the survivors while that helps, or while too few pass."""

    share: float  # Of the budget that is left.
    rounds: int | None
    threshold: float | None
    model: str | None
    variants: int  # In each round.

    def __call__(self, search: Search, pool: Pool) -> None:
        until = search.budget.after(self.share)
        for number in itertools.count(1):
            parents = [each for each in _passing(pool, self.threshold) or pool.members if each.prompt.wording]
            if not parents or (pool.score(pool.best) == 1 and not self._too_few_pass(pool)):
                return
            drafts = rewordings(search.proposers, parents[:PARENTS], self.variants, self.model)
            if not (drafts := _affordable(search, drafts, until)):
                return
            search.start_round(until)
            improved = search.select(_entered(search, drafts), stratified(pool.rows, search.rng))
            needs_more = self._too_few_pass(pool) and number < ROUNDS_FOR_TOO_FEW
            if number == self.rounds or not (improved or needs_more):
                return

    def _too_few_pass(self, pool: Pool) -> bool:
        return self.threshold is not None and len(_passing(pool, self.threshold)) < PARENTS


@dataclass(frozen=True)
class AddExamples:
    """Tries the best instruction with a few sets of examples. It stays alone if that scores no worse."""

    share: float  # Of the budget that is left.
    sets: int
    examples: int

    def __call__(self, search: Search, pool: Pool) -> None:
        search.start_round(search.budget.after(self.share))
        drawn = (search.sampler.covering_order()[: 4 * self.examples] for _ in range(self.sets))
        sets = dict.fromkeys(search.sizer.fitting(pool.best.program, rows, self.examples) for rows in drawn)
        programs = (pool.best.program.edit(examples=examples) for examples in sets if examples)
        drafts = [Draft(program, (pool.best,), move="examples") for program in programs]
        found = _entered(search, _affordable(search, drafts, search.until) or drafts[:1])
        search.select(found, stratified(pool.rows, search.rng))


@dataclass(frozen=True)
class Confirm:
    """Scores the finalists on all the dev rows, or on as many as the remaining budget allows."""

    threshold: float | None

    def __call__(self, search: Search, pool: Pool, budget: Budget) -> None:
        search.start_round(budget.after(1))
        pool.size = PARENTS
        pool.admit([])

        def price(rows: int) -> float:
            return sum(budget.rows(member.program, rows) for member in pool.members)

        if len(pool.members) > 1:
            more = budget.most(len(search.dev) - len(pool.rows), price, search.until)
            pool.widen(search.dev[: len(pool.rows) + more])
        search.end_round([])
        if not _passing(pool, self.threshold):
            search.ledger.warnings.append(
                f"No instruction reached --threshold {self.threshold:g}: the best scored "
                f"{pool.score(pool.best):.2f} on the dev rows, and is the one that was tested. "
                "Lower the threshold."
            )


def propose(search: Search, drafts: Drafts, count: int, until: float, rows: int) -> list[Candidate]:
    """Have up to `count` drafts written, and leave enough budget to filter them all on `rows` rows.

    The proposers share the count and the budget. Each writes all of its part in turn, so it is loaded once.
    """
    found: list[Candidate] = []
    models, budget = search.proposers.models, search.budget

    def price(size: int) -> float:
        if not rows:
            return budget.writing(left[:size])
        return _price(search, [*(Draft(each.program) for each in found), *_as_if_written(left[:size])], rows)

    for place, proposer in enumerate(models):
        wanted = len(range(place, count, len(models)))
        end = budget.spent + (until - budget.spent) / (len(models) - place)
        left = list(itertools.islice(search.call(drafts, proposer=proposer), wanted))
        while left:
            size = budget.most(len(left), price, end, stake=1)
            if len(left) == wanted:  # An auxiliary model's speed is not known yet, so it starts small.
                size = SMALL_WAVE if proposer.name else max(SMALL_WAVE, size)
            elif size < min(SMALL_WAVE, len(left)):
                break
            found += _entered(search, left[:size])
            left = left[size:]
    return found


def _entered(search: Search, drafts: Sequence[Draft]) -> list[Candidate]:
    search.ledger.proposed.update(draft.move for draft in drafts)
    return search.enter(drafts)


def _price(search: Search, drafts: Sequence[Draft], rows: int) -> float:
    return search.budget.round(drafts, search.method.filter, rows)


def _affordable(search: Search, drafts: list[Draft], until: float) -> list[Draft]:
    rows = len(search.pool.rows)
    return drafts[: search.budget.most(len(drafts), lambda n: _price(search, drafts[:n], rows), until)]


def _as_if_written(drafts: Sequence[Draft]) -> list[Draft]:
    return [replace(draft, program=draft.program.reworded("word " * TYPICAL_WORDS)) for draft in drafts]


def _passing(pool: Pool, threshold: float | None) -> list[Candidate]:
    return [member for member in pool.members if threshold is None or pool.score(member) >= threshold]
