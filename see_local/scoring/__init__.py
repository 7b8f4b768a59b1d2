"""From replies to scores, and from scores to a verdict."""

from .checks import long_rows, outlier_size
from .evaluator import Cell, Evaluator, Likelihood, ProgramAndRow, Refusals, Scores
from .grading import Grading, infer_metric, with_answers
from .metrics.base import Case, Grade, Metric, Statistics
from .metrics.own_function import with_function
from .verdict import Contenders, TestPass, level_of, scores_by_label, symptoms
