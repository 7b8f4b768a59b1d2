"""The held-out verdict. Prompts meet the test rows once, after all of them are fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from see_local.events import Activity, Emit
from see_local.prompt import Prompt
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.stats import Gain, paired_gain
from see_local.task import Row


@dataclass(frozen=True)
class Trial:
    evaluator: Evaluator
    dev: Sequence[Row]  # The rows that selected the winner.
    baseline: Prompt
    best: Prompt
    short: Prompt
    reference: Prompt
    gain: Gain
    gain_over_reference: Gain

    @classmethod
    def hold(
        cls,
        evaluator: Evaluator,
        test: Sequence[Row],
        dev: Sequence[Row],
        baseline: Prompt,
        best: Prompt,
        short: Prompt,
        reference: Prompt,
        emit: Emit,
    ) -> Self:
        for name, prompt, rows in (
            ("the best prompt", best, [*test, *dev]),
            ("the short prompt", short, [*test, *dev]),
            ("the starting prompt", baseline, [*test, *dev]),
            ("the reference", reference, test),
        ):
            emit(Activity(f"Testing {name}"))
            evaluator.run([prompt], rows)

        def gain_over(other: Prompt) -> Gain:
            before, after = (evaluator.statistics(prompt, test) for prompt in (other, best))
            return paired_gain(before, after, evaluator.metric)

        return cls(
            evaluator, dev, baseline, best, short, reference, gain_over(baseline), gain_over(reference)
        )

    @property
    def prompts(self) -> dict[str, Prompt]:
        return {
            "baseline": self.baseline,
            "best": self.best,
            "short": self.short,
            "reference": self.reference,
        }

    @property
    def recommended(self) -> Literal["best", "baseline"]:
        """The user's own prompt is replaced only on proof. With none to keep, it is enough not to lose."""
        unopposed = not (self.baseline.instruction or self.baseline.frame) and self.gain.mean >= 0
        return "best" if self.gain.verdict == "improved" or unopposed else "baseline"
