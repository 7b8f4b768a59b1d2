"""Part credit for a JSON object: the mean over its fields, each of which may be an object in turn."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from see_local.program import Row, normalize
from see_local.program.reading.decoding import Validity
from see_local.program.reading.json_objects import JSON_OBJECT
from see_local.program.reading.text import json_object
from see_local.scoring.metrics.base import AnswerForm, Grade, RowMetric, register

OBJECT_FORM = AnswerForm("a JSON object", json_object)


class Field(NamedTuple):
    path: str
    weight: float
    right: bool
    wanted: Any
    given: Any


class JsonFields(RowMetric):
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
        yield Field(path, weight, comparable(given) == comparable(wanted), wanted, given)
        return
    given = given if isinstance(given, dict) else {}
    keys = wanted | {key: value for key, value in given.items() if value is not None}
    for key in keys:
        inner = f"{path}.{key}" if path else key
        yield from _fields(given.get(key), wanted.get(key), inner, weight / len(keys))


def comparable(value: Any, is_ordered: bool = False) -> Hashable:
    """Equal for values that differ only in the case and spacing of text, or the order of unordered lists."""
    match value:
        case dict():
            fields = ((key, comparable(item, is_ordered)) for key, item in value.items() if item is not None)
            return "object", frozenset(fields)
        case list():
            items = tuple(comparable(item, is_ordered) for item in value)
            return "list", items if is_ordered else frozenset(Counter(items).items())
        case str():
            return normalize(value)
    return isinstance(value, bool), value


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
    )
)
