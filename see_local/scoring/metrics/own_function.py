"""A Python function of the user's as the metric."""

import math
import runpy
import sys
import traceback
from dataclasses import replace
from numbers import Real
from pathlib import Path

import numpy as np

from see_local.core.errors import InputError, MetricError
from see_local.core.settings import OWN_METRIC
from see_local.core.task import Row, Task
from see_local.scoring.metrics.base import Grade, RowMetric


class OwnFunction(RowMetric):
    def grade_row(self, row: Row, answer: str) -> Grade:
        assert self.options.function, "`with_function` loads it before any row is graded"
        try:
            returned = self.options.function(answer, row.to_json())
        except (Exception, SystemExit) as error:
            raise MetricError(
                f"The metric {self.name} failed on {row.source}, given the reply {answer[:80]!r}: "
                f"{_cause(error)}. Correct the function."
            ) from error
        score, feedback = returned if isinstance(returned, tuple) and len(returned) == 2 else (returned, "")
        if not isinstance(score, Real | np.bool_) or float(score) < 0 or float(score) > 1:
            raise MetricError(
                f"The metric {self.name} returned {repr(returned)[:80]} for {row.source}. "
                "Have it return a score from 0 to 1, or a pair of such a score and feedback text."
            )
        if math.isnan(score):
            return Grade(0, str(feedback or ""), "invalid")
        return Grade(float(score), str(feedback or ""))


OWN_FUNCTION = OwnFunction(name="function", uses_labels="if_inferred", infers_schema=True)


def with_function(task: Task) -> Task:
    """Runs the file that the task's metric names, if it names one. No other place runs a user's code."""
    named = OWN_METRIC.fullmatch(task.metric)
    if not named or task.options.function:
        return task
    if named[1] == "function":
        raise InputError(f"A run can't store its metric, the function {named[2]}. Pass it again as metric.")
    path = Path(task.options.function_file or named[1]).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name the metric's file with --metric file.py:name.")
    sys.path.insert(0, str(path.parent))  # It may import its neighbours.
    try:
        function = runpy.run_path(str(path)).get(named[2])
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed as it was loaded: {_cause(error)}. Correct it.") from error
    finally:
        sys.path.remove(str(path.parent))
    if not callable(function):
        raise InputError(f"{path} has no function {named[2]!r}. Define it as `def {named[2]}(reply, row)`.")
    options = task.options.edit(function=function, function_file=str(path))
    return replace(task, options=options)


def _cause(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = place.filename == __file__ or place.filename.startswith("<")
    where = "" if is_ours else f" ({place.filename} line {place.lineno})"
    return f"{type(error).__name__}: {error}{where}"
