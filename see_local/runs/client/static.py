"""A program that gives every row the same prompt."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from see_local.core.calls import answer_in, call_of, spelled
from see_local.core.layout import laid_out
from see_local.core.messages import Message, ToolSupport, rendered
from see_local.core.tools import described, tools_of
from see_local.runs.client.rows import Row, read_row
from see_local.runs.client.server import Messages, Refused, Server

CONCURRENCY = 32


class Static:
    def __init__(
        self,
        base_url: str,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = 120,
        retries: int = 4,
        folder: Path = Path(__file__).parent,
        functions: Mapping[str, Any] | None = None,
    ) -> None:
        """`functions` has a pipeline's, by step: each is a function, or FILE.py:NAME."""
        self.functions = functions or {}
        self.folder, self.server = folder, Server(base_url, model, api_key, timeout, retries)
        self.settings = json.loads((folder / "program.json").read_bytes())
        self.examples = [Row(*each) for each in self.settings["examples"]]
        self.load()

    def load(self) -> None:
        """Read whatever else the folder has."""

    def predict(self, rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Each row with its `prediction` and `prediction_status`."""
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            return list(pool.map(self.predict_one, rows))

    def predict_one(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        row = read_row(fields, self.settings)
        try:
            answer, status = self.answer(row) if "".join(row.fields.values()).strip() else (None, "no_input")
        except Refused as refusal:
            answer, status = (
                None,
                "too_long" if re.search(self.settings["over_long"], str(refusal)) else "refused",
            )
        return {**fields, "prediction": answer, "prediction_status": status}

    def answer(self, row: Row) -> tuple[str | None, str]:
        messages = self.messages(self.examples, row)
        return self.reason(messages) if self.settings["reasoning"] else self.generate(messages, row.tools)

    def reason(self, messages: Messages) -> tuple[str | None, str]:
        """A second, constrained request is made only if the reasoning doesn't end in a valid answer."""
        reasoning = self.settings["reasoning"]
        body = self.conversation(messages, "") | reasoning["sampling"]
        choice = self.server.post("/v1/chat/completions", body)["choices"][0]
        reply = choice["message"]["content"] or ""
        if choice["finish_reason"] == "stop" and (answer := self._conclusion(reply)):
            return answer, "ok"
        apart = choice["message"].get("reasoning") or choice["message"].get("reasoning_content") or ""
        thought = Message("assistant", re.sub("</?think>", "", apart + reply).strip())
        return self.generate([*messages, thought, Message("user", reasoning["follow_up"])])

    def messages(self, examples: Sequence[Row], row: Row) -> Messages:
        opening, example, question = (self.settings[name] for name in ("opening", "example", "question"))
        turns = laid_out(opening, example, question, (each.filling for each in examples), row.filling)
        return [Message(role, self._defused(content)) for role, content in turns]

    def conversation(self, messages: Messages, prefill: str, tools: str = "") -> dict[str, Any]:
        """Without a parser, vLLM takes tools only if told to call none. The model still sees them."""
        settings = self.settings
        tools = described(tools, tuple(settings["tool_descriptions"].items())) or tools_of(settings["tools"])
        support, has_system_turn = ToolSupport(**settings["tool_support"]), settings["has_system_turn"]
        turns, offered = rendered(tuple(messages), self._defused(tools), support, has_system_turn)
        return {
            "messages": [*turns, *([{"role": "assistant", "content": prefill}] if prefill else [])],
            **({"tools": offered, "tool_choice": "none"} if offered else {}),
            "continue_final_message": bool(prefill),
            "add_generation_prompt": not prefill,
            "chat_template_kwargs": self.settings["chat_template_kwargs"],
        }

    def generate(self, messages: Messages, tools: str = "") -> tuple[str | None, str]:
        return self.read(*self.reply(messages, tools))

    def reply(self, messages: Messages, tools: str = "") -> tuple[str, bool]:
        """Its text, and whether it was cut off."""
        body = self.conversation(messages, self.settings["prefill"], tools) | self.settings["sampling"]
        choice = self.server.post("/v1/chat/completions", body)["choices"][0]
        calls, is_cut_off = choice["message"].get("tool_calls"), choice["finish_reason"] == "length"
        return spelled(map(call_of, calls)) if calls else choice["message"]["content"] or "", is_cut_off

    def read(self, reply: str, is_cut_off: bool) -> tuple[str | None, str]:
        answer = self.extract(reply)
        if self.settings["reads_calls"]:
            return answer_in(answer or "", is_cut_off)
        if answer and (separator := self.settings["tag_separator"]):
            answer = separator.join(dict.fromkeys(answer.split(separator)))
        if is_cut_off and not (answer and self._is_complete(answer, reply)):
            return None, "truncated"
        return answer, "ok" if answer and self._is_allowed(answer) else "invalid"

    def _defused(self, text: str) -> str:
        return self.server.defused(text, self.settings["marker_shape"])

    def _conclusion(self, reply: str) -> str | None:
        reasoning = self.settings["reasoning"]
        text = self.extract(reply, reasoning["extraction"]) or ""
        if reasoning["choices"]:
            said = {text.casefold(), text.casefold().strip(reasoning["around_a_label"])}
            text = next((choice for choice in reasoning["choices"] if choice.casefold() in said), "")
        answer = None if reasoning["always_follows_up"] else self.extract(text)
        return answer if answer and self._is_allowed(answer) else None

    def extract(self, reply: str, rule: Sequence[tuple[str, bool]] = ()) -> str | None:
        for pattern, required in rule or self.settings["extraction"]:
            if found := re.search(pattern, reply):
                reply = found[1]
            elif required:
                return None
        return reply.strip() or None

    def _is_allowed(self, answer: str) -> bool:
        labels = self.settings["only_labels"]
        return (
            not labels
            or " ".join(answer.casefold().split()).strip("`'\"*. ") in labels
            or answer.casefold() in labels
        )

    def _is_complete(self, answer: str, cut_off: str) -> bool:
        """Whether more text could not have changed the answer."""
        rule, rest = self.settings["cut_off"], cut_off.replace(answer, "", 1)
        may_be_thinking = re.search(self.settings["thinking"], rest if rule == "json" else cut_off)
        if rule == "none" or not self._is_allowed(answer) or (may_be_thinking and "</think>" not in cut_off):
            return False
        if rule != "json":
            return answer == self.extract(cut_off + "…")
        try:
            return isinstance(json.loads(answer), dict)
        except ValueError:
            return False
