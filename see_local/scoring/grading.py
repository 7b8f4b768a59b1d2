"""How a task's replies are decoded and read. It is settled once, and is the same for every prompt."""

import json
from collections import Counter
from functools import cached_property, lru_cache
from typing import Any, Self

from pydantic import Field

from see_local.data.answers import are_labels, json_object
from see_local.engines.protocol import Constraint, Reply, Request, Ruler
from see_local.prompt import Message, Prompt
from see_local.scoring import extraction
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.base import Status
from see_local.scoring.metrics.matching import labels_mentioned, normalize
from see_local.scoring.schemas import constraint_of, infer_schema, spaced_like
from see_local.settings import OWN_METRIC, MetricOptions, Strict
from see_local.task import Row, Task

READ_TO_THE_END = {"number", "choice"}
OF_ONE_LABEL = {"exact", "macro-f1"}
REASONING_TOKENS = 384


class Grading(Strict):
    metric: str
    options: MetricOptions = Field(default=MetricOptions(), exclude=True)  # The task stores them.
    max_output_tokens: int
    rule: extraction.Rule
    labels: tuple[str, ...] = ()  # Normalized. Empty unless the task is classification.
    reasoning: bool = False
    # What replies are held to, if anything:
    choices: tuple[str, ...] = ()
    json_schema: dict[str, Any] | None = None
    reply_lead: str = ""

    @classmethod
    def of(cls, task: Task, ruler: Ruler, max_output_tokens: int | None, reasoning: bool = False) -> Self:
        """Read off the train and dev rows. With `reasoning`, a reply may work its way to the answer."""
        rows, metric = task.train + task.dev, metric_for(task.metric, task.options)
        answers = {answer for row in rows for answer in row.answers}
        one_line = task.metric == "exact" and not any("\n" in answer.strip() for answer in answers)
        rule, spare = extraction.FIRST_LINE if one_line else metric.rule, metric.spare_tokens
        if reasoning:
            finds_it = task.metric in {*READ_TO_THE_END, "json"}
            rule, spare = rule if finds_it else extraction.CONCLUSION, REASONING_TOKENS
        schema = schema_of(task)
        labels = labels_of(task)
        free = reasoning or task.options.constraint == "none"
        return cls(
            metric=task.metric,
            options=task.options,
            max_output_tokens=max_output_tokens or _longest(answers, ruler) * 5 // 4 + spare,
            rule=rule,
            reasoning=reasoning,
            labels=tuple(labels),
            choices=() if free or "choice" in ruler.lacks else tuple(labels.values()),
            json_schema=spaced_like(rows, schema) if schema and not (free or "json" in ruler.lacks) else None,
            reply_lead=ruler.reply_lead,
        )

    @property
    def held_to(self) -> str | None:
        return "labels" if self.choices else "schema" if self.json_schema else None

    def constraint(self, prompt: Prompt) -> Constraint | None:
        if self.choices:  # A word's token holds the space before it.
            return _one_of(self.choices, " " if prompt.prefill else self.reply_lead)
        return self._schema_constraint

    @cached_property
    def _schema_constraint(self) -> Constraint | None:
        return constraint_of(self.json_schema) if self.json_schema else None

    def request(self, prompt: Prompt, row: Row) -> Request:
        return Request(
            prompt.messages(row),
            prompt.prefill,
            self.max_output_tokens,
            stop=prompt.stop,
            constraint=self.constraint(prompt),
            lead=prompt.lead,
        )

    def read(self, reply: Reply) -> tuple[str | None, Status]:
        """The reply's answer, or why it has none."""
        if reply.finish == "too_long":
            return None, "too_long"
        answer = extraction.extract(reply.text, self.rule)
        if reply.finish == "length" and not (answer and self._is_complete(answer, reply.text)):
            return None, "truncated"
        if answer and self.metric == "contains" and len(labels_mentioned(answer, self.labels)) > 1:
            return None, "invalid"
        return answer, "ok" if answer else "invalid"

    def is_stray(self, answer: str) -> bool:
        """Whether an answer lies outside the label set."""
        return self.metric in OF_ONE_LABEL and bool(self.labels) and normalize(answer) not in self.labels

    def _is_complete(self, answer: str, cut_off: str) -> bool:
        """A reply that was cut off counts only if more of it could not have changed the answer."""
        if self.reasoning or self.metric in READ_TO_THE_END:
            return False  # The working may have been on its way to another answer.
        if self.metric == "json":
            return json_object(answer) is not None
        return answer == extraction.extract(cut_off + "…", self.rule)


def labels_of(task: Task) -> dict[str, str]:
    """If the task is classification, each label in its normal form, with its commonest spelling."""
    answers = [(answer.strip(), row) for row in task.train + task.dev for answer in row.answers]
    spellings = Counter(spelling for spelling, _ in answers)
    normal = {spelling: normalize(spelling) for spelling in spellings}
    labels: dict[str, str] = {}
    for spelling, _ in spellings.most_common():
        labels.setdefault(normal[spelling], spelling)
    found = [(normal[spelling], row) for spelling, row in answers]
    declared = task.metric == "macro-f1" or task.options.constraint == "labels"
    possible = task.metric in {"exact", "contains"} or OWN_METRIC.fullmatch(task.metric)
    if not (declared or (possible and are_labels(found))) or schema_of(task):
        return {}
    return dict(sorted(labels.items()))


def schema_of(task: Task) -> dict[str, Any] | None:
    inferred = task.options.constraint != "labels" and (
        task.metric == "json" or OWN_METRIC.fullmatch(task.metric)
    )
    return task.options.json_schema or (infer_schema(task.train + task.dev) if inferred else None)


@lru_cache
def _one_of(choices: tuple[str, ...], lead: str) -> Constraint:
    return Constraint("choice", json.dumps([lead + choice for choice in choices]))


def _longest(answers: set[str], ruler: Ruler) -> int:
    def length(text: str) -> int:
        return ruler.count(Request((Message("user", "?"),), continuation=text))

    return max(map(length, sorted(sorted(answers), key=len)[-200:]), default=0) - length("")
