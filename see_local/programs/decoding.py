"""How a reply is generated and how its answer is read. All programs in a run share one decoding."""

import json
import re
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, cast

from pydantic import Field

from see_local.core.calls import answer_in
from see_local.core.messages import Message
from see_local.core.prompt import Prompt
from see_local.core.settings import Strict
from see_local.core.tags import NONE
from see_local.core.text import json_object, labels_mentioned, normalize
from see_local.core.tools import described
from see_local.engines.protocol import Constraint, Reply, Request
from see_local.programs.extraction import WHOLE, Rule, extract
from see_local.retrieval.index import Floats

Status = Literal["ok", "truncated", "invalid", "too_long", "refused", "no_input", "unsure"]

# How a model starts a sentence when it is thinking aloud.
THINKING_ALOUD = re.compile(
    r"<think>|(?:^|[.?!。？！])[ \t]*+(?:嗯|好的|首先|用户|等等|(?:okay|ok|alright|so|first|well|actually),"  # noqa: RUF001
    r"|(?:hm+|(?:but |no, )?wait|(?:or )?maybe|let me (?!know)\w+|let's|(?:i|we) (?:need|should|have) to"
    r"|the (?:user|question|task) (?:is asking|asks|wants)|thinking process)\b)",
    re.IGNORECASE | re.MULTILINE,
)


class Traced(NamedTuple):
    """What one step gave on the way to an answer."""

    step: str
    output: str


class Prediction(NamedTuple):
    answer: str | None
    status: Status
    reply: Reply
    probabilities: Floats | None = None  # Of each label, from a program that scores labels.
    used_model: bool = True
    trace: tuple[Traced, ...] = ()


class Validity(NamedTuple):
    """Which answers count. A metric declares this."""

    # If the reply was cut off: an answer that more text could not change, a whole JSON object, or none.
    cut_off: Literal["settled", "json", "none"] = "settled"
    # If the task has labels: any answer, only a label, or one that mentions at most one label.
    labels: Literal["any", "equals", "mentions"] = "any"


class Decoding(Strict):
    max_output_tokens: int = 16
    rule: Rule = WHOLE
    validity: Validity = Field(default=Validity(), exclude=True)
    labels: tuple[str, ...] = ()  # Normalized. Empty unless the task is classification.
    tags: tuple[str, ...] = ()  # As they are spelled. Empty unless an answer lists some of them.
    tag_separator: str = ", "
    tools: str = ""  # That a row with none of its own is offered.
    reads_calls: bool = False
    reasoning: bool = False
    # What replies are constrained to, if anything:
    choices: tuple[str, ...] = ()
    json_schema: dict[str, Any] | None = None
    most_tags: int = 0
    pattern: str = ""  # An export's, which its user may have edited.
    reply_lead: str = ""

    @property
    def constrained_to(self) -> str | None:
        return (
            "labels"
            if self.choices or self.most_tags or self.pattern
            else "schema"
            if self.json_schema
            else None
        )

    @cached_property
    def known_labels(self) -> frozenset[str]:
        return frozenset(self.labels)

    def lead(self, prompt: Prompt) -> str:
        """What comes before an answer. A word's token includes the space before it."""
        return " " if prompt.prefill else self.reply_lead

    def request(self, prompt: Prompt, messages: tuple[Message, ...], tools: str = "") -> Request:
        return Request(
            messages,
            prompt.prefill,
            self.max_output_tokens,
            stop=prompt.stop,
            constraint=self._constraint(prompt),
            tools=described(tools or self.tools, prompt.descriptions),
            lead=prompt.lead,
        )

    def read(self, reply: Reply) -> Prediction:
        if reply.finish == "too_long" or reply.finish == "refused":
            return Prediction(None, reply.finish, reply)
        answer, match = extract(reply.text, self.rule), self.validity.labels
        if self.reads_calls:
            answer, status = answer_in(answer or "", is_cut_off=reply.finish == "length")
            return Prediction(answer, cast(Status, status), reply)
        if (
            answer and self.tags and self.constrained_to
        ):  # The constraint can't keep a tag from being repeated.
            answer = self.tag_separator.join(dict.fromkeys(answer.split(self.tag_separator)))
        if reply.finish == "length" and not (answer and self._is_complete(answer, reply.text)):
            return Prediction(None, "truncated", reply)
        if not answer or (match == "mentions" and len(labels_mentioned(answer, self.known_labels)) > 1):
            return Prediction(None, "invalid", reply)
        is_unknown_label = match == "equals" and self.labels and normalize(answer) not in self.known_labels
        return Prediction(answer, "invalid" if is_unknown_label else "ok", reply)

    def _constraint(self, prompt: Prompt) -> Constraint | None:
        if self.pattern:
            return Constraint("regex", json.dumps(self.pattern))
        if self.most_tags:
            return _some_of(self.tags, self.tag_separator, self.most_tags, self.lead(prompt))
        return _one_of(self.choices, self.lead(prompt)) if self.choices else self._schema_constraint

    @cached_property
    def _schema_constraint(self) -> Constraint | None:
        return Constraint.to_schema(self.json_schema) if self.json_schema else None

    def _is_complete(self, answer: str, cut_off: str) -> bool:
        if self.reasoning or self.validity.cut_off == "none":
            return False  # The reasoning may have been leading to another answer.
        if "</think>" not in cut_off and self._may_be_thinking(answer, cut_off):
            return False
        if self.validity.cut_off == "json":
            return json_object(answer) is not None
        return answer == extract(cut_off + "…", self.rule)

    def _may_be_thinking(self, answer: str, cut_off: str) -> bool:
        """Thinking has no opening tag if the chat template wrote it, and a server may not say so."""
        rest = cut_off.replace(answer, "", 1)
        if self.labels and self.validity.labels == "equals":
            named = labels_mentioned(rest, self.known_labels) | {normalize(answer)}
            return len(named) > 1 or not named <= self.known_labels or bool(THINKING_ALOUD.search(rest))
        return bool(THINKING_ALOUD.search(rest if self.validity.cut_off == "json" else cut_off))


@lru_cache
def _one_of(choices: tuple[str, ...], lead: str) -> Constraint:
    return Constraint("choice", json.dumps([lead + choice for choice in choices]))


@lru_cache
def _some_of(tags: tuple[str, ...], separator: str, most: int, lead: str) -> Constraint:
    """Only what is special to every engine's regular expressions is escaped."""
    tag = "(" + "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", each) for each in tags) + ")"
    return Constraint("regex", json.dumps(f"{lead}({NONE}|{tag}({separator}{tag}){{0,{most - 1}}})"))
