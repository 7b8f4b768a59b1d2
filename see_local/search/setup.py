"""What is fixed before a search starts. A search is never given the test rows."""

from collections.abc import Mapping
from dataclasses import replace
from random import Random
from typing import Any

from see_local.core.events import Emit, Note
from see_local.core.settings import SearchSettings
from see_local.core.task import Task, starting_program
from see_local.data.splits import sample_by_answer
from see_local.engines.protocol import TokenCounter
from see_local.fitting.calibration import split_by_doubt, uncalibrated
from see_local.program import InputError, Program, Prompt, Reasoning
from see_local.program.kinds.adaptive import Adaptive
from see_local.program.prompts.prompt import ReasoningMode
from see_local.program.reading.reasoning import KEPT_FROM_THINKING, REASONING_TOKENS
from see_local.program.requests import ABILITIES
from see_local.program.retrieval.bank import Bank
from see_local.program.retrieval.lookup import RIVALS, Lookup
from see_local.scoring.checks import outlier_size
from see_local.scoring.grading import Grading
from see_local.scoring.refusals import Refusals
from see_local.search.budget.lengths import Sizer
from see_local.search.recipe import Method

MOST_TRAIN_ROWS = 2000  # A larger train split is sampled, or drawing from it would take up the budget.
FEWEST_CELLS = 40  # A few rows for each of a few prompts.
THINKS = "This model always thinks, so every prompt lets it. Only the answer that follows is constrained."


