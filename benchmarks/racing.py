"""What SEE's race and APE's filters lose against scoring everything, on recorded score matrices.

    python benchmarks/racing.py
    python benchmarks/racing.py --record NAME RUN... --model smollm2-1.7b

The first replays each of them on the matrices in benchmarks/matrices/, with the prompts and rows in a new
order for each seed. The second records a matrix: the instructions that some APE runs on one task proposed,
each on rows that are not test rows. A matrix holds only 0s and 1s, one line for each instruction.
"""

import argparse
import json
import random
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from tables import print_header, print_row

from see_local.engines.loading import prepare_local
from see_local.events import ignore
from see_local.prompt import Prompt
from see_local.runs.folder import CANDIDATES, RunFolder
from see_local.scoring.evaluator import Evaluator, Scores
from see_local.scoring.grading import Grading
from see_local.search.candidates import Candidate
from see_local.search.filters import finalists
from see_local.search.racing import Race
from see_local.settings import ApeSettings, ModelSettings
from see_local.task import Row

MATRICES = Path(__file__).with_name("matrices")
PROMPTS, ROWS, SEEDS = 32, 64, 200
KINDS = ("race", "staged", "ucb")


class Recorded(Scores):
    """Gives only the cells that were asked for, and counts them."""

    def __init__(self, matrix: list[str]) -> None:
        self.prompts = {Prompt(str(place)): line for place, line in enumerate(matrix)}
        self.rows = {Row((("", str(place)),), ()): place for place in range(len(matrix[0]))}
        self.read: dict[tuple[Prompt, Row], int] = {}

    def run_cells(self, cells: Iterable[tuple[Prompt, Row]]) -> None:
        self.read |= {(prompt, row): int(self.prompts[prompt][self.rows[row]]) for prompt, row in cells}

    def score(self, prompt: Prompt, rows: Iterable[Row]) -> float:
        return fmean(self.read[prompt, row] for row in rows)


def replay(matrix: list[str], kind: str, seed: int) -> tuple[float, float]:
    """The winner's score on all the rows, and the share of the matrix that it took to find it."""
    scores, rng = Recorded(matrix), random.Random(seed)
    prompts, rows = rng.sample([*scores.prompts], len(matrix)), rng.sample([*scores.rows], len(scores.rows))
    if kind == "race":
        field = [Candidate(number, prompt, 0, "", (), 0, 0) for number, prompt in enumerate(prompts)]
        passed = [candidate.prompt for candidate in Race(rows, finalists=2).run(scores, field, bar=None)]
    else:
        passed = finalists(scores, prompts, rows, ApeSettings.model_validate({"filter": kind}))
    scores.run(passed, rows)
    return max(scores.score(prompt, rows) for prompt in passed), len(scores.read) / (len(prompts) * len(rows))


def record(name: str, runs: list[RunFolder], model: str | None) -> None:
    task, settings = runs[0].task(), runs[0].manifest().search
    proposed = (
        entry["prompt"]["instruction"] for run in runs for entry in run.read(CANDIDATES)["candidates"][1:]
    )
    prompts = [Prompt.starting(text, settings) for text in dict.fromkeys(proposed)][:PROMPTS]
    engine, rows = (
        prepare_local(ModelSettings(model=model), ignore).load_here(),
        (task.dev + task.train)[:ROWS],
    )
    evaluator = Evaluator(engine, Grading.of(task, engine, None))
    evaluator.run(prompts, rows)
    matrix = ["".join(str(int(score == 1)) for score in evaluator.vector(prompt, rows)) for prompt in prompts]
    MATRICES.mkdir(exist_ok=True)
    (MATRICES / f"{name}.json").write_text(json.dumps({"model": model, "matrix": matrix}, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--record", nargs="+", metavar=("NAME", "RUN"))
    parser.add_argument("--model")
    arguments = parser.parse_args()
    if arguments.record:
        name, *runs = arguments.record
        record(name, [RunFolder.existing(Path(run)) for run in runs], arguments.model)
        return
    print_header(
        "Matrix",
        "Size",
        "Median",
        "Best",
        *(f"{kind}: {what}" for kind in KINDS for what in ("loss", "cells")),
    )
    for path in sorted(MATRICES.glob("*.json")):
        matrix = json.loads(path.read_bytes())["matrix"]
        means = sorted(100 * line.count("1") / len(line) for line in matrix)
        cells = [f"{len(matrix)} x {len(matrix[0])}", f"{means[len(means) // 2]:.0f}", f"{means[-1]:.0f}"]
        for kind in KINDS:
            found, share = map(
                fmean, zip(*(replay(matrix, kind, seed) for seed in range(SEEDS)), strict=True)
            )
            cells += [f"{means[-1] - 100 * found:.1f}", f"{share:.0%}"]
        print_row(path.stem, *cells)


if __name__ == "__main__":
    main()
