"""A program that gives every row the same prompt."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from see_local.runs.client.server import Messages, ProgramError, Refused, Server

CONCURRENCY = 32


class Row(NamedTuple):
    fields: dict[str, str]
    answer: str = ""
    group: str = ""

    @property
    def text(self) -> str:
        lines = [f"{name}: {value}" for name, value in self.fields.items()]
        return "\n".join(lines if len(lines) > 1 else self.fields.values())


class Static:
    def __init__(
        self,
        base_url: str,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = 120,
        retries: int = 4,
        folder: Path = Path(__file__).parent,
    ) -> None:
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
        row = Row({column: _field(fields, column) for column in self.settings["columns"]})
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
        return self.reason(messages) if self.settings["reasoning"] else self.generate(messages)

    def reason(self, messages: Messages) -> tuple[str | None, str]:
        """A second, constrained request is made only if the reasoning doesn't end in a valid answer."""
        reasoning = self.settings["reasoning"]
        body = self.conversation(messages, "") | reasoning["sampling"]
        choice = self.server.post("/v1/chat/completions", body)["choices"][0]
        reply = choice["message"]["content"] or ""
        if choice["finish_reason"] == "stop" and (answer := self._conclusion(reply)):
            return answer, "ok"
        apart = choice["message"].get("reasoning") or choice["message"].get("reasoning_content") or ""
        thought = {"role": "assistant", "content": re.sub("</?think>", "", apart + reply).strip()}
        return self.generate([*messages, thought, {"role": "user", "content": reasoning["follow_up"]}])

    def messages(self, examples: Sequence[Row], row: Row) -> Messages:
        """A part's pieces are text, or the place of a field. The answer comes after the fields."""
        parts = [("opening", row), *(("example", example) for example in examples), ("question", row)]
        turns: list[list[str]] = []
        for name, shown in parts:
            values = [*shown.fields.values(), shown.answer]
            for role, pieces in self.settings[name]:
                if not turns or turns[-1][0] != role:
                    turns.append([role, ""])
                turns[-1][1] += "".join(values[each] if isinstance(each, int) else each for each in pieces)
        shape = self.settings["marker_shape"]
        return [{"role": role, "content": self.server.defused(content, shape)} for role, content in turns]

    def conversation(self, messages: Messages, prefill: str) -> dict[str, Any]:
        return {
            "messages": [*messages, *([{"role": "assistant", "content": prefill}] if prefill else [])],
            "continue_final_message": bool(prefill),
            "add_generation_prompt": not prefill,
            "chat_template_kwargs": self.settings["chat_template_kwargs"],
        }

    def generate(self, messages: Messages) -> tuple[str | None, str]:
        body = self.conversation(messages, self.settings["prefill"]) | self.settings["sampling"]
        choice = self.server.post("/v1/chat/completions", body)["choices"][0]
        answer = self._extract(reply := choice["message"]["content"] or "")
        if choice["finish_reason"] == "length" and not (answer and self._is_complete(answer, reply)):
            return None, "truncated"
        return answer, "ok" if answer and self._is_allowed(answer) else "invalid"

    def _conclusion(self, reply: str) -> str | None:
        reasoning = self.settings["reasoning"]
        text = self._extract(reply, reasoning["extraction"]) or ""
        if reasoning["choices"]:
            said = {text.casefold(), text.casefold().strip(reasoning["around_a_label"])}
            text = next((choice for choice in reasoning["choices"] if choice.casefold() in said), "")
        answer = None if reasoning["always_follows_up"] else self._extract(text)
        return answer if answer and self._is_allowed(answer) else None

    def _extract(self, reply: str, rule: Sequence[tuple[str, bool]] = ()) -> str | None:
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
            return answer == self._extract(cut_off + "…")
        try:
            return isinstance(json.loads(answer), dict)
        except ValueError:
            return False


def _field(fields: Any, column: str) -> str:
    """A column matches in any letter case, and may be a dotted path."""
    for name, value in fields.items() if isinstance(fields, Mapping) else ():
        name = str(name).strip().lower()
        if name == column.lower():
            return (
                value
                if isinstance(value, str)
                else ""
                if value is None
                else json.dumps(value, ensure_ascii=False)
            )
        if column.lower().startswith(f"{name}."):
            return _field(value, column[len(name) + 1 :])
    raise ProgramError(f'The row has no "{column}". Write it like {json.dumps({column: "its text"})}.')
