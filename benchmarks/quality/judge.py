"""How often a judge agrees with the exact metric, on tasks where both apply.

    see-local tasks pull antonyms
    python -m benchmarks.quality.judge [--model M] [--judges M...] [--rows N] [--int8]

The judge sees each reply once beside the right answer, and once with only the input.
"""

from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import fmean

from benchmarks.common.loaded_model import LoadedModel
from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import Cells, by_row, model_title
from benchmarks.quality.suite import named
from see_local.core.settings import MetricOptions
from see_local.engines.protocol import Engine
from see_local.program import Prompt, Static
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading, with_answers
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.base import Case

RUBRICS = {
    "iso-dates": "The reply is the date in the input, written as YYYY-MM-DD.",
    "antonyms": "The reply is a word that means the opposite of the input.",
}
COLUMNS: Cells = {
    "Judge": lambda record: model_title(record["judge"]),
    "Task": "`{task}`",
    "Replies that are exactly right": "{right:.0f}",
    "Shown the right answer": "{with_answer[agrees]:.0f}",
    "With only the input": "{without_answer[agrees]:.0f}",
}
table = partial(by_row, COLUMNS)

Graded = list[tuple[Case, float]]


def replies(name: str, engine: Engine, rows: int) -> Graded:
    """From the starting prompt with two examples, so that some are right and some are wrong."""
    task = named(name)
    metric, decoding = Grading.infer(with_answers(replace(task, metric="exact")), engine, None)
    program, evaluator = (
        Static.of(Prompt(task.instruction, task.train[:2]), decoding),
        Evaluator(engine, metric),
    )
    evaluator.run([program], task.dev[:rows])
    cells = evaluator.cells[program].items()
    return [(Case(row, cell.prediction.answer), cell.score) for row, cell in cells if cell.prediction.answer]


def agreement(graded: Graded, rubric: str, engine: Engine, shows_answers: bool) -> Values:
    cases = [Case(row if shows_answers else replace(row, answers=()), answer) for (row, answer), _ in graded]
    grades = metric_for("judge", MetricOptions(rubric=rubric)).grade(cases, engine)
    same = fmean(grade.score == score for grade, (_, score) in zip(grades, graded, strict=True))
    return {"agrees": 100 * same, "passes": 100 * fmean(grade.score for grade in grades)}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="smollm2-360m", help="writes the replies")
    parser.add_argument("--judges", nargs="+", default=["smollm2-360m", "smollm3-3b"])
    parser.add_argument("--rows", type=int, default=30)
    parser.add_argument("--int8", action="store_true")
    arguments = parser.parse_args()
    with closing(LoadedModel(arguments.model, int8=arguments.int8)) as model:
        graded = {name: replies(name, model.engine, arguments.rows) for name in RUBRICS}
    results, records = Results("quality.judge", arguments, "model", "rows"), []
    for judge in arguments.judges:
        with closing(LoadedModel(judge, int8=arguments.int8)) as model:
            for name, own in graded.items():
                figures = {
                    **{"replies": len(own), "right": 100 * fmean(score for _, score in own)},
                    "with_answer": agreement(own, RUBRICS[name], model.engine, shows_answers=True),
                    "without_answer": agreement(own, RUBRICS[name], model.engine, shows_answers=False),
                }
                records.append(results.add(figures, judge=judge, task=name))
    print(table(records))


if __name__ == "__main__":
    main()
