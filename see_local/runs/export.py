"""A run's program in a form that works without see-local, and renders to exactly what was scored."""

import json
import pprint
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from see_local.core.errors import InputError
from see_local.core.prompt import Message, Prompt, fold_system_turn
from see_local.engines.protocol import Request
from see_local.engines.text.chat import template_options
from see_local.programs import Decoding, Program
from see_local.programs.extraction import AFTER_REASONING, Rule
from see_local.programs.reasoning import FOLLOW_UP
from see_local.runs.folder import RunFolder
from see_local.runs.manifest import FORMAT


def export_messages(program: Program, folder: RunFolder) -> dict[str, Any]:
    manifest, columns = folder.manifest(), folder.task().columns
    if not manifest.grading:
        raise InputError(f"This run stopped before its model loaded. Run `see-local resume {folder.path}`.")
    request = program.template(columns)
    reasons = bool(program.prompt.reasoning)
    messages = request.messages if manifest.has_system_turn else fold_system_turn(request.messages)
    return {
        "format": FORMAT,
        "model": manifest.model.model,
        "messages": [message._asdict() for message in messages],
        "variables": list(columns),
        "prefill": request.prefill,
        **_generation(request, (AFTER_REASONING if reasons else ()) + program.decoding.rule),
        "follow_up": _follow_up(program.decoding) if reasons else None,
    }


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


def export_client(exported: dict[str, Any]) -> str:
    """A Python program that asks vLLM's server with the exported prompt."""
    program = files("see_local.runs").joinpath("vllm_client.py.txt").read_text(encoding="utf-8")
    return program.replace("PROMPT = {}", f"PROMPT = {pprint.pformat(exported, width=110, sort_dicts=False)}")


def export_text(program: Program, columns: Sequence[str]) -> str:
    """The prompt for reading. One message is shown as it is, and several each under their role."""
    request = program.template(columns)
    messages = [*request.messages, *([Message("assistant", request.prefill)] if request.prefill else [])]
    if len(messages) == 1:
        return messages[0].content
    return "\n\n".join(f"[{role}]\n{content}" for role, content in messages)
