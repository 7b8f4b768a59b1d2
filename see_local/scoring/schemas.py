"""JSON Schemas that are inferred from a task's answers."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from see_local.data.vocabulary import are_labels
from see_local.program import Row
from see_local.program.prompts.tools import tools_of
from see_local.program.reading.text import json_object

MOST_KEYS = 100  # An object with more than this over all rows is a mapping, whose keys are data.
KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}

Found = list[tuple[Any, Row]]  # The values at one place in the answers, each with its row.


def spaced_like(rows: Sequence[Row], schema: dict[str, Any]) -> dict[str, Any]:
    """On one line, spaced as most answers are. With free whitespace, a reply can run on in newlines."""
    space = " " if 2 * sum('": ' in row.answer for row in rows) >= len(rows) else ""
    spacing = {"whitespace_flexible": False, "item_separator": f",{space}", "key_separator": f":{space}"}
    return schema | {"x-guidance": spacing}


def infer_schema(rows: Iterable[Row]) -> dict[str, Any] | None:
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
        by_kind.setdefault(KINDS.get(type(value), "null"), []).append((value, row))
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
