"""What a metric needs of a task before any reply can be scored."""

from collections.abc import Iterable
from typing import Any

from see_local.core.task import Task
from see_local.engines.text.grammars import flaw_in
from see_local.program import Constraint, InputError, Row
from see_local.program.reading.text import json_object
from see_local.scoring.grading import tools_for
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.json_fields import OBJECT_FORM


def refuse_unscorable(task: Task) -> None:
    """Refuse a task that its metric can't work with, or whose own answers no reply could ever match."""
    options, metric = task.options, metric_for(task.metric)
    if metric.uses_judge and not options.rubric:
        raise InputError(
            f"--metric {task.metric} needs a rubric: what a good reply must do. Pass --rubric FILE."
        )
    if metric.needs_answers and not task.has_answers:
        raise InputError(
            f"These rows have no answers, which --metric {task.metric} needs. Use a judge or a function."
        )
    if options.constraint == "labels" and (metric.reads_calls or not task.has_answers):
        raise InputError("These rows' answers are not labels. Leave out --constraint labels.")
    if metric.reads_calls and task.steps:
        raise InputError("A pipeline's steps can't call tools. Use a function step, and another --metric.")
    if metric.reads_calls and not (tools_for(task) or task.has_own_tools):
        raise InputError(
            f"--metric {task.metric} needs tools. Give each row its `tools`, or pass --tools FILE."
        )
    if options.judge and not metric.uses_judge:
        raise InputError("--judge is for --metric judge. Add that, or leave this out.")
    if options.json_schema is not None and options.constraint == "labels":
        raise InputError("--constraint labels and --schema each constrain the replies. Leave one out.")
    if form := metric.answer_form if options.json_schema is None else OBJECT_FORM:
        for answer, row in _first_with_each_answer(task.rows).items():
            if form.parse(answer) is None:
                problem = f"the answer {answer[:60]!r} is not {form.description}"
                raise InputError(f"{row.source}: {problem}. Correct it, or change --metric.")
    if options.json_schema is not None:
        _check_schema(options.json_schema, task.rows)


def _first_with_each_answer(rows: Iterable[Row]) -> dict[str, Row]:
    first: dict[str, Row] = {}
    for row in rows:
        for answer in row.answers:
            first.setdefault(answer, row)
    return first


def _check_schema(schema: dict[str, Any], rows: Iterable[Row]) -> None:
    import jsonschema
    import referencing

    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise InputError(f"The schema is not valid at {error.json_path}: {error.message}. Fix it.") from error
    if flaw := flaw_in(Constraint.to_schema(schema)):
        raise InputError(f"Replies can't be constrained to this schema: {flaw.splitlines()[0]}. Remove that.")
    validator = kind(schema, registry=referencing.Registry())  # An empty registry fetches nothing.
    for answer, row in _first_with_each_answer(rows).items():
        if fault := jsonschema.exceptions.best_match(validator.iter_errors(json_object(answer))):
            raise InputError(
                f"The answer in {row.source} breaks the schema at {fault.json_path}: {fault.message[:200]}. "
                "Correct the answer or the schema."
            )
