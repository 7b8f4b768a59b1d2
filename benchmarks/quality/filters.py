"""What SEE's race and APE's filters lose against scoring everything, on recorded score matrices.

    python -m benchmarks.quality.filters
    python -m benchmarks.quality.filters --record NAME RUN... --model smollm2-1.7b

The first replays each of them on the matrices in matrices/, with the prompts and rows in a new
order for each seed. The second records a matrix: the instructions that some APE runs on one task proposed,
each on rows that are not test rows. A matrix holds only 0s and 1s, one line for each instruction.
"""

import json
import random
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import by_row
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import prepare_local
from see_local.program import Decoding, Program, Prompt, Row, Static
from see_local.runs.folder import CANDIDATES, RunFolder
from see_local.scoring import Evaluator, Grading, ProgramAndRow, Scores, Statistics
from see_local.search.filters import Halving, Race, Ucb
from see_local.search.methods import method_for

MATRICES = Path(__file__).with_name("matrices")
PROMPTS, ROWS, SEEDS = 32, 64, 200
FILTERS = {"race": Race(), "staged": Halving(), "ucb": Ucb()}
COLUMNS = {
    **{"Task": "{task}", "Median instruction's score": "{median:.0f}", "Best score": "{best:.0f}"},
    "The race": "{race[loss]:.1f} at {race[share]:.0%}",
    "APE, staged": "{staged[loss]:.1f} at {staged[share]:.0%}",
    "APE, UCB": "{ucb[loss]:.1f} at {ucb[share]:.0%}",
}
table = partial(by_row, COLUMNS)


class Recorded(Scores):
    """Gives only the cells that were asked for."""

    def __init__(self, matrix: list[str]) -> None:
        self.programs: dict[Program, str] = {
            Static.of(Prompt(str(place)), Decoding()): line for place, line in enumerate(matrix)
        }
        self.rows = {Row((("", str(place)),), ()): place for place in range(len(matrix[0]))}
        self.cells: dict[Program, dict[Row, int]] = defaultdict(dict)

    def _compute(self, jobs: list[ProgramAndRow]) -> None:
        for program, row in jobs:
            self.cells[program][row] = int(self.programs[program][self.rows[row]])

    def score(self, program: Program, rows: Iterable[Row]) -> float:
        return float(self.vector(program, rows).mean())

    def vector(self, program: Program, rows: Iterable[Row]) -> Statistics:
        return np.array([self.cells[program][row] for row in rows], float)


def replay(matrix: list[str], kind: str, seed: int) -> tuple[float, float]:
    """The winner's score on all the rows, and the share of the matrix that it took to find it."""
    scores, rng = Recorded(matrix), random.Random(seed)
    programs, rows = rng.sample([*scores.programs], len(matrix)), rng.sample([*scores.rows], len(scores.rows))
    scores.run(passed := FILTERS[kind].run(scores, programs, rows), rows)
    share = sum(map(len, scores.cells.values())) / (len(programs) * len(rows))
    return max(scores.score(program, rows) for program in passed), share


def measure(path: Path) -> Values:
    matrix = json.loads(path.read_bytes())["matrix"]
    means = sorted(100 * line.count("1") / len(line) for line in matrix)
    figures: Values = {"median": means[len(means) // 2], "best": means[-1]}
    for kind in FILTERS:
        found, share = map(fmean, zip(*(replay(matrix, kind, seed) for seed in range(SEEDS)), strict=True))
        figures[kind] = {"loss": means[-1] - 100 * found, "share": share}
    return figures


def record(name: str, runs: list[RunFolder], model: str | None) -> None:
    task, settings = runs[0].task(), runs[0].manifest().search
    proposed = (
        entry["prompt"]["instruction"] for run in runs for entry in run.read(CANDIDATES)["candidates"][1:]
    )
    engine = prepare_local(ModelSettings(model=model), ignore).load_here()
    grading, rows = Grading.infer(task, engine, None), (task.dev + task.train)[:ROWS]
    texts, method = list(dict.fromkeys(proposed))[:PROMPTS], method_for(settings)
    programs = [method.program(replace(task, instruction=text), grading.decoding) for text in texts]
    evaluator = Evaluator(engine, grading.metric)
    evaluator.run(programs, rows)
    matrix = ["".join(str(int(score == 1)) for score in evaluator.vector(each, rows)) for each in programs]
    MATRICES.mkdir(exist_ok=True)
    (MATRICES / f"{name}.json").write_text(json.dumps({"model": model, "matrix": matrix}, indent=1) + "\n")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--record", nargs="+", metavar=("NAME", "RUN"))
    parser.add_argument("--model")
    arguments = parser.parse_args()
    if arguments.record:
        name, *runs = arguments.record
        record(name, [RunFolder.existing(Path(run)) for run in runs], arguments.model)
        return
    results = Results("quality.filters", arguments)
    print(table([results.add(measure(path), task=path.stem) for path in sorted(MATRICES.glob("*.json"))]))


if __name__ == "__main__":
    main()
