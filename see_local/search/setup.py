"""What is fixed before a search starts. A search is never given the test rows."""

from see_local.core.errors import InputError
from see_local.core.settings import SearchSettings
from see_local.core.task import Task
from see_local.engines.protocol import ABILITIES, TokenCounter
from see_local.programs import Static
from see_local.scoring.grading import Grading
from see_local.search.budget.lengths import Sizer
from see_local.search.recipe import Method

FEWEST_CELLS = 40  # A few rows for each of a few prompts.


class Setup:
    def __init__(
        self,
        method: Method,
        settings: SearchSettings,
        task: Task,
        counter: TokenCounter,
        grading: Grading | None,
    ) -> None:
        """A resumed run has its `grading` already."""
        self.method, self.settings, self.train, self.dev = method, settings, task.train, task.dev
        grading = grading or Grading.infer(task, counter, settings.max_output_tokens, method.reasoning)
        self.metric, decoding = grading
        self.baseline = Static(method.baseline(task.instruction), decoding)
        self.sizer = Sizer(counter, settings, self.baseline, task.dev)
        self._refuse_impossible(counter)

    def _refuse_impossible(self, counter: TokenCounter) -> None:
        settings, sizer = self.settings, self.sizer
        for ability, flag in self.method.needs.items():
            if ability in counter.lacks:
                raise InputError(f"The server can't {ABILITIES[ability]}. Leave out {flag}, or use vLLM.")
        if all(map(sizer.overflows, self.dev)):
            raise InputError(
                "No dev row fits the model's context beside the prompt and a reply. "
                "Shorten them or the prompt, raise --max-model-len, or lower --max-output-tokens."
            )
        if (tokens := sizer.tokens(self.baseline)) > settings.max_prompt_tokens:
            raise InputError(
                f"The starting prompt has {tokens} tokens with its template, and --max-prompt-tokens is "
                f"{settings.max_prompt_tokens}. Shorten the prompt, or raise the limit."
            )
        least = round(FEWEST_CELLS * (tokens + sizer.typical_row)) + self.baseline.decoding.max_output_tokens
        if settings.max_tokens and settings.max_tokens < least:
            raise InputError(f"--max-tokens is too low to compare even a few prompts. Give {least} or more.")
