"""What a run is expected to ask of the model, by arithmetic on its plan. No weights are needed."""

import random
from dataclasses import dataclass, replace
from statistics import fmean

from see_local.engines.protocol import Request, Ruler
from see_local.prompt import Prompt, show_pairs
from see_local.scoring.grading import Grading
from see_local.scoring.metrics import metric_for
from see_local.search import ape, filters, openers, see
from see_local.search.metaprompt import ask
from see_local.search.operators import INITIAL_POOL, MISTAKES_SHOWN, PAIRS_SHOWN
from see_local.search.racing import Race
from see_local.search.rounds import WIDEST_ROUND
from see_local.search.scale import MOST_PROBED_ROWS
from see_local.search.sizing import Sizer
from see_local.settings import SearchSettings
from see_local.task import Task

WRITTEN_TOKENS = 20  # Beyond the instruction that a proposal is written from.
RESAMPLE_ROUNDS = 3  # After about this many, APE's pool stops improving.
TYPICAL_EXAMPLES = 32


@dataclass(frozen=True)
class Work:
    """A call is one request to a model."""

    candidates: float = 0
    calls: float = 0
    prompt_tokens: float = 0
    output_tokens: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, times: float) -> "Work":
        return Work(*(times * figure for figure in vars(self).values()))


class Forecast:
    def __init__(self, task: Task, settings: SearchSettings, ruler: Ruler) -> None:
        self._task, self._settings, self._ruler = task, settings, ruler
        reasoning = settings.ape.chain_of_thought
        self._grading = Grading.of(task, ruler, settings.max_output_tokens, reasoning)
        self._calls = metric_for(task.metric, task.options).calls
        self._start = Prompt.starting(task.instruction, settings)
        self._sizer = Sizer(ruler, self._grading, settings, self._start, task.dev)
        self._sample = random.Random(0).sample(task.train, min(len(task.train), 200))
        self._reference = self._sizer.fill(self._start, self._sample)
        bare = Request(self._start.messages(task.dev[0]))
        answers = [ruler.count(replace(bare, continuation=row.answer)) for row in self._sample]
        self._reply = (
            self._grading.max_output_tokens / 2 if reasoning else fmean(answers) - ruler.count(bare) + 1
        )

    def search(self) -> dict[str, Work]:
        """Each phase at its full size, shrunk alike if a token limit doesn't allow that."""
        settings = self._settings
        plan = (
            self._see
            if settings.method == "see"
            else self._openers
            if settings.ape.chain_of_thought
            else self._ape
        )
        phases = plan()
        tokens = sum(work.prompt_tokens + work.output_tokens for work in phases.values())
        scale = settings.max_tokens / tokens if settings.max_tokens else 1
        repeats = settings.method == "see" and settings.extensions
        return {name: work * (scale if repeats else min(1, scale)) for name, work in phases.items()}

    def test(self) -> Work:
        rows, extended = len(self._task.test), self._settings.method == "see" and self._settings.extensions
        best = self._with(
            TYPICAL_EXAMPLES if extended else ape.EXAMPLES if self._has_phase("Examples") else 0
        )
        reference = self._cells(self._reference, rows if self._reference.examples else 0)
        return self._cells(self._start, rows + len(self._task.dev)) + self._cells(best, rows) + reference

    def _see(self) -> dict[str, Work]:
        """One cycle, in which each phase improves once and then uses up its tolerance."""
        extended, dev = self._settings.extensions, self._task.dev
        prompt = self._with(TYPICAL_EXAMPLES if extended else 0)

        def a_round(written: int, calls_each: int = 1) -> Work:
            size = WIDEST_ROUND if extended else written
            rows = fmean(Race(dev, see.POOL // 2).rows_by_place(size)) if extended else len(dev)
            return self._writing(written * calls_each, MISTAKES_SHOWN) + self._scoring(prompt, size, rows)

        probes = self._cells(prompt, see.POOL * min(MOST_PROBED_ROWS, len(self._task.train)))
        balancing = a_round(0) if extended and self._grading.labels else Work()
        works = (
            a_round(INITIAL_POOL) + a_round(0) if extended else a_round(INITIAL_POOL),
            balancing * (see.BALANCE.tolerance + 1)
            + (probes + a_round(see.POOL, calls_each=2)) * (see.FEEDBACK.tolerance + 1),
            a_round(len(see.FUSION.operators)) * (see.FUSION.tolerance + 1),
            a_round(see.POOL) * (see.SEMANTIC.tolerance + 1),
        )
        return dict(zip(see.PHASES, works, strict=True))

    def _ape(self) -> dict[str, Work]:
        settings = self._settings.ape

        def filtering(prompt: Prompt, count: int) -> Work:
            return self._scoring(prompt, count, filters.rows_each(count, len(self._task.dev), settings))

        rounds = min(RESAMPLE_ROUNDS, settings.resample_rounds or RESAMPLE_ROUNDS)
        works = {
            "Propose": self._writing(settings.proposals, PAIRS_SHOWN)
            + filtering(self._start, settings.proposals),
            "Resample": (self._writing(ape.VARIANTS, 0) + filtering(self._start, ape.VARIANTS)) * rounds,
            "Examples": filtering(self._with(ape.EXAMPLES), ape.EXAMPLE_SETS),
        }
        return {name: work for name, work in works.items() if self._has_phase(name)}

    def _openers(self) -> dict[str, Work]:
        """If about half the chains end right."""
        settings, reasoned = self._settings.ape, min(2 * openers.CHAINS, len(self._task.train))
        rows = filters.rows_each(settings.proposals, reasoned // 2, settings)
        ranking = replace(self._scoring(self._start, settings.proposals, rows), output_tokens=0)
        works = (
            self._scoring(self._start, 1, reasoned),
            self._writing(settings.proposals, 1) + ranking,
            self._cells(self._start, (1 + filters.FINALISTS) * len(self._task.dev)),
        )
        return dict(zip(openers.PHASES, works, strict=True))

    def _has_phase(self, name: str) -> bool:
        settings = self._settings
        return settings.method == "ape" and not settings.ape.chain_of_thought and name in ape.phases(settings)

    def _with(self, examples: int) -> Prompt:
        return replace(self._start, examples=self._reference.examples[:examples])

    def _writing(self, calls: int, pairs: int) -> Work:
        own = self._sizer.tokens(self._start) - self._sizer.tokens(replace(self._start, instruction=""))
        name = "blank" if pairs >= PAIRS_SHOWN else "semantic"
        shown = show_pairs(self._sample[:pairs])
        request = ask(name, 0, 0, text=shown, instruction=shown + self._start.instruction)
        return Work(0, 1, self._ruler.count(request), max(0, own) + WRITTEN_TOKENS) * calls

    def _scoring(self, prompt: Prompt, candidates: int, rows: float) -> Work:
        return Work(candidates) + self._cells(prompt, candidates * rows)

    def _cells(self, prompt: Prompt, count: float) -> Work:
        tokens = (
            self._sizer.tokens(prompt)
            + self._sizer.typical_row
            + (0 if prompt.instruction else WRITTEN_TOKENS)
        )
        return Work(0, 1, tokens, self._reply) * count * self._calls
