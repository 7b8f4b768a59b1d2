"""The metric for tool calls: the same calls with the same arguments, in any order, or none if none is due."""

import json
from collections.abc import Mapping
from typing import Any

from scipy.optimize import linear_sum_assignment

from see_local.program import Row
from see_local.program.prompts.calls import ToolCall, calls_in
from see_local.program.prompts.tools import NO_CALL, functions_in
from see_local.program.reading.extraction import VISIBLE
from see_local.scoring.metrics.base import Grade, RowMetric, register
from see_local.scoring.metrics.json_fields import comparable

NEEDLESS = "No tool should have been called."
MISSING = "A tool should have been called."
OTHER_TOOLS = "These are not the tools to call."


class ToolCalls(RowMetric):
    def grade_row(self, row: Row, answer: str) -> Grade:
        given = calls_in(answer) or []
        if not (row.is_call and given):
            is_right = row.is_call == bool(given)
            return Grade(float(is_right), "" if is_right else MISSING if row.is_call else NEEDLESS)
        wanted, tools = json.loads(row.answers[-1]), functions_in(row.tools or self.options.tools)
        if sorted(call["name"] for call in given) != sorted(call["name"] for call in wanted):
            return Grade(0, OTHER_TOOLS)
        faults = [[_wrong_arguments(own, other, tools) for other in wanted] for own in given]
        pairs = zip(*linear_sum_assignment([list(map(bool, line)) for line in faults]), strict=True)
        wrong = ", ".join(name for own, other in pairs for name in faults[own][other])
        return Grade(float(not wrong), wrong and f"Wrong arguments: {wrong}.")

    def canonical(self, answer: str) -> str:
        return answer if calls_in(answer) else NO_CALL


def _wrong_arguments(given: ToolCall, wanted: ToolCall, tools: Mapping[str, Any]) -> list[str]:
    """An argument that is left out equals null, and equals its default."""
    if given["name"] != wanted["name"]:
        return [*wanted["arguments"]] or [wanted["name"]]
    schemas = tools.get(wanted["name"], {}).get("parameters", {}).get("properties") or {}
    accepted = {name: [value] for name, value in wanted["arguments"].items()} | wanted.get("accepted", {})

    def meaning(name: str, value: Any) -> Any:
        default = schemas[name].get("default") if isinstance(schemas.get(name), dict) else None
        return comparable(default if value is None else value, is_ordered=True)

    return [
        name
        for name in accepted | given["arguments"]
        if meaning(name, given["arguments"].get(name))
        not in [meaning(name, value) for value in accepted.get(name, [None])]
    ]


register(
    ToolCalls(
        name="tool-call", extraction=VISIBLE, reasoning_extraction=None, spare_tokens=48, reads_calls=True
    )
)
