"""The metrics for structured answers: JSON objects and tool calls."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from scipy.optimize import linear_sum_assignment

from see_local.program import Row, normalize
from see_local.program.prompts.tools import NO_CALL, ToolCall, calls_in, functions_in
from see_local.program.reading.decoding import Validity
from see_local.program.reading.extraction import VISIBLE
from see_local.program.reading.json_objects import JSON_OBJECT
from see_local.program.reading.text import json_object
from see_local.scoring.metrics.base import AnswerForm, Grade, RowMetric, register

OBJECT_FORM = AnswerForm("a JSON object", json_object)
NEEDLESS = "No tool should have been called."
MISSING = "A tool should have been called."
OTHER_TOOLS = "These are not the tools to call."


class Field(NamedTuple):
    path: str
    weight: float
    right: bool
    wanted: Any
    given: Any


class JsonFields(RowMetric):
    """Part credit for a JSON object: the mean over its fields, each of which may be an object in turn."""

    def grade_row(self, row: Row, answer: str) -> Grade:
        if json_object(answer) is None:
            return Grade(0, "The reply is not a JSON object.", "invalid")
        fields = compared(row, answer)
        wrong = ", ".join(field.path for field in fields if not field.right)
        return Grade(_score(fields), wrong and f"Wrong fields: {wrong}.")


def compared(row: Row, answer: str | None) -> list[Field]:
    """Field by field, against the accepted answer that is nearest. With no object, every field is wrong."""
    given = json_object(answer or "")
    fields = max((list(_fields(given, json_object(gold), "", 1)) for gold in row.answers), key=_score)
    return [field._replace(right=False) for field in fields] if given is None else fields


def _score(fields: list[Field]) -> float:
    return round(sum(field.weight for field in fields if field.right), 12)


def _fields(given: Any, wanted: Any, path: str, weight: float) -> Iterator[Field]:
    """An absent field equals a null one, and an extra field is wrong."""
    if not (isinstance(wanted, dict) and wanted):
        yield Field(path, weight, _comparable(given) == _comparable(wanted), wanted, given)
        return
    given = given if isinstance(given, dict) else {}
    keys = wanted | {key: value for key, value in given.items() if value is not None}
    for key in keys:
        inner = f"{path}.{key}" if path else key
        yield from _fields(given.get(key), wanted.get(key), inner, weight / len(keys))


def _comparable(value: Any, is_ordered: bool = False) -> Hashable:
    """Equal for values that differ only in the case and spacing of text, or the order of unordered lists."""
    match value:
        case dict():
            fields = ((key, _comparable(item, is_ordered)) for key, item in value.items() if item is not None)
            return "object", frozenset(fields)
        case list():
            items = tuple(_comparable(item, is_ordered) for item in value)
            return "list", items if is_ordered else frozenset(Counter(items).items())
        case str():
            return normalize(value)
    return isinstance(value, bool), value


class ToolCalls(RowMetric):
    """The same calls with the same arguments, in any order, or none if none is due."""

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
        return _comparable(default if value is None else value, is_ordered=True)

    return [
        name
        for name in accepted | given["arguments"]
        if meaning(name, given["arguments"].get(name))
        not in [meaning(name, value) for value in accepted.get(name, [None])]
    ]


register(
    JsonFields(
        name="json",
        extraction=JSON_OBJECT,
        reasoning_extraction=None,
        validity=Validity(cut_off="json"),
        spare_tokens=32,
        infers_schema=True,
        answer_form=OBJECT_FORM,
        part_credit=True,
        has_fields=True,
    ),
    ToolCalls(
        name="tool-call", extraction=VISIBLE, reasoning_extraction=None, spare_tokens=48, reads_calls=True
    ),
)
