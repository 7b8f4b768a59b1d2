"""The program of several steps. Each is a prompt or the user's function, and reads the outputs before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from see_local.core import markup
from see_local.core.errors import InputError
from see_local.core.prompt import Prompt
from see_local.core.settings import StepSettings
from see_local.core.task import Row
from see_local.engines.middleware.functions import function_request
from see_local.engines.protocol import Request, Usage
from see_local.programs.base import Exchange, Program
from see_local.programs.decoding import Decoding, Traced
from see_local.programs.extraction import VISIBLE, extract

STEP_TOKENS = 128  # The longest output of a step before the last, unless it sets another.
TEMPERATURE = 0.8


class Step(NamedTuple):
    name: str
    prompt: Prompt | None  # None for a function.
    max_output_tokens: int | None = None
    frozen: bool = False

    def row(self, fields: Mapping[str, str]) -> Row:
        """What its prompt is shown: the fields that it names, or all if it names none."""
        known = {markup.plain(name): text for name, text in fields.items()}
        names = markup.fields_in(self.prompt.frame if self.prompt else "") or fields
        return Row(tuple((name, known.get(markup.plain(name), "")) for name in names), ())


@dataclass(frozen=True)
class Pipeline(Program):
    """`prompt` is the last one among its steps. The decoding is for the last step, whose output is graded."""

    steps: tuple[Step, ...]
    draw: int = 0  # If not 0, the earlier steps are sampled with this seed. Only a search does that.

    def __hash__(self) -> int:
        return hash(self.steps)

    @classmethod
    def of(cls, steps: Sequence[Step], decoding: Decoding) -> Self:
        return cls([step.prompt for step in steps if step.prompt][-1], decoding, tuple(steps))

    @classmethod
    def written(cls, settings: Sequence[StepSettings], decoding: Decoding) -> Self:
        def step(each: StepSettings) -> Step:
            prompt = None if each.instruction is None else Prompt.written(each.instruction)
            return Step(each.name, prompt, each.max_output_tokens, each.frozen)

        return cls.of(list(map(step, settings)), decoding)

    @property
    def prompts(self) -> Mapping[str, Prompt]:
        return {step.name: step.prompt for step in self.steps if step.prompt}

    def with_prompt(self, prompt: Prompt, step: str = "") -> Self:
        name = step or list(self.prompts)[-1]
        steps = [each._replace(prompt=prompt) if each.name == name else each for each in self.steps]
        return self.of(steps, self.decoding)

    def exchange(self, row: Row) -> Exchange:
        fields, trace, usage = dict(row.inputs), list[Traced](), Usage()
        for step in self.steps:
            reply = yield self._request(step, fields, row.source)
            usage += reply.usage
            if step is self.steps[-1] or reply.finish in {"too_long", "refused"}:
                break
            fields[step.name] = (extract(reply.text, VISIBLE) or "") if step.prompt else reply.text
            trace.append(Traced(step.name, fields[step.name]))
        return self.decoding.read(replace(reply, usage=usage))._replace(trace=tuple(trace))

    def request(self, row: Row) -> Request:
        return self.requests(row)[0]

    def requests(self, row: Row) -> list[Request]:
        """With every step's output left empty."""
        return [self._request(step, dict(row.inputs), row.source) for step in self.steps if step.prompt]

    def template(self, columns: Sequence[str]) -> Request:
        raise InputError(
            "This program is a pipeline, and one prompt can't hold it. Use --format python --output DIR."
        )

    def fields_of(self, place: int, columns: Sequence[str]) -> list[str]:
        """The names of what a step is shown."""
        fields = dict.fromkeys([*columns, *(step.name for step in self.steps[:place])], "")
        return [name for name, _ in self.steps[place].row(fields).inputs]

    def decoding_of(self, step: Step) -> Decoding:
        if step.name == self.steps[-1].name:
            return self.decoding
        return Decoding(max_output_tokens=step.max_output_tokens or STEP_TOKENS, rule=VISIBLE)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "steps": {step.name: step.prompt and step.prompt.to_json() for step in self.steps},
            "step_settings": {
                step.name: {"max_output_tokens": step.max_output_tokens, "frozen": step.frozen}
                for step in self.steps
            },
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], decoding: Decoding) -> Self:
        steps = [
            Step(name, prompt and Prompt.from_json(prompt), **stored["step_settings"][name])
            for name, prompt in stored["steps"].items()
        ]
        return cls.of(steps, decoding)

    def _request(self, step: Step, fields: Mapping[str, str], source: str) -> Request:
        if not step.prompt:
            return function_request(step.name, fields, source)
        request = self.decoding_of(step).request(step.prompt, step.prompt.messages(step.row(fields)))
        is_sampled = self.draw and step is not self.steps[-1]
        return replace(request, temperature=TEMPERATURE, seed=self.draw) if is_sampled else request
