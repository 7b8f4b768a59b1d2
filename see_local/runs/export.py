"""A run's program in a form that works without see-local, and renders to exactly what was scored."""

import json
import pprint
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from see_local.core.errors import InputError
from see_local.core.messages import Message, rendered
from see_local.core.prompt import Prompt
from see_local.core.tools import functions_in
from see_local.engines.protocol import Request
from see_local.engines.text.chat import template_options
from see_local.programs import Decoding, Pipeline, Program, Static
from see_local.programs.extraction import AFTER_REASONING, Rule
from see_local.programs.reasoning import FOLLOW_UP
from see_local.runs.folder import RunFolder
from see_local.runs.manifest import FORMAT, Manifest
from see_local.scoring.metrics import metric_for


def export_messages(program: Program, folder: RunFolder) -> dict[str, Any]:
    manifest, columns = folder.manifest(), folder.task().columns
    if not manifest.grading:
        raise InputError(f"This run stopped before its model loaded. Run `see-local resume {folder.path}`.")
    history = manifest.columns.history
    request = program.template([column for column in columns if column != history])
    if manifest.columns.tools and folder.task().has_own_tools and not manifest.tool_support.tools:
        raise InputError("Each row's own tools are listed in this prompt. Use --format python --output DIR.")
    reasons = bool(program.prompt.reasoning)
    messages, tools = rendered(
        request.messages, request.tools, manifest.tool_support, manifest.has_system_turn
    )
    place = _place_history(messages, history, request.messages[-1].content) if history else None
    return {
        "format": FORMAT,
        "model": manifest.model.model,
        "messages": messages,
        "variables": list(columns),
        **export_facts(manifest),
        "tags": list(program.decoding.tags),
        "tag_separator": program.decoding.tag_separator,
        "history": place,
        "passages": list(manifest.columns.passages),
        "tools": json.loads(request.tools or "null"),
        "tools_are_listed": bool(request.tools and not tools),
        "tool_descriptions": dict(program.prompt.descriptions),
        "prefill": request.prefill,
        **_generation(request, (AFTER_REASONING if reasons else ()) + program.decoding.rule),
        "follow_up": _follow_up(program.decoding) if reasons else None,
    }


def export_facts(manifest: Manifest) -> dict[str, Any]:
    """What `eval` needs to score an export. A metric that takes a rubric or code must be named again."""
    is_plain = metric_for(manifest.metric).needs_answers
    columns = manifest.columns
    return {
        "metric": manifest.metric if is_plain else None,
        "answer_column": columns.answer,
        "tools_column": columns.tools,
    }


def _place_history(messages: list[dict[str, Any]], column: str, question: str) -> dict[str, Any]:
    """Say where the turns go. The last message gets a placeholder too, for turns that are text."""
    opening = messages[-1]["content"].removesuffix(question)
    messages[-1]["content"] = f"{opening}{{{{{column}}}}}\n\n{question}"
    return {"variable": column, "position": len(messages) - 1, "opening": opening, "last_message": question}


def _generation(request: Request, rule: Rule) -> dict[str, Any]:
    return {
        "constraint": request.constraint and {request.constraint.kind: json.loads(request.constraint.text)},
        "sampling": {"temperature": 0.0, "max_tokens": request.max_tokens, "stop": list(request.stop)},
        "chat_template_kwargs": template_options(request.thinking),
        "extraction": [step._asdict() for step in rule],
    }


def _follow_up(decoding: Decoding) -> dict[str, Any]:
    """The turn that gets the answer, if the reasoning doesn't end in a valid one."""
    return {"message": FOLLOW_UP, **_generation(decoding.request(Prompt(), ()), decoding.rule)}


def export_client(exported: dict[str, Any], offers_tools: bool = False) -> str:
    """A Python program that asks vLLM's server with the exported prompt."""
    if offers_tools:
        raise InputError("This client can't read tool calls. Use --format python --output DIR.")
    program = files("see_local.runs").joinpath("vllm_client.py.txt").read_text(encoding="utf-8")
    return program.replace("PROMPT = {}", f"PROMPT = {pprint.pformat(exported, width=110, sort_dicts=False)}")


def export_text(program: Program, columns: Sequence[str], history: str | None = None) -> str:
    """The prompt for reading. One message is shown as it is, and several each under their role."""
    if isinstance(program, Pipeline):
        return "\n\n".join(_step_text(program, place, columns) for place in range(len(program.steps)))
    request = program.template([column for column in columns if column != history])
    *messages, question = request.messages
    messages += [Message("earlier turns", f"{{{{{history}}}}}")] if history else []
    messages += [question, *([Message("assistant", request.prefill)] if request.prefill else [])]
    descriptions = {name: tool["description"] for name, tool in functions_in(request.tools).items()}
    if tools := descriptions | dict(program.prompt.descriptions):
        messages.insert(0, Message("tools", "\n".join(map(": ".join, tools.items()))))
    if len(messages) == 1:
        return messages[0].content
    return "\n\n".join(f"[{role}]\n{content}" for role, content in messages)


def _step_text(pipeline: Pipeline, place: int, columns: Sequence[str]) -> str:
    step = pipeline.steps[place]
    if not step.prompt:
        return f"=== {step.name}\n(your function)"
    text = export_text(Static(step.prompt, pipeline.decoding), pipeline.fields_of(place, columns))
    return f"=== {step.name}\n{text}"
