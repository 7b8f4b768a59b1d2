"""Works out what a task's answers show: a metric, and the labels, tags and schema that the task carries."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from see_local.core.task import Answers, Task
from see_local.data.conventions.answer_cells import AnswerKind
from see_local.data.vocabulary import are_copied, are_labels, recur
from see_local.program import Row, normalize
from see_local.program.prompts.tools import tools_of
from see_local.program.reading.tags import NONE
from see_local.program.reading.text import json_object
from see_local.scoring.metrics import metric_for

MOST_KEYS = 100  # An object with more than this over all rows is a mapping, whose keys are data.
JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}

Found = list[tuple[Any, Row]]  # The values at one place in the answers, each with its row.
NUMBER = re.compile(r"-?(0|[1-9]\d{0,8})(\.\d+)?")  # A leading zero, or many digits, makes it a code.
SHORT = 5  # Words.
BY_KIND: dict[AnswerKind | None, tuple[str, str]] = {
    "tags": ("set", "the answers are lists of tags"),
    "calls": ("tool-call", "the answers are tool calls"),
    "final numbers": ("number", "the answers are numbers"),
    "phrases": ("contains", "the answers are phrases that a reply must contain"),
}


def with_answers(task: Task) -> Task:
    """From the train and dev rows. Call this again if the task's metric or its options change."""
    rows, metric = task.train + task.dev, metric_for(task.metric)
    are_forced = task.options.constraint == "labels"
    separator = ";" if any(";" in row.answer for row in rows) else ","
    infers_schema = metric.infers_schema and not are_forced
    schema = task.options.json_schema or (_infer_schema(rows) if infers_schema else None)
    use = "never" if schema else "always" if are_forced else metric.uses_labels
    labels = {} if use == "never" else _labels(rows, are_certain=use == "always")
    tags = _tags(rows, separator) if metric.uses_tags and not (are_forced or schema) else ()
    return replace(task, answers=Answers(labels, tags, separator, schema))


def _labels(rows: Sequence[Row], are_certain: bool) -> dict[str, str]:
    answers = [(answer.strip(), row) for row in rows for answer in row.answers]
    spellings = Counter(spelling for spelling, _ in answers)
    normal = {spelling: normalize(spelling) for spelling in spellings}
    labels: dict[str, str] = {}
    for spelling, _ in spellings.most_common():
        labels.setdefault(normal[spelling], spelling)
    found = [(normal[spelling], row) for spelling, row in answers]
    return dict(sorted(labels.items())) if are_certain or are_labels(found) else {}


def _tags(rows: Sequence[Row], separator: str) -> tuple[str, ...]:
    pieces = ((piece.strip(), row) for row in rows for piece in row.answer.split(separator))
    found = [(piece, row) for piece, row in pieces if piece and normalize(piece) != NONE]
    is_plain = not any("\n" in piece or piece.startswith("[") for piece, _ in found)
    if not (is_plain and are_labels([(normalize(piece), row) for piece, row in found])):
        return ()
    commonest_last = reversed(Counter(piece for piece, _ in found).most_common())
    return tuple(sorted({normalize(piece): piece for piece, _ in commonest_last}.values()))


def _infer_schema(rows: Iterable[Row]) -> dict[str, Any] | None:
    """A schema that every answer meets, if they are all objects."""
    objects = []
    for row in rows:
        for answer in row.answers:
            if (parsed := json_object(answer)) is None:
                return None
            objects.append((parsed, row))
    return _describe(objects)


def infer_tools(rows: Iterable[Row]) -> str:
    """Tools that would allow every call in the answers. They have no descriptions."""
    arguments: dict[str, Found] = {}
    for row in rows:
        for call in json.loads(row.answer) if row.is_call else ():
            arguments.setdefault(call["name"], []).append((call["arguments"], row))
    return tools_of([{"name": name, "parameters": _describe(arguments[name])} for name in sorted(arguments)])


def _describe(found: Found) -> dict[str, Any]:
    by_kind: dict[str, Found] = {}
    for value, row in found:
        by_kind.setdefault(JSON_TYPES.get(type(value), "null"), []).append((value, row))
    options = [{"type": kind} | _details(kind, alike) for kind, alike in by_kind.items()]
    return {"anyOf": options} if len(options) > 1 else options[0] if options else {}


def _details(kind: str, found: Found) -> dict[str, Any]:
    if kind == "string" and are_labels(found):
        return {"enum": sorted({value for value, _ in found})}
    if kind == "array":
        return {"items": _describe([(item, row) for items, row in found for item in items])}
    if kind != "object" or len(keys := Counter(key for value, _ in found for key in value)) > MOST_KEYS:
        return {}
    return {
        "properties": {key: _describe([(v[key], row) for v, row in found if key in v]) for key in keys},
        "required": [key for key, count in keys.items() if count == len(found)],
        "additionalProperties": False,
    }


def infer_metric(rows: Sequence[Row], kind: AnswerKind | None = None) -> tuple[str, str]:
    """A metric for a task that names none, and the reason. `kind` is what the answers' notation showed."""
    if kind in BY_KIND:
        return BY_KIND[kind]
    counts = Counter(row.answer for row in rows)
    # One broken object should be reported as broken, and not turn the task into another kind.
    if sum(count for answer, count in counts.items() if answer.startswith("{")) > counts.total() / 2:
        return "json", "the answers are JSON objects"
    if recur(counts):
        copied = are_copied([(row.answer, row) for row in rows])
        return "exact", "the answers are copied from their rows" if copied else "the answers are labels"
    if all(map(NUMBER.fullmatch, counts)):
        return "number", "the answers are numbers"
    if median(len(answer.split()) for answer in counts) > SHORT:
        return "f1", "the answers are long text"
    return "exact", "the answers are short text"
