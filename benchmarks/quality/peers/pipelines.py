"""DSPy's MIPROv2 on a pipeline: the same steps, instructions and function, as a DSPy module."""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks.quality.peers.optimizers import DspyTask, compiled_by_mipro
from benchmarks.quality.peers.setup import WRAPPING_TOKENS, Setup, Winner
from see_local.core.settings import StepSettings
from see_local.program.kinds.pipeline import STEP_TOKENS
from see_local.program.prompts import markup

BOOTSTRAPPED, CANDIDATES = 4, 6  # MIPROv2's own defaults for a light run.


def run_mipro_on_steps(setup: Setup, steps: Sequence[StepSettings]) -> Winner:
    """Labelled rows have no middle fields, so all its examples are bootstrapped."""
    import dspy

    task = DspyTask(setup := replace(setup, most_examples=0))
    names = {"input": "text", steps[-1].name: "label"}  # As `DspyTask` has them.

    def predictor(step: StepSettings) -> dspy.Predict:
        instruction, _, frame = markup.take_apart(step.instruction or "")
        fields = {names.get(name, name): (str, dspy.InputField()) for name in markup.fields_in(frame)}
        fields[names.get(step.name, step.name)] = str, dspy.OutputField()
        return dspy.Predict(dspy.Signature(fields, instruction))

    class Steps(dspy.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            self.own = {step.name: predictor(step) for step in steps if not step.function}

        def forward(self, text: str) -> dspy.Prediction:
            fields = {"text": text}
            for step in steps:
                if step.function:
                    fields[step.name] = step.function(fields)
                    continue
                limit = (step.max_output_tokens or STEP_TOKENS) + WRAPPING_TOKENS
                model = task.task_model if step is steps[-1] else task.model(temperature=0, max_tokens=limit)
                own = self.own[step.name]
                fields |= own(
                    lm=model, **{name: fields[name] for name in own.signature.input_fields}
                ).toDict()
            return dspy.Prediction(label=fields["label"])

    best = compiled_by_mipro(setup, task, Steps(), BOOTSTRAPPED, CANDIDATES)
    last = best.own[steps[-1].name]
    return task.winner(best, last.demos, last.signature)
