"""A task's metric, and the decoding that suits that metric and the task's answers."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple, Self

from see_local.core.tags import NONE, tags_in
from see_local.core.task import Task
from see_local.core.text import normalize
from see_local.data.answers import are_labels
from see_local.engines.protocol import TokenCounter
from see_local.engines.text.counting import reply_length
from see_local.programs import Decoding
from see_local.programs.extraction import fitted
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.base import Metric
from see_local.scoring.schemas import infer_schema, infer_tools, spaced_like

REASONING_TOKENS, THINKING_TOKENS = 384, 1024
FREE_TEXT_TOKENS = 256  # Where there are no answers to go by.
MEASURED_ANSWERS = 30  # The longest in bytes. Each may be a request to a server.


class Grading(NamedTuple):
    metric: Metric
    decoding: Decoding

    @classmethod
    def infer(cls, task: Task, counter: TokenCounter, limit: int | None, reasoning: bool = False) -> Self:
        """From the train and dev rows. `limit` is on a reply, which may have `reasoning` in it."""
        rows, schema, labels = task.train + task.dev, schema_of(task), labels_of(task)
        metric, tags, separator = (
            _fitted_metric(task, tuple(labels), reasoning),
            tags_of(task),
            _separator(task),
        )
        ends_in_function = bool(task.steps) and task.steps[-1].instruction is None
        free = reasoning or task.options.constraint == "none" or ends_in_function
        most_tags = 1 + max(sum(tags_in(row.answer, tags)) for row in rows) if tags else 0
        decoding = Decoding(
            max_output_tokens=limit
            or (task.steps[-1].max_output_tokens if task.steps else None)
            or _reply_limit(task, metric, counter, reasoning),
            rule=metric.rule,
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
        metric = _fitted_metric(task, labels := tuple(labels_of(task)), stored.reasoning)
        return cls(metric, stored.edit(rule=metric.rule, validity=metric.validity, labels=labels))


def _reply_limit(task: Task, metric: Metric, counter: TokenCounter, reasoning: bool) -> int:
    answers = {row.answer for row in task.train + task.dev} if metric.reads_calls else _answers(task)
    longest = sorted(sorted(answers), key=lambda text: len(text.encode()))[-MEASURED_ANSWERS:]
    spare = REASONING_TOKENS if reasoning else metric.spare_tokens if answers else FREE_TEXT_TOKENS
    if metric.reads_calls and counter.always_thinks:
        spare += min(THINKING_TOKENS, counter.context // 4)
    return max(reply_length(counter, text) for text in longest or [""]) * 5 // 4 + spare


def _answers(task: Task) -> set[str]:
    return {answer for row in task.train + task.dev for answer in row.answers}


def _fitted_metric(task: Task, labels: tuple[str, ...], reasoning: bool) -> Metric:
    metric = metric_for(task.metric, task.options, labels)
    rule = (reasoning and metric.reasoning_rule) or metric.rule
    # An answer that has a form is read in the same way as a reply, so the rule can't cut it.
    return replace(metric, rule=rule if metric.answer_form else fitted(rule, _answers(task)))


def labels_of(task: Task) -> dict[str, str]:
    """If the task is classification, each label in its normal form, with its commonest spelling."""
    answers = [(answer.strip(), row) for row in task.train + task.dev for answer in row.answers]
    spellings = Counter(spelling for spelling, _ in answers)
    normal = {spelling: normalize(spelling) for spelling in spellings}
    labels: dict[str, str] = {}
    for spelling, _ in spellings.most_common():
        labels.setdefault(normal[spelling], spelling)
    found = [(normal[spelling], row) for spelling, row in answers]
    use = "always" if task.options.constraint == "labels" else metric_for(task.metric).uses_labels
    if not (use == "always" or (use == "if_inferred" and are_labels(found))) or schema_of(task):
        return {}
    return dict(sorted(labels.items()))


def tags_of(task: Task) -> tuple[str, ...]:
    """If the answers list tags from a vocabulary, each in its commonest spelling."""
    if not metric_for(task.metric).uses_tags or task.options.constraint == "labels" or schema_of(task):
        return ()
    separator = _separator(task)
    pieces = ((piece.strip(), row) for row in task.train + task.dev for piece in row.answer.split(separator))
    found = [(piece, row) for piece, row in pieces if piece and normalize(piece) != NONE]
    is_plain = not any("\n" in piece or piece.startswith("[") for piece, _ in found)
    if not (is_plain and are_labels([(normalize(piece), row) for piece, row in found])):
        return ()
    commonest_last = reversed(Counter(piece for piece, _ in found).most_common())
    return tuple(sorted({normalize(piece): piece for piece, _ in commonest_last}.values()))


def _separator(task: Task) -> str:
    return ";" if any(";" in row.answer for row in task.train + task.dev) else ","


def tools_for(task: Task) -> str:
    """What a row with no tools of its own is offered. A log that lists none still shows them in its calls."""
    return task.options.tools or ("" if task.has_own_tools else infer_tools(task.train + task.dev))


def schema_of(task: Task) -> dict[str, Any] | None:
    inferred = task.options.constraint != "labels" and metric_for(task.metric).infers_schema
    return task.options.json_schema or (infer_schema(task.train + task.dev) if inferred else None)
