"""A task's metric, and the decoding that suits that metric and the task's answers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from see_local.core.task import Task
from see_local.engines.protocol import TokenCounter
from see_local.engines.text.counting import reply_length
from see_local.program import Decoding, Row
from see_local.program.reading.extraction import fitted
from see_local.program.reading.tags import tags_in
from see_local.scoring.answers import infer_tools
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.base import Metric

REASONING_TOKENS, THINKING_TOKENS = 384, 1024
FREE_TEXT_TOKENS = 256  # Where there are no answers to go by.
MEASURED_ANSWERS = 30  # The longest in bytes. Each may be a request to a server.


class Grading(NamedTuple):
    metric: Metric
    decoding: Decoding

    @classmethod
    def infer(cls, task: Task, counter: TokenCounter, limit: int | None, reasoning: bool = False) -> Self:
        """From the train and dev rows. `limit` is on a reply, which may have `reasoning` in it."""
        rows, (labels, tags, separator, schema) = task.train + task.dev, task.answers
        metric = _fitted_metric(task, reasoning)
        ends_in_function = bool(task.steps) and task.steps[-1].instruction is None
        free = reasoning or task.options.constraint == "none" or ends_in_function
        most_tags = 1 + max(sum(tags_in(row.answer, tags)) for row in rows) if tags else 0
        decoding = Decoding(
            max_output_tokens=limit
            or (task.steps[-1].max_output_tokens if task.steps else None)
            or _reply_limit(task, metric, counter, reasoning),
            extraction=metric.extraction,
            validity=metric.validity,
            reasoning=reasoning,
            labels=tuple(labels),
            tags=tags,
            tag_separator=f"{separator} ",
            tools=tools_for(task),
            reads_calls=metric.reads_calls,
            choices=() if free or "choice" in counter.lacks else tuple(labels.values()),
            json_schema=None if free or not schema or "json" in counter.lacks else spaced_like(rows, schema),
            most_tags=0 if free or "regex" in counter.lacks else most_tags,
            reply_lead=counter.reply_lead,
        )
        return cls(metric, decoding)

    @classmethod
    def restore(cls, task: Task, stored: Decoding) -> Self:
        """Replies are generated as they were stored. They are read by today's rules, which may be better."""
        metric, labels = _fitted_metric(task, stored.reasoning), tuple(task.answers.labels)
        decoding = replace(stored, extraction=metric.extraction, validity=metric.validity, labels=labels)
        return cls(metric, decoding)


def _reply_limit(task: Task, metric: Metric, counter: TokenCounter, reasoning: bool) -> int:
    answers = {row.answer for row in task.train + task.dev} if metric.reads_calls else _answers(task)
    longest = sorted(sorted(answers), key=lambda text: len(text.encode()))[-MEASURED_ANSWERS:]
    spare = REASONING_TOKENS if reasoning else metric.spare_tokens if answers else FREE_TEXT_TOKENS
    if metric.reads_calls and counter.always_thinks:
        spare += min(THINKING_TOKENS, counter.context // 4)
    return max(reply_length(counter, text) for text in longest or [""]) * 5 // 4 + spare


def _answers(task: Task) -> set[str]:
    return {answer for row in task.train + task.dev for answer in row.answers}


def _fitted_metric(task: Task, reasoning: bool) -> Metric:
    metric = metric_for(task.metric, task.options, tuple(task.answers.labels))
    own = (reasoning and metric.reasoning_extraction) or metric.extraction
    # An answer that has a form is read in the same way as a reply, so no pattern can cut it.
    return replace(metric, extraction=own if metric.answer_form else fitted(own, _answers(task)))


def tools_for(task: Task) -> str:
    """What a row with no tools of its own is offered. A log that lists none still shows them in its calls."""
    return task.options.tools or ("" if task.has_own_tools else infer_tools(task.train + task.dev))


def spaced_like(rows: Sequence[Row], schema: dict[str, Any]) -> dict[str, Any]:
    """On one line, spaced as most answers are. With free whitespace, a reply can run on in newlines."""
    space = " " if 2 * sum('": ' in row.answer for row in rows) >= len(rows) else ""
    spacing = {"whitespace_flexible": False, "item_separator": f",{space}", "key_separator": f":{space}"}
    return schema | {"x-guidance": spacing}
