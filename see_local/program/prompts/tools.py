"""The tools that a model is offered, and its calls as logs record them and as each family writes them.

Tools are kept as JSON text, in OpenAI's form.
"""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

NO_CALL = "None of these tools can do that."  # The answer of a row that has no call, and no text either.
TOOLS_FORM = 'Write them like [{"type": "function", "function": {"name": "…", "parameters": {…}}}].'

ToolCall = dict[str, Any]  # With a name and its arguments.

# Where a call may start: at an object, or at a name that Mistral and Llama write before the arguments.
START = re.compile(r'(?:\[TOOL_CALLS\]|<function=)(?P<name>[\w.-]+)(?:\[ARGS\]|>)?\s*(?=\{)|(?=\{\s*")')
BEGUN = re.compile(r'<tool_call>|\[TOOL_CALLS\]|<function=|<\|python_tag\|>|\A[\s\[]*\{\s*"(?:name|type)"')
MOST_STARTS = 200


def tools_of(value: Any) -> str:
    """From a list of tools or of bare functions, or its JSON. Raises ValueError for anything else."""
    value = json.loads(value) if isinstance(value, str) and value.strip() else value or []
    value = value.get("tools", [value]) if isinstance(value, dict) else value
    if not isinstance(value, list):
        raise ValueError("the tools are not a list")
    tools = []
    for function in (tool.get("function", tool) if isinstance(tool, dict) else None for tool in value):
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


def call_of(value: Any) -> ToolCall:
    """From OpenAI's form or a bare one. Raises ValueError for anything else."""
    call = value.get("function", value) if isinstance(value, dict) else None
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        raise ValueError("a tool call has no name")
    arguments = call.get("arguments", call.get("parameters", call.get("args"))) or {}
    with suppress(ValueError, RecursionError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(arguments, dict):
        raise ValueError(f"the arguments of a call to {call['name']} are not a JSON object")
    return {"name": call["name"], "arguments": arguments}


def spelled(calls: Iterable[ToolCall]) -> str:
    return json.dumps(list(calls), ensure_ascii=False)


def calls_in(reply: str) -> list[ToolCall] | None:
    """None if the reply starts a call that can't be read. Text with no call gives an empty list."""
    calls = list(_json_calls(reply)) or _python_calls(reply)
    is_garbled = len(calls) < reply.count("<tool_call>") or (not calls and BEGUN.search(reply))
    return None if is_garbled else calls


def answer_in(reply: str, is_cut_off: bool) -> tuple[str | None, str]:
    """The reply's calls as JSON or else its text, and its status. Text that is cut off counts as no call."""
    calls = calls_in(reply)
    if calls is None or not reply or (calls and is_cut_off):
        return None, "truncated" if is_cut_off else "invalid"
    return spelled(calls) if calls else reply, "ok"


def _json_calls(reply: str) -> Iterator[ToolCall]:
    decoder, place = json.JSONDecoder(), 0
    for _ in range(MOST_STARTS):
        if not (start := START.search(reply, place)):
            return
        place = start.end() + 1
        with suppress(ValueError, RecursionError):
            value, place = decoder.raw_decode(reply, start.end())
            is_bare_name = value.keys() == {"name"} and "<tool_call>" in reply
            if start["name"]:
                yield {"name": start["name"], "arguments": value}
            elif is_bare_name or value.keys() & {"arguments", "parameters", "function"}:
                yield call_of(value)


def _python_calls(reply: str) -> list[ToolCall]:
    """Llama 3.2 and 4 write a list such as [route(queue="billing")]. It is parsed, and never run."""
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        listed = ast.parse(reply.removeprefix("<|python_tag|>").strip(), mode="eval").body
        calls = []
        for node in listed.elts if isinstance(listed, ast.List) else []:
            if not isinstance(node, ast.Call) or node.args:
                return []
            arguments = {each.arg: ast.literal_eval(each.value) for each in node.keywords}
            calls.append({"name": ast.unparse(node.func), "arguments": arguments})
        return list(json.loads(spelled(calls)))
    return []
