"""Ollama's own API. Its OpenAI route cuts a long prompt silently, and can't turn off the repeat penalty."""

import math
from dataclasses import dataclass
from typing import ClassVar

from ..errors import ServerError
from ..requests import Reply, Request, Usage
from .dialect import Body, Completion, Dialect, text_of
from .tokens import Ask

SAMPLING = (
    *("temperature", "seed", "stop", "top_p", "top_k", "min_p"),
    *("repeat_penalty", "presence_penalty", "frequency_penalty"),
)


@dataclass(frozen=True)
class OllamaDialect(Dialect):
    route: ClassVar[str] = "/api/chat"

    def complete(self, ask: Ask, request: Request) -> Completion:
        match answer := ask(self.route, self.body(request)):
            case {"message": dict(message), "done_reason": "stop" | "length" as finish}:
                usage = Usage(answer.get("prompt_eval_count", 0), 0, answer.get("eval_count", 0))
                logprobs = [token["logprob"] for token in answer.get("logprobs") or ()]
                text = text_of(calls) if (calls := message.get("tool_calls")) else message.get("content", "")
                reply = Reply(text, finish, usage, math.fsum(logprobs) if logprobs else None)
                return Completion(reply, message.get("thinking", ""))
        raise ServerError("Ollama's answer is not a finished reply. Check its log.")

    def encode_arguments(self, arguments: Body) -> Body:
        return arguments

    def body(self, request: Request) -> Body:
        usual = super().body(request)
        options = {name: value for name, value in usual.items() if name in SAMPLING}
        return {
            **{name: usual[name] for name in ("model", "messages", "tools", "logprobs") if name in usual},
            **{"stream": False, "truncate": False, "shift": False, "think": request.thinking},
            "format": usual.get("response_format", {}).get("json_schema", {}).get("schema"),
            "options": options | {"num_predict": usual["max_tokens"]},
        }
