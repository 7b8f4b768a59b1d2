"""Migrations of `export --format python`, whose first format had each prompt as turns in pieces."""

from collections.abc import Sequence
from typing import Any

from see_local.program import History, Message, Prompt, Reasoning, Row, Static
from see_local.program.export import Export
from see_local.program.prompts.turns import Turns
from see_local.runs.migrations.runs import Stored
from see_local.runs.prompt_export import columns_of, decoding_of


def messages_1(stored: Stored) -> Stored:
    """A judge or the user's own metric had no name."""
    return stored | ({"metric": "FILE.py:NAME"} if stored.get("metric", "") is None else {})


def program_1(stored: Stored) -> Stored:
    stored = messages_1(stored)
    sampling, steps, adaptive = stored["sampling"], stored.get("steps", {}), stored.get("adaptive")
    constraint, labels = sampling.get("structured_outputs"), stored["only_labels"]
    decoding = decoding_of(stored, sampling, constraint, stored["extraction"], stored["tools"], labels)
    columns = columns_of(stored, stored["columns"], stored["history"])
    functions = {name: own["function"] for name, own in steps.items() if own.get("function")}
    prefix = adaptive["embedder"]["prefix"] if adaptive and adaptive["embedder"] else None
    program = Static.of(_prompt(stored), decoding)
    new = Export(program, columns, stored["model"], stored["metric"], functions, prefix).to_json()
    if not steps:
        return new | ({"kind": "adaptive", "adaptive": adaptive} if adaptive else {})
    asking = {name: own for name, own in steps.items() if "function" not in own}
    prompts = {name: _prompt(asking[name]).to_json() if name in asking else None for name in steps}
    limits = {name: {"max_output_tokens": own["sampling"]["max_tokens"]} for name, own in asking.items()}
    settings = {name: limits.get(name, {}) for name in steps}
    return new | {"kind": "pipeline", "steps": prompts, "step_settings": settings}


def bank_1(stored: Stored) -> Stored:
    return {"rows": [_row(entry).to_json() for entry in stored["rows"]]}


def _prompt(stored: Stored) -> Prompt:
    reasoning = None
    if sampling := stored["reasoning"] and stored["reasoning"]["sampling"]:
        is_thinking = sampling["chat_template_kwargs"]["enable_thinking"]
        reasoning = Reasoning("thinking" if is_thinking else "steps", sampling["max_tokens"])
    return Prompt(
        examples=tuple(map(_row, stored["examples"])),
        prefill=stored["prefill"],
        frame=" ".join(f"{{{{{name}}}}}" for name in stored["columns"]),  # It tells a step what it is shown.
        reasoning=reasoning,
        turns=Turns.from_json(stored | {"stop": stored["sampling"]["stop"]}),
    ).with_descriptions({} if stored["tools"] else stored["tool_descriptions"])


def _row(entry: Sequence[Any]) -> Row:
    fields, answer, *rest = entry
    history, is_call = rest or (None, False)
    turns = History(history[0], tuple(Message(*turn) for turn in history[1])) if history else None
    return Row(tuple(fields.items()), (answer,), history=turns, is_call=bool(is_call))
