"""Reads an export, which its user may have edited, back into the parts of a program."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from see_local.core.layout import Filling, Part, laid_out
from see_local.core.messages import Message, read_turns
from see_local.core.prompt import Prompt, Reasoning
from see_local.core.task import History, Row
from see_local.core.text import normalize
from see_local.core.tools import tools_of
from see_local.programs import Decoding
from see_local.programs.extraction import WHOLE, Step
from see_local.scoring.grading import FREE_TEXT_TOKENS

ROLES = {"system", "developer", "user", "assistant", "tool"}
ROLE_LINE = re.compile(r"(?m)(?:\A|\n\n)\[(system|user|assistant|tools|earlier turns)\]\n")


@dataclass(frozen=True)
class LaidOut(Prompt):
    """A prompt whose turns are given as they are sent."""

    opening: Part = ()
    example: Part = ()
    question: Part = ()
    stops: tuple[str, ...] = ()

    __hash__ = Prompt.__hash__

    @property
    def stop(self) -> tuple[str, ...]:
        return self.stops

    @cached_property
    def lead(self) -> int:
        first = next(iter((self.question or self.opening)[-1][1]), "")
        return len(first) if isinstance(first, str) and not self.question else 0

    def messages(self, row: Row) -> tuple[Message, ...]:
        examples = map(_filling, self.examples)
        return tuple(laid_out(self.opening, self.example, self.question, examples, _filling(row)))


def from_messages(stored: Mapping[str, Any], columns: Sequence[str]) -> tuple[Prompt, Decoding]:
    """From `--format messages`."""
    turns, place = list(stored["messages"]), stored.get("history")
    if unknown := {str(turn["role"]) for turn in turns} - ROLES:
        raise ValueError(f"{min(unknown)!r} is not a role")
    if not turns or turns[-1]["role"] != "user":
        raise ValueError("the last message is not the user's")
    question: list[dict[str, Any]] = []
    if place:
        opening = [{"role": "user", "content": place["opening"]}] if place["opening"] else []
        turns, question = turns[:-1] + opening, [{"role": "user", "content": place["last_message"]}]
    fields = [name for name in columns if not (place and name == place["variable"])]
    first = stored.get("sampling", {})
    last = stored.get("follow_up") or stored
    is_thinking = stored.get("chat_template_kwargs", {}).get("enable_thinking")
    prompt = LaidOut(
        prefill=str(stored.get("prefill", "")),
        reasoning=Reasoning("thinking" if is_thinking else "steps", int(first["max_tokens"]))
        if stored.get("follow_up")
        else None,
        opening=_in_pieces(turns, fields),
        question=_in_pieces(question, fields),
        stops=tuple(first.get("stop", ())),
    )
    rule = (
        [(step["pattern"], step["required"]) for step in last["extraction"]]
        if "extraction" in last
        else WHOLE
    )
    tools = None if stored.get("tools_are_listed") else stored.get("tools")
    decoding = _decoding(stored, last.get("sampling", {}), last.get("constraint"), rule, tools)
    # With `tools`, it is those that hold the descriptions, and that a user would edit.
    return prompt.with_descriptions({} if tools else stored.get("tool_descriptions", {})), decoding


def from_program(stored: Mapping[str, Any]) -> tuple[Prompt, Decoding]:
    """From the program.json of `--format python`, or from one of its steps."""
    reasoning, sampling = stored.get("reasoning"), stored["sampling"]
    is_thinking = reasoning and reasoning["sampling"]["chat_template_kwargs"]["enable_thinking"]
    opening, example, question = (
        tuple((role, tuple(pieces)) for role, pieces in stored[name])
        for name in ("opening", "example", "question")
    )
    prompt = LaidOut(
        examples=tuple(map(row_of, stored["examples"])),
        prefill=stored["prefill"],
        frame=" ".join(f"{{{{{name}}}}}" for name in stored["columns"]),  # It tells a step what it is shown.
        reasoning=reasoning
        and Reasoning("thinking" if is_thinking else "steps", reasoning["sampling"]["max_tokens"]),
        opening=opening,
        example=example,
        question=question,
        stops=tuple(sampling["stop"]),
    )
    constraint, tools = sampling.get("structured_outputs"), stored.get("tools")
    decoding = _decoding(stored, sampling, constraint, stored["extraction"], tools)
    return prompt.with_descriptions({} if tools else stored.get("tool_descriptions", {})), decoding


def from_text(text: str) -> dict[str, Any]:
    """`--format text` with several turns, in the form of `--format messages`."""
    _, *parts = ROLE_LINE.split(text)
    turns = [
        {"role": role, "content": content} for role, content in zip(parts[::2], parts[1::2], strict=True)
    ]
    if any(turn["role"] not in ROLES for turn in turns):
        raise ValueError("text can't hold tools or earlier turns, which --format messages can")
    prefill = turns.pop()["content"] if turns[-1]["role"] == "assistant" else ""
    return {"messages": turns, "prefill": prefill}


def row_of(entry: Sequence[Any]) -> Row:
    fields, answer, *rest = entry
    history, is_call = rest or (None, False)
    turns = History(history[0], tuple(Message(*turn) for turn in history[1])) if history else None
    return Row(tuple(fields.items()), (answer,), history=turns, is_call=bool(is_call))


def _filling(row: Row) -> Filling:
    column, turns = row.history or ("", ())
    return Filling([*(text for name, text in row.inputs if name != column), row.answer], turns, row.is_call)


def _in_pieces(turns: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> Part:
    placeholder = re.compile(r"(\\?\{\{(?:" + "|".join(map(re.escape, columns)) + r")\}\})")

    def piece(text: str, is_placeholder: int) -> str | int:
        if not is_placeholder:
            return text
        return text[1:] if text.startswith("\\") else columns.index(text[2:-2])

    return tuple(
        (role, tuple(piece(text, place % 2) for place, text in enumerate(placeholder.split(content))))
        for role, content in read_turns(turns)
    )


def _decoding(
    stored: Mapping[str, Any], sampling: Mapping[str, Any], constraint: Any, rule: Sequence[Any], tools: Any
) -> Decoding:
    constraint = constraint or {}
    choices, tags = constraint.get("choice", ()), stored.get("tags", ())
    for pattern, _ in rule:
        if not re.compile(pattern).groups:
            raise ValueError(f"the pattern {pattern!r} has no group")
    return Decoding(
        max_output_tokens=sampling.get("max_tokens", FREE_TEXT_TOKENS),
        rule=tuple(Step(*step) for step in rule),
        labels=tuple(sorted(map(normalize, choices))),
        choices=tuple(choice.strip() for choice in choices),
        json_schema=constraint.get("json"),
        pattern=constraint.get("regex", ""),
        tags=tags,
        tag_separator=stored.get("tag_separator") or ", ",
        tools=tools_of(tools),
        reads_calls=stored.get("metric") == "tool-call",
    )
