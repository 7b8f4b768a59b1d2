"""The runtime's own check of a schema never refuses what a full validator accepts."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from see_local.program.reading.json_objects import fits_schema

KEYS, SCALARS = st.sampled_from("ab"), st.sampled_from([None, True, 0, 1, 2.0, 2.5, "", "a"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner))
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])


def schemas(inner):
    parts = {
        "type": TYPES | st.lists(TYPES, min_size=1, max_size=3, unique=True),
        "enum": st.lists(SCALARS, min_size=1),
        "required": st.lists(KEYS, unique=True),
        "properties": st.dictionaries(KEYS, inner),
        "patternProperties": st.dictionaries(KEYS, inner),
        **dict.fromkeys(["items", "additionalProperties"], inner),
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], st.lists(inner, min_size=1, max_size=2)),
    }
    names = st.lists(st.sampled_from(list(parts)), max_size=3)
    return names.flatmap(lambda own: st.fixed_dictionaries({name: parts[name] for name in own}))


@given(st.lists(VALUES, min_size=4, max_size=4), schemas(st.booleans() | schemas(st.booleans())))
def test_what_is_valid_fits(values, schema):
    for value in filter(jsonschema.Draft202012Validator(schema).is_valid, values):
        assert fits_schema(json.dumps(value), schema)


ORDER = {
    "type": "object",
    "properties": {
        "items": {"type": "array", "items": {"$ref": "#/$defs/Item"}},
        "count": {"type": "integer"},
    },
    "required": ["items"],
    "additionalProperties": False,
    "$defs": {"Item": {"anyOf": [{"enum": ["S", "M"]}, {"type": "null"}]}},
}


@pytest.mark.parametrize(
    "text",
    ["Sure!", "[]", "{}", '{"items": ["XL"]}', '{"items": [], "count": 1.5}', '{"items": [], "other": 1}'],
)
def test_another_type_value_or_key_does_not_fit(text):
    assert fits_schema('{"items": ["S", null], "count": 2.0}', ORDER)
    assert not fits_schema(text, ORDER)
