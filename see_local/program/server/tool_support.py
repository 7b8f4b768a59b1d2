"""Finds out what a chat template does with tools. One may refuse them, or drop them silently."""

from collections.abc import Callable

from ..prompts.calls import spelled
from ..prompts.messages import Message, ToolSupport
from ..prompts.tools import tools_of

FILLER = "one two three four five six seven eight"

Length = Callable[[tuple[Message, ...], str, ToolSupport], int]
"""A conversation's length with some tools, if the template is trusted with that much. It is 0 if refused."""


def probe_tool_support(length: Length) -> ToolSupport:
    """A part is rendered if making it longer makes the whole longer."""

    def renders(support: ToolSupport, part: str, calls: int) -> bool:
        short, long = (length(*_sample(calls, **{part: text}), support) for text in ("one", FILLER))
        return 0 < short < long

    support = ToolSupport(tools=renders(ToolSupport(tools=True), "description", 0))
    trusted = support._replace(calls=True, several_calls=True)
    if not (renders(trusted, "argument", 1) and renders(trusted, "result", 1)):
        return support
    return trusted._replace(several_calls=renders(trusted, "argument", 2))


def _sample(
    calls: int, description: str = "one", argument: str = "one", result: str = "one"
) -> tuple[tuple[Message, ...], str]:
    """As in a prompt with examples, the second call gets no result."""
    schema = {"type": "object", "properties": {"text": {"type": "string", "description": "one"}}}
    tools = tools_of([{"name": "note", "description": description, "parameters": schema}])
    user, call = Message("user", "Hi"), {"name": "note", "arguments": {"text": argument}}
    made, answered = Message("calls", spelled([call] * calls)), [Message("tool", result)] * calls
    return (user, *((made, *answered, Message("assistant", "Hi"), user, made, user) if calls else ())), tools
