"""Checks stored JSON against the types that describe it."""

from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict


def check_shape(value: Any, kind: Any, name: str = "the file") -> None:
    """Raises ValueError for a missing key or a wrong type. Extra keys are allowed."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # Always of one type and None.
        if value is not None:
            check_shape(value, arguments[0], name)
    elif is_typeddict(kind):
        check_shape(value, dict, name)
        if missing := sorted(kind.__required_keys__ - value.keys()):
            raise ValueError(f"{name} has no {missing[0]!r}")
        for key, hint in get_type_hints(kind).items():
            if key in value:
                check_shape(value[key], hint, repr(key))
    elif origin in (list, dict):
        check_shape(value, origin, name)
        for item in value.values() if origin is dict else value:
            check_shape(item, arguments[-1], name)
    elif origin is Literal and value not in arguments:
        raise ValueError(f"{name} can't be {value!r}")
    elif kind in (bool, int, float, str, list, dict) and not isinstance(
        value, int | float if kind is float else kind
    ):
        raise ValueError(f"{name} has the wrong type")
