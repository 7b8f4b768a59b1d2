"""The parts of a running search, and the few actions that its steps are built from."""

import inspect
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from see_local.core.events import Emit, Leader, RoundEnded, RoundStarted
from see_local.data.splits import stratified
from see_local.engines.middleware.meter import MeteredEngine
from see_local.engines.middleware.riding import RidingEngine
from see_local.engines.protocol import Auxiliaries
from see_local.program import LimitReached, Program, Row
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.likelihood import Likelihood
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Candidate, Draft, Ledger
from see_local.search.mistakes import Mistakes
from see_local.search.pool import Pool
from see_local.search.proposing.proposers import Proposers
from see_local.search.proposing.screening import Screen
from see_local.search.recipe import Step, Stop
from see_local.search.sampling import Sampler
from see_local.search.setup import Setup
from see_local.search.traces import Traces
from see_local.search.unfinished import promote_unfinished

Returned = TypeVar("Returned")


class Search:
    def __init__(
        self,
        setup: Setup,
        engine: MeteredEngine,
        auxiliaries: Auxiliaries,
        emit: Emit,
        evaluator_type: type[Evaluator] = Evaluator,
    ) -> None:
        self._riding = RidingEngine(engine)
        evaluator = evaluator_type(self._riding, setup.metric, setup.refusals)
        self.setup, self.method, self.sizer = setup, setup.method, setup.sizer
        self.engine, self.evaluator, self.emit = engine, evaluator, emit
        self.rng = random.Random(setup.settings.seed)
        self.train, self.dev = setup.train, setup.dev if setup.calibrates else stratified(setup.dev, self.rng)
        self.labels = setup.baseline.decoding.labels
        self.ledger = Ledger(self.sizer.length, lambda: engine.seconds)
        self.baseline = self.ledger.add(Draft(setup.start, move="baseline"))
        scores = Likelihood(engine) if self.method.by_likelihood else self.call(self.method.scores)
        self.pool = Pool(
            evaluator, scores, () if setup.calibrates or self.method.by_likelihood else setup.must_pass
        )
        self.budget = Budget(engine, evaluator, self.sizer)
        self.mistakes = Mistakes(evaluator, self.train)
        self.traces = Traces(evaluator, self.train)
        covered = () if setup.shortlists or not setup.baseline.takes_examples else self.labels
        self.sampler = Sampler(self.train, covered, self.rng, self.sizer, self.budget)
        screen = Screen(self.train)
        self.proposers = Proposers(engine, setup.settings, auxiliaries, screen, self.budget, self.rng)
        self.cycle = 1
        self.until = 1.0  # The share of the budget by which the current round should end.

    def run(self, earlier: Iterable[Program] = ()) -> str:
        """Search from the baseline and an earlier run's programs, and return the stop reason."""
        for program in earlier:
            if self.sizer.fits(program) and program not in self.ledger.candidates:
                self.ledger.add(Draft(program, move="earlier run"))
        stop_reason = self._run_cycles()
        for step in self.method.last_steps:
            self.call(step)
        return stop_reason

    def _run_cycles(self) -> str:
        (first, *later), began = enumerate(self.method.phases.values()), len(self.ledger.candidates)
        try:
            self._run_phases([first])
            for self.cycle in itertools.count(1):
                known = len(self.ledger.candidates)
                self._run_phases(later)
                if not self.method.between_cycles or len(self.ledger.candidates) == known:
                    break
                self._run_phases([(self.ledger.phase, self.method.between_cycles)])
        except Stop as stop:
            return str(stop)
        except LimitReached as limit:
            promote_unfinished(self.pool, self.ledger, self.dev)
            return str(limit)
        is_barren = len(self.ledger.candidates) == began and self.ledger.discarded
        return "no_usable_proposal" if is_barren else "converged"

    def call(self, function: Callable[..., Returned], **others: Any) -> Returned:
        """Call a step, move or condition with the parts of the search that its parameters name."""
        parts = vars(self) | {"search": self} | others
        parameters = inspect.signature(function).parameters.values()
        return function(**{each.name: parts[each.name] for each in parameters if each.default is each.empty})

    def start_round(self, until: float) -> None:
        self.until = until
        self.emit(RoundStarted(self.ledger.phase, self.cycle, until))

    def enter(self, drafts: Sequence[Draft]) -> list[Candidate]:
        """Have the drafts written, and make candidates of those that are usable."""
        with self.writing(drafts) as entered:
            return entered

    @contextmanager
    def writing(self, drafts: Sequence[Draft]) -> Iterator[list[Candidate]]:
        """The drafts are written in whatever batches are scored meanwhile. The list is filled at the end."""
        written, entered = list[Draft](), list[Candidate]()
        with self._riding.carrying(self.proposers.write(drafts, written, self.ledger.discarded)):
            yield entered
        for draft in written:
            if flaw := "repeat" if draft.program in self.ledger.candidates else self.flaw(draft.program):
                self.ledger.discarded[flaw] += 1
            else:
                entered.append(self.ledger.add(draft))

    def flaw(self, program: Program) -> str | None:
        if not self.sizer.fits(program):
            return "too_long"
        checks = self.method.checks
        return next((name for name in checks if self.call(checks[name], program=program)), None)

    def select(self, challengers: Sequence[Candidate], rows: Sequence[Row]) -> bool:
        """Filter the challengers on the rows in this order, and end the round with those that pass."""
        programs = [challenger.program for challenger in challengers]
        passed = self.method.filter.for_pool(self.pool).run(self.pool.scores, programs, rows)
        return self.end_round([self.ledger.candidates[program] for program in passed])

    def end_round(self, challengers: Sequence[Candidate]) -> bool:
        """Pool the challengers with the members, keep the best, and say whether the best score rose."""
        pool, ledger = self.pool, self.ledger
        before = pool.score(pool.best) if pool.members else -math.inf
        pool.admit(challengers)
        improved = pool.score(pool.best) > before
        ledger.end_round([member for member in pool.members if member in challengers])
        ledger.record_leader(pool.best, pool.score(pool.best), len(pool.rows), improved)
        leaders = (
            Leader(each.id, each.prompt, each.move, pool.score(each), each.program.neighbours)
            for each in pool.members
        )
        self.emit(RoundEnded(tuple(leaders), ledger.yields(), len(pool.rows)))
        return improved

    def _run_phases(self, phases: Iterable[tuple[int, Sequence[Step]]]) -> None:
        for self.ledger.phase, steps in phases:
            for step in steps:
                self.call(step)
