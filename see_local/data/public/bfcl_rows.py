"""BFCL's own notation for tools and for accepted calls, in ours."""

import itertools
from typing import Any

TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
OMITTED = ""


def tool(function: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": function | {"parameters": _schema(function["parameters"])}}


def call(truth: dict[str, dict[str, list[Any]]]) -> dict[str, Any]:
    """Each argument has a list of accepted values. The first is the one to show."""
    [(name, arguments)] = truth.items()
    accepted = {key: _values(options) for key, options in arguments.items()}
    shown = {key: values[0] for key, values in accepted.items() if values and values[0] is not None}
    return {"name": name, "arguments": shown, "accepted": accepted}


def _schema(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return {
        key: TYPES.get(value, value) if key == "type" and isinstance(value, str) else _schema(value)
        for key, value in schema.items()
    }


def _values(options: list[Any]) -> list[Any]:
    return [value for option in options for value in ([None] if option == OMITTED else _expanded(option))]


def _expanded(value: Any) -> list[Any]:
    """An object's fields have lists of accepted values too."""
    if isinstance(value, dict):
        fields = (_values(each if isinstance(each, list) else [each]) for each in value.values())
        return [
            {key: item for key, item in zip(value, items, strict=True) if item is not None}
            for items in itertools.product(*fields)
        ]
    return list(map(list, itertools.product(*map(_expanded, value)))) if isinstance(value, list) else [value]
