"""A program as one prompt that any client can send: `--format messages` and `--format text`."""

import json
from typing import Any

from see_local.program import MAIN, Decoding, InputError, Message, Prompt, Request
from see_local.program.export import Export
from see_local.program.prompts.messages import rendered, template_options
from see_local.program.prompts.tools import functions_in
from see_local.program.reading.extraction import AFTER_REASONING, Extraction
from see_local.program.reading.reasoning import FOLLOW_UP
from see_local.runs.manifest import FORMAT, Manifest


def templates(export: Export) -> dict[str, Request | None]:
    """A conversation's earlier turns are no field, unless a step names them."""
    program, columns = export.program, export.columns
    history = columns.history if program.is_one_prompt else None
    return program.templates([name for name in columns.inputs if name != history])


def only_template(export: Export) -> Request:
    if not ((request := templates(export).get(MAIN)) and export.program.is_one_prompt):
        raise InputError(
            "This program is a pipeline, and one prompt can't hold it. Use --format python --output DIR."
        )
    return request


def export_messages(export: Export, manifest: Manifest, has_own_tools: bool = False) -> dict[str, Any]:
    request, columns, decoding = only_template(export), export.columns, export.program.decoding
    prompt, history, support = export.program.prompts[MAIN], columns.history, manifest.tool_support
    if has_own_tools and not support.tools:
        raise InputError("Each row's own tools are listed in this prompt. Use --format python --output DIR.")
    messages, tools = rendered(request.messages, request.tools, support, manifest.has_system_turn)
    place = _place_history(messages, history, request.messages[-1].content) if history else None
    return {
        "format": FORMAT,
        "model": export.model,
        "messages": messages,
        "variables": list(columns.inputs),
        "metric": export.metric,
        "answer_column": columns.answer,
        "tools_column": columns.tools,
        "tags": list(decoding.tags),
        "tag_separator": decoding.tag_separator,
        "history": place,
        "passages": list(columns.passages),
        "tools": json.loads(request.tools or "null"),
        "tools_are_listed": bool(request.tools and not tools),
        "tool_descriptions": dict(prompt.descriptions),
        "prefill": request.prefill,
        **_generation(request, (AFTER_REASONING if prompt.reasoning else ()) + decoding.extraction),
        "follow_up": _follow_up(decoding) if prompt.reasoning else None,
    }


def _place_history(messages: list[dict[str, Any]], column: str, question: str) -> dict[str, Any]:
    """Say where the turns go. The last message gets a placeholder too, for turns that are text."""
    opening = messages[-1]["content"].removesuffix(question)
    messages[-1]["content"] = f"{opening}{{{{{column}}}}}\n\n{question}"
    return {"variable": column, "position": len(messages) - 1, "opening": opening, "last_message": question}


def _generation(request: Request, extraction: Extraction) -> dict[str, Any]:
    return {
        "constraint": request.constraint and {request.constraint.kind: json.loads(request.constraint.text)},
        "sampling": {"temperature": 0.0, "max_tokens": request.max_tokens, "stop": list(request.stop)},
        "chat_template_kwargs": template_options(request.thinking),
        "extraction": [pattern._asdict() for pattern in extraction],
    }


def _follow_up(decoding: Decoding) -> dict[str, Any]:
    """The turn that gets the answer, if the reasoning doesn't end in a valid one."""
    return {"message": FOLLOW_UP, **_generation(decoding.request(Prompt(), ()), decoding.extraction)}


def export_text(export: Export) -> str:
    """The prompts for reading. One message is shown as it is, and several each under their role."""
    program, texts = export.program, {}
    history = export.columns.history if program.is_one_prompt else None
    for name, request in templates(export).items():
        texts[name] = _as_text(request, program.prompts[name], history) if request else "(your function)"
    if program.is_one_prompt:
        return texts[MAIN]
    return "\n\n".join(f"=== {name}\n{text}" for name, text in texts.items())


def _as_text(request: Request, prompt: Prompt, history: str | None) -> str:
    *messages, question = request.messages
    messages += [Message("earlier turns", f"{{{{{history}}}}}")] if history else []
    messages += [question, *([Message("assistant", request.prefill)] if request.prefill else [])]
    descriptions = {name: tool["description"] for name, tool in functions_in(request.tools).items()}
    if tools := descriptions | dict(prompt.descriptions):
        messages.insert(0, Message("tools", "\n".join(map(": ".join, tools.items()))))
    if len(messages) == 1:
        return messages[0].content
    return "\n\n".join(f"[{role}]\n{content}" for role, content in messages)
