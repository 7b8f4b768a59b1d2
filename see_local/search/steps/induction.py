"""APE's steps: propose instructions, resample the best, add examples, and confirm the finalists."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from see_local.engines.protocol import ModelInfo
from see_local.search.ledger import Candidate, Draft
from see_local.search.moves.operators import reworded
from see_local.search.pool import Pool
from see_local.search.proposing.templates import TEMPERATURE, from_pairs
from see_local.search.recipe import Stop
from see_local.search.state import Search
from see_local.search.steps.sizes import FEWEST_DEV_ROWS

SMALL_WAVE = 4  # Proposals.
TRIAL_ROWS = 12  # A proposal is only asked for if the budget can filter it on this many.
TYPICAL_WORDS = 16  # In a proposal.
PARENTS = 3  # The survivors that are reworded. With fewer above the threshold, resampling tries for more.
ROUNDS_FOR_TOO_FEW = 3

Proposals = Callable[[ModelInfo], Iterator[Draft]]


@dataclass(frozen=True)
class Propose:
    """Has instructions proposed, and filters them on as many dev rows as are affordable."""

    templates: tuple[str, ...]
    count: int
    resampling_share: float = 0  # Of the budget. It is spent here instead, if it can't pay for a small round.
    resampler: str | None = None

    def __call__(self, search: Search) -> None:
        budget, until = search.budget, search.until
        trial = _rewordings(search, [search.start], SMALL_WAVE, self.resampler)
        budget.calibrate()
        if _price(search, list(map(_as_if_written, trial)), TRIAL_ROWS) > self.resampling_share:
            until += self.resampling_share
        search.ledger.withdraw_baseline()
        proposals = partial(from_pairs, search, self.templates)
        found = search.ledger.waiting + propose(search, proposals, self.count, until, TRIAL_ROWS)
        if not found:
            raise Stop("no_usable_proposal")
        drafts, fewest = [Draft(each.program) for each in found], min(FEWEST_DEV_ROWS, len(search.dev))
        rows = budget.most(len(search.dev), partial(_price, search, drafts), until)
        search.pool.widen(search.dev[: max(fewest, rows)])
        if rows < fewest:
            most = budget.most(len(found), lambda count: _price(search, drafts[:count], fewest), until)
            found = found[: max(1, most)]
        search.select(found)


@dataclass(frozen=True)
class Resample:
    """Iterative Monte Carlo search: rewords the survivors while that helps, or while too few pass."""

    share: float  # Of the budget that is left.
    rounds: int | None
    threshold: float | None
    model: str | None
    variants: int  # In each round.

    def __call__(self, search: Search) -> None:
        pool, until = search.pool, search.budget.after(self.share)
        for number in itertools.count(1):
            passing = _passing(pool, self.threshold) or pool.members
            parents = [each for each in passing if each.prompts[search.last].wording]
            if not parents or (pool.score(pool.best) == 1 and not self._too_few_pass(pool)):
                return
            drafts = _rewordings(search, parents[:PARENTS], self.variants, self.model)
            if not (drafts := _affordable(search, drafts, until)):
                return
            search.start_round(until)
            improved = search.select(search.propose(drafts))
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

    def __call__(self, search: Search) -> None:
        search.start_round(search.budget.after(self.share))
        best, name = search.best, search.last
        drawn = (search.sampler.covering_order()[: 4 * self.examples] for _ in range(self.sets))
        sets = dict.fromkeys(search.sizer.fitting(best.program, name, rows, self.examples) for rows in drawn)
        drafts = [replace(best.with_examples(name, rows), move="examples") for rows in sets if rows]
        search.select(search.propose(_affordable(search, drafts, search.until) or drafts[:1]))


@dataclass(frozen=True)
class Confirm:
    """Scores the finalists on all the dev rows, or on as many as the remaining budget allows."""

    threshold: float | None

    def __call__(self, search: Search) -> None:
        pool, budget = search.pool, search.budget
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


def propose(search: Search, drafts: Proposals, count: int, until: float, rows: int) -> list[Candidate]:
    """Have up to `count` drafts written, and leave enough budget to filter them all on `rows` rows.

    The proposers share the count and the budget. Each writes all of its part in turn, so it is loaded once.
    """
    found: list[Candidate] = []
    models, budget = search.proposers.models, search.budget

    def price(size: int) -> float:
        if not rows:
            return budget.writing(left[:size])
        written = [Draft(each.program) for each in found]
        return _price(search, [*written, *map(_as_if_written, left[:size])], rows)

    for place, proposer in enumerate(models):
        wanted = len(range(place, count, len(models)))
        end = budget.spent + (until - budget.spent) / (len(models) - place)
        left = list(itertools.islice(drafts(proposer), wanted))
        while left:
            size = budget.most(len(left), price, end, at_once=1)
            if len(left) == wanted:  # An auxiliary model's speed is not known yet, so it starts small.
                size = SMALL_WAVE if proposer.name else max(SMALL_WAVE, size)
            elif size < min(SMALL_WAVE, len(left)):
                break
            found += search.propose(left[:size])
            left = left[size:]
    return found


def _rewordings(search: Search, parents: list[Candidate], count: int, model: str | None) -> list[Draft]:
    """Rewords the parents in turn."""
    drafts = (
        reworded(search, parent, search.last) for parent in itertools.islice(itertools.cycle(parents), count)
    )
    model = search.proposers.chat_model(model)
    return [replace(each, move="resample").asking(model=model, temperature=TEMPERATURE) for each in drafts]


def _price(search: Search, drafts: Sequence[Draft], rows: int) -> float:
    return search.budget.round(drafts, search.method.filter, rows)


def _affordable(search: Search, drafts: list[Draft], until: float) -> list[Draft]:
    rows = len(search.pool.rows)
    return drafts[: search.budget.most(len(drafts), lambda n: _price(search, drafts[:n], rows), until)]


def _as_if_written(draft: Draft) -> Draft:
    prompt = draft.program.prompts[draft.name].reworded("word " * TYPICAL_WORDS)
    return replace(draft, program=draft.program.with_prompt(draft.name, prompt))


def _passing(pool: Pool, threshold: float | None) -> list[Candidate]:
    return [member for member in pool.members if threshold is None or pool.score(member) >= threshold]
