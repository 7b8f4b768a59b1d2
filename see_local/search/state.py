"""What a search works with and what it has found. It is never given the test rows."""

import hashlib
import itertools
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from see_local.data.splits import stratified
from see_local.engines.meter import MeteredEngine
from see_local.engines.protocol import TASK_MODEL, Proposer
from see_local.events import Emit
from see_local.prompt import Prompt
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading
from see_local.scoring.likelihood import Likelihood
from see_local.search.budget import Budget
from see_local.search.candidates import Candidate, Ledger
from see_local.search.pool import Pool
from see_local.search.screening import Screen
from see_local.search.sizing import Sizer
from see_local.settings import SearchSettings
from see_local.task import Row

VERSION = 5  # Raise this with any change to what a search asks of the engine: old journals then can't replay.


class Cast(NamedTuple):
    """Who writes prompts."""

    proposers: Sequence[Proposer]
    resampler: Proposer

    @classmethod
    def of(cls, settings: SearchSettings, guests: Mapping[str, Proposer], context: int) -> Self:
        """A name that is no guest's is the task model's. The first proposer that can chat also rewords."""
        own = Proposer(TASK_MODEL, context)
        proposers = list(dict.fromkeys(guests.get(name, own) for name in settings.proposers)) or [own]
        if settings.ape.resampler:
            return cls(proposers, guests.get(settings.ape.resampler, own))
        return cls(proposers, next((proposer for proposer in proposers if proposer.kind == "chat"), own))


class Search:
    def __init__(
        self,
        train: Sequence[Row],
        dev: Sequence[Row],
        starts: Sequence[Prompt],
        engine: MeteredEngine,
        grading: Grading,
        sizer: Sizer,
        settings: SearchSettings,
        emit: Emit,
        cast: Cast,
    ) -> None:
        self.rng = random.Random(settings.seed)
        self.train = list(dict.fromkeys(train))
        self.dev = stratified(dev, self.rng)
        self.starts = starts  # The baseline, then any prompts from an earlier run.
        self.engine = engine
        self.sizer = sizer
        self.settings = settings
        self.emit = emit
        self.evaluator = Evaluator(engine, grading)
        self.budget = Budget(engine, self.evaluator, sizer)
        self.screen = Screen(self.train)
        by_likelihood = settings.ape.score == "logprob"
        self.pool = Pool(self.evaluator, Likelihood(engine) if by_likelihood else self.evaluator)
        self.ledger = Ledger()
        self.proposers, self.resampler = cast
        self.writers: Iterator[Proposer] = itertools.cycle(self.proposers)  # For SEE's operators, by turns.
        self._draws: Counter[str] = Counter()

    def context(self, model: str) -> int:
        """The most tokens in a request to a proposer. One that names none must fit them all."""
        return min(proposer.context for proposer in self.proposers if model in {proposer.name, TASK_MODEL})

    def seed(self, operator: str) -> int:
        """The sampling seed for an operator's next request."""
        self._draws[operator] += 1
        name = f"{self.settings.seed} {operator} {self._draws[operator]}"
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) >> 1

    def probe(self, prompt: Prompt) -> Prompt:
        """The prompt as it is tried on train rows. If it shows nearly all of them, its last ones are cut."""
        return replace(prompt, examples=prompt.examples[: len(self.train) - len(self.train) // 8])

    def missed(self, member: Candidate) -> list[Row]:
        """The train rows that a member is known to get wrong."""
        cells = self.evaluator.cells[self.probe(member.prompt)]
        return [
            row
            for row in self.train
            if row in cells and cells[row].score < 1 and cells[row].status != "too_long"
        ]
