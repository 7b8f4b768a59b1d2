"""The tools that a model is offered. They are kept as JSON text, in OpenAI's form."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

NO_CALL = "None of these tools can do that."  # The answer of a row that has no call, and no text either.
TOOLS_FORM = 'Write them like [{"type": "function", "function": {"name": "…", "parameters": {…}}}].'


def tools_of(value: Any) -> str:
    """From a list of tools or of bare functions, or its JSON. Raises ValueError for anything else."""
    value = json.loads(value) if isinstance(value, str) and value.strip() else value or []
    value = value.get("tools", [value]) if isinstance(value, dict) else value
    if not isinstance(value, list):
        raise ValueError("the tools are not a list")
    functions = [tool.get("function", tool) if isinstance(tool, dict) else None for tool in value]
    tools = []
    for function in functions:
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise ValueError("a tool has no name")
        schema = function.get("parameters") or function.get("input_schema")
        if not isinstance(schema := schema or {"type": "object", "properties": {}}, dict):
            raise ValueError(f"the parameters of {function['name']} are not a JSON Schema")
        parts = {"name": function["name"], "description": str(function.get("description") or "")}
        rest = {key: item for key, item in function.items() if key not in {*parts, "type", "input_schema"}}
        tools.append({"type": "function", "function": parts | rest | {"parameters": schema}})
    return json.dumps(tools, ensure_ascii=False) if tools else ""


@lru_cache(maxsize=1024)
def functions_in(tools: str) -> Mapping[str, dict[str, Any]]:
    """By name."""
    return {tool["function"]["name"]: tool["function"] for tool in json.loads(tools or "[]")}


@lru_cache(maxsize=1024)
def described(tools: str, descriptions: tuple[tuple[str, str], ...]) -> str:
    """The tools with new descriptions. Their names and schemas never change."""
    if not (tools and descriptions):
        return tools
    new, functions = dict(descriptions), functions_in(tools).items()
    return tools_of([each | {"description": new.get(name, each["description"])} for name, each in functions])
