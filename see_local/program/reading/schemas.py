"""Whether a reply has the form that its JSON Schema asks for. A server may ignore a constraint silently.

It checks what tells a constrained reply from a free one: types, listed values and keys. Any other keyword
passes, so that an export needs no library.
"""

import json
from collections.abc import Mapping
from typing import Any

from .. import limits

TYPES = {str: "string", bool: "boolean", float: "number", int: "number", list: "array", dict: "object"}


def fits_schema(text: str, schema: Mapping[str, Any]) -> bool:
    try:
        value = json.loads(text)
        return not limits.excess_in(value) and _fits(value, schema, schema)
    except (ValueError, RecursionError):
        return False


def _fits(value: Any, schema: Any, root: Any) -> bool:
    if not isinstance(schema, dict):
        return schema is not False
    kinds = {TYPES.get(type(value), "null")}
    if kinds == {"number"} and value % 1 == 0:
        kinds.add("integer")
    wanted = schema.get("type", list(kinds))
    if kinds.isdisjoint([wanted] if isinstance(wanted, str) else wanted):
        return False
    if value not in schema.get("enum", [schema.get("const", value)]):
        return False
    if not any(_fits(value, each, root) for each in schema.get("anyOf") or schema.get("oneOf") or [True]):
        return False
    parts = [(value, each) for each in [*schema.get("allOf", ()), _referred(schema.get("$ref", ""), root)]]
    if isinstance(value, list):
        parts += [(item, schema.get("items")) for item in value[len(schema.get("prefixItems", ())) :]]
    if isinstance(value, dict):
        if not value.keys() >= set(schema.get("required", ())):
            return False
        others = "patternProperties" in schema or schema.get("additionalProperties")
        parts += [(item, schema.get("properties", {}).get(key, others)) for key, item in value.items()]
    return all(_fits(item, own, root) for item, own in parts)


def _referred(reference: str, root: Any) -> Any:
    """The part of the schema at a path such as #/$defs/Item, or else None."""
    first, *path = reference.split("/")
    for key in path:
        root = root.get(key) if isinstance(root, dict) else None
    return root if first == "#" else None