class Setup:
    def __init__(
        self,
        method: Method,
        settings: SearchSettings,
        task: Task,
        counter: TokenCounter,
        grading: Grading | None,
        emit: Emit,
        bank: Bank | None = None,
    ) -> None:
        """A resumed run has its `grading` already. Every task with labels has a `bank`."""
        self.bank, self.must_pass = bank, task.must_pass
        self.method, self.settings, self.refusals = method, settings, Refusals(emit)
        limit = outlier_size(task)
        self.train, self.dev = (
            [row for row in rows if row.size <= limit] or list(rows) for rows in (task.train, task.dev)
        )
        grading = grading or Grading.infer(task, counter, settings.max_output_tokens, method.chain_of_thought)
        self.metric, decoding = grading
        self.baseline: Program = starting_program(task, method.baseline(task.instruction), decoding)
        self.sizer = Sizer(counter, settings, self.baseline, self.dev, self.refusals.causes)
        rng = Random(f"reference {settings.seed}")
        most = max(MOST_TRAIN_ROWS, 4 * settings.max_examples, 4 * len(decoding.labels))
        self.train = list(dict.fromkeys(self.train))
        # A step's examples come from running the steps before it, so a pipeline's reference has none.
        self._shuffled = [] if task.steps else rng.sample(self.train, min(most, len(self.train)))
        self.train = sample_by_answer(self.train, most, rng)
        self.start: Program = self.baseline  # The baseline, as the kind of program that the method searches.
        has_labels = bool(decoding.labels or decoding.tags)
        self.calibrates = method.adaptive and has_labels and task.options.constraint != "none"
        self.offers_tools = task.offers_tools(decoding.tools)
        self.shortlists = False
        self.reasoning = self._ways_to_reason(counter)
        self._always_reasons = settings.reasoning == "on" or counter.always_thinks
        self._refuse_impossible(counter)
        if counter.always_thinks and not decoding.reads_calls:
            self.baseline = self.adopted(self.baseline.prompt)
            emit(Note(THINKS if self.reasoning else KEPT_FROM_THINKING, warning=not self.reasoning))
        self.start = self.adopted(self.baseline.prompt)
        self.incumbent = self.baseline  # What the winner must beat.
        if method.adaptive and bank:
            self._adapt(Lookup(bank))

    def reference(self) -> Program:
        """The baseline with as many random examples as fit. It needs no search."""
        return self.baseline.edit(examples=self.sizer.fitting(self.baseline, self._shuffled))

    def adopted(self, prompt: Prompt) -> Program:
        """The prompt as a program of this search, which reasons only as `--reasoning` allows."""
        reasoning = self.reasoning.get(prompt.reasoning.mode) if prompt.reasoning else None
        if self._always_reasons:
            reasoning = reasoning or next(iter(self.reasoning.values()), None)
        if reasoning and prompt.reasoning:  # It keeps its worked examples.
            return self.start.with_prompt(self.start.last, replace(prompt, reasoning=reasoning))
        return self.start.with_prompt(self.start.last, prompt.with_reasoning(reasoning))

    def continue_from(self, stored: dict[str, Any]) -> None:
        """Make an earlier run's program the one to beat, within this run's limits."""

        def bank() -> Bank:
            assert self.bank, "only an adaptive search continues from an adaptive program"
            return self.bank

        program = Program.from_json(stored, self.baseline.decoding, bank)
        if self.settings.reasoning == "off":
            program = program.with_prompt(program.last, program.prompt.with_reasoning(None))
        if not self.sizer.fits(program):
            program = program.edit(examples=self.sizer.fitting(program, program.prompt.examples))
        self.incumbent = program

    def inherited(self, stored: Mapping[str, Any]) -> Program:
        """An earlier run's prompts, by name."""
        prompts = {name: Prompt.from_json(prompt) for name, prompt in stored.items()}
        if self.start.takes_examples:
            return self.adopted(prompts[self.start.last])
        return replace(self.start, prompts={**self.start.prompts, **prompts})

    def _ways_to_reason(self, counter: TokenCounter) -> dict[ReasoningMode, Reasoning]:
        if not self.method.may_reason or self.settings.reasoning == "off" or self.offers_tools:
            return {}
        most = min(self.settings.max_output_tokens or counter.context, self.sizer.reasoning_room // 2)
        possible = {
            "steps": not counter.always_thinks,
            "thinking": counter.can_think or counter.always_thinks,
        }
        modes = [mode for mode in REASONING_TOKENS if possible[mode]]
        ways = {mode: Reasoning(mode, min(most, REASONING_TOKENS[mode])) for mode in modes}
        return {mode: way for mode, way in ways.items() if 8 * way.tokens >= REASONING_TOKENS[mode]}

    def _adapt(self, lookup: Lookup) -> None:
        """With a shortlist of labels, the search starts from the nearest row of each of the likeliest."""
        if self.calibrates:
            lookup = replace(lookup, calibration=(calibration := uncalibrated(lookup.bank)))
            self.shortlists = calibration.shortlist < len(lookup.bank.labels)
            self.train, self.dev = split_by_doubt(lookup.bank, self.train, self.dev)
        start = Adaptive(self.baseline.prompts, self.baseline.decoding, lookup)
        shown = replace(start, lookup=lookup.with_neighbours(count=RIVALS, labels=RIVALS))
        self.start = shown if self.shortlists and self.sizer.fits(shown) else start

    def _refuse_impossible(self, counter: TokenCounter) -> None:
        settings, sizer = self.settings, self.sizer
        for ability, flag in self.method.needs.items():
            if ability in counter.lacks:
                raise InputError(f"The server can't {ABILITIES[ability]}. Leave out {flag}, or use vLLM.")
        if self.calibrates and self.baseline.decoding.labels and "score" in counter.lacks:
            raise InputError(
                "The server can't give each label's probability, which --adaptive needs. Use vLLM. "
                "Or add --constraint none, which gives each row its own examples but calibrates nothing."
            )
        if not sizer.has_room:
            raise InputError(
                "No dev row fits the model's context beside the prompt and a reply. "
                "Shorten them or the prompt, raise --max-model-len, or lower --max-output-tokens."
            )
        if settings.reasoning == "on" and self.offers_tools:
            raise InputError("A model that is offered tools calls them at once. Leave out --reasoning on.")
        if settings.reasoning == "on" and self.method.may_reason and not self.reasoning:
            raise InputError(
                "A reply has no room for reasoning. Raise --max-output-tokens or --max-model-len, "
                "or leave out --reasoning on."
            )
        if (tokens := sizer.tokens(self.baseline)) > settings.max_prompt_tokens:
            raise InputError(
                f"The starting prompt has {tokens} tokens with its template, and --max-prompt-tokens is "
                f"{settings.max_prompt_tokens}. Shorten the prompt, or raise the limit."
            )
        least = round(FEWEST_CELLS * (tokens + sizer.typical_row)) + self.baseline.decoding.max_output_tokens
        if settings.max_tokens and settings.max_tokens < least:
            raise InputError(f"--max-tokens is too low to compare even a few prompts. Give {least} or more.")
