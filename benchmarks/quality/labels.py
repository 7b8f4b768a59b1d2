"""What `audit` finds of labels that were made wrong, and what labelling the suggested rows brings.

    python -m benchmarks.quality.labels --out DIR [--task TASK] [--embedder M]

No language model runs. Labelling is judged by the classifier's test score.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np

from benchmarks.common.tables import print_header, print_row
from benchmarks.quality.suite import SUITE, load
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.core.task import Task
from see_local.data.splits import stratified
from see_local.fitting.audit import suspects
from see_local.fitting.bank import build_bank
from see_local.job.indexing import Indexer
from see_local.job.unlabelled import worth_labelling
from see_local.program import Row
from see_local.program.retrieval.bank import Bank, texts_of
from see_local.program.retrieval.index import Embed, Floats, Index

SEEDS, MADE_WRONG, READ, FIRST_ROWS = 10, 15, 20, 20
MEASURES = (
    f"Of {MADE_WRONG} wrong labels, in the first {READ}",
    *("Strong suspects", "Of those, made wrong", "Other suspects", "Of those, made wrong"),
    *("20 rows", "With 20 at random", "With 20 as suggested"),
)


def bank_of(rows: list[Row], embed: Embed) -> Bank:
    labels = sorted({row.answer for row in rows})
    texts = texts_of(rows, labels)
    return build_bank(rows, labels, Index(texts, embed(texts), embed))


def found_by_audit(task: Task, embed: Embed, rng: Random) -> tuple[int, ...]:
    """The first five of the measures."""
    rows, labels = list(task.rows), sorted({row.answer for row in task.rows})
    places = rng.sample(range(len(rows)), MADE_WRONG)
    for place in places:
        wrong = rng.choice([label for label in labels if label != rows[place].answer])
        rows[place] = replace(rows[place], answers=(wrong,))
    found, changed = suspects(bank_of(rows, embed)), {rows[place] for place in places}
    are_wrong = [suspect.row in changed for suspect in found]
    strong = sum(suspect.is_strong for suspect in found)
    return (
        sum(are_wrong[:READ]),
        strong,
        sum(are_wrong[:strong]),
        len(found) - strong,
        sum(are_wrong[strong:]),
    )


def scores_with_more(task: Task, embed: Embed, rng: Random) -> tuple[float, ...]:
    """With the first rows alone, with as many again drawn at random, and with as many as are suggested."""

    def score(rows: list[Row]) -> float:
        bank = bank_of(rows, embed)
        return fmean(
            bank.labels[int(bank.prior(bank.match(row)).argmax())] == row.answer for row in task.test
        )

    shuffled = stratified(task.train + task.dev, rng)
    first, rest = shuffled[:FIRST_ROWS], shuffled[FIRST_ROWS:]
    suggested = [rest[place] for place in worth_labelling(bank_of(first, embed), rest, FIRST_ROWS)]
    return score(first), score(first + rng.sample(rest, FIRST_ROWS)), score(first + suggested)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--task", choices=SUITE, default="banking10")
    parser.add_argument("--embedder")
    arguments = parser.parse_args()
    task, model = load(arguments.task, arguments.out / "tasks"), ModelSettings(embedder=arguments.embedder)
    embedder = (indexer := Indexer.chosen(task.rows, True, model, ignore)).embedder
    assert embedder, "This benchmark needs an embedder."
    vector = cache(lambda text: embedder([text])[0])

    def embed(texts: Sequence[str]) -> Floats:
        return np.array(list(map(vector, texts)))

    found = np.array([found_by_audit(task, embed, Random(seed)) for seed in range(SEEDS)])
    scores = np.array([scores_with_more(task, embed, Random(seed)) for seed in range(SEEDS)])
    print_header(f"{task.name}, {indexer.facts.embedder}", f"Mean of {SEEDS} seeds", "Lowest", "Highest")
    for name, own in zip(MEASURES, np.hstack([found, 100 * scores]).T, strict=True):
        print_row(name, *(f"{figure:.1f}" for figure in (own.mean(), own.min(), own.max())))


if __name__ == "__main__":
    main()
