"""How a request is sent to one server, and how its answer is read. Servers differ in both."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from see_local.core.errors import ServerError
from see_local.core.prompt import Message, fold_system_turn
from see_local.engines.protocol import Ability, Reply, Request, Usage
from see_local.engines.server.connection import Refusal
from see_local.engines.text.chat import THINK, template_options

Body = dict[str, Any]
CHAT = "/v1/chat/completions"

# A server fills in what is left out, from its own flags or the model's files.
STANDARD_OPTIONS = {"top_p": 1, "presence_penalty": 0, "frequency_penalty": 0}
FURTHER_OPTIONS = {
    **{"top_k": 0, "min_p": 0, "repetition_penalty": 1, "repeat_penalty": 1},
    **{"cache_prompt": True, "chat_template_kwargs": template_options()},
}


def _grammar_of(choices: list[str]) -> Body:
    return {"grammar": "root ::= " + " | ".join(json.dumps(each, ensure_ascii=False) for each in choices)}


# The ways to send a constraint: vLLM's, llama.cpp's, and then older vLLM's or OpenAI's.
SPELLINGS: dict[Ability, dict[str, Callable[[Any], Body]]] = {
    "choice": {
        "structured_outputs": lambda choices: {"structured_outputs": {"choice": choices}},
        "grammar": _grammar_of,
        "guided_choice": lambda choices: {"guided_choice": choices},
    },
    "json": {
        "structured_outputs": lambda schema: {"structured_outputs": {"json": schema}},
        "response_format": lambda schema: {
            "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        },
    },
}


@dataclass(frozen=True)
class Dialect:
    model: str
    takes_further_options: bool = True
    takes_seeds: bool = True
    has_system_turn: bool = True
    takes_prefill: bool = True
    echoes_prefill: bool = False
    gives_logprobs: bool = True
    spellings: Mapping[Ability, str] = field(default_factory=dict)

    def conversation(self, messages: tuple[Message, ...], prefill: str) -> Body:
        turns = messages if self.has_system_turn else fold_system_turn(messages)
        body: Body = {"model": self.model, "messages": [turn._asdict() for turn in turns]}
        if prefill and self.takes_prefill:
            body["messages"].append({"role": "assistant", "content": prefill})
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        return body | (FURTHER_OPTIONS if self.takes_further_options else {})

    def body(self, request: Request) -> Body:
        body = self.conversation(request.messages, request.prefill) | STANDARD_OPTIONS
        body |= {"max_tokens": request.max_tokens, "temperature": request.temperature}
        if request.temperature and self.takes_seeds:
            body["seed"] = request.seed
        if request.stop:
            body["stop"] = request.stop
        if request.thinking and self.takes_further_options:
            body["chat_template_kwargs"] = template_options(thinking=True)
        if request.wants_logprob and self.gives_logprobs:
            body["logprobs"] = True
        if request.constraint:
            kind, text = request.constraint
            body |= SPELLINGS[kind][self.spellings[kind]](json.loads(text))
        return body

    def reply(self, request: Request, answer: Body) -> Reply:
        match answer:
            case {"choices": [{"finish_reason": "content_filter"}]}:
                raise Refusal("The server's content filter stopped a reply.")
            case {"choices": [{"message": dict(message), "finish_reason": "stop" | "length" as finish}]}:
                thought = message.get("reasoning") or message.get("reasoning_content")
                if message.get("content") is None and finish == "stop" and not thought:
                    raise Refusal("The server sent a reply with no content.")
                text = str(message.get("content") or "")
                if request.thinking and thought:  # The server took it out of the reply.
                    text = f"{THINK}{thought}" + (text and f"</think>{text}")
                text = text.encode(errors="replace").decode()  # JSON can hold half of a character.
            case _:
                raise ServerError("The server's answer is not a finished chat completion. Check its log.")
        if self.echoes_prefill or not self.takes_prefill:  # Unprompted, a model often writes it anyway.
            text = re.sub(rf"\A\s*{re.escape(request.prefill)}", "", text) if request.prefill else text
        if stops := [text.index(stop) for stop in request.stop if stop in text]:
            text, finish = text[: min(stops)], "stop"
        return Reply(text, finish, usage_of(answer), _logprob_of(answer))


def _logprob_of(answer: Body) -> float | None:
    try:
        return math.fsum(token["logprob"] for token in answer["choices"][0]["logprobs"]["content"])
    except (LookupError, TypeError):
        return None


def usage_of(answer: Body) -> Usage:
    usage = answer.get("usage") or {}
    details, timings = usage.get("prompt_tokens_details") or {}, answer.get("timings") or {}
    cached = details.get("cached_tokens") or timings.get("cache_n") or 0
    return Usage(usage.get("prompt_tokens") or 0, cached, usage.get("completion_tokens") or 0)
