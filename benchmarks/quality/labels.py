"""What `audit` finds of labels that were made wrong, and what labelling the suggested rows brings.

    python -m benchmarks.quality.labels --out DIR [--task TASK] [--embedder M]

No language model runs. Labelling is judged by the classifier's test score.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np

from benchmarks.common.results import Results, parser_for, spread
from benchmarks.common.tables import by_column, ranged
from benchmarks.quality.suite import SUITE, load
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.core.task import Task
from see_local.data.splits import stratified
from see_local.fitting.audit import suspects, worth_labelling
from see_local.fitting.bank import build_bank
from see_local.job.job import Indexer
from see_local.program import Row
from see_local.program.retrieval.bank import Bank, Embed, Floats, Index, texts_of

SEEDS, MADE_WRONG, READ, FIRST_ROWS = 10, 15, 20, 20
MEASURES = ("found", "strong", "strong_wrong", "other", "other_wrong", "first", "random", "suggested")
AUDIT = {
    f"With {MADE_WRONG} labels changed at random": "`{task}`",
    f"Changed labels among `audit`'s first {READ}": ranged("found", "mean", ".3g", ".0f"),
    "Strong suspects that had been changed": "{strong_wrong[mean]:.1f} of {strong[mean]:.1f}",
    "Other suspects that had been changed": "{other_wrong[mean]:.2g} of {other[mean]:.1f}",
}
LABELLING = {
    "The classifier's test score": "`{task}`",
    f"With {FIRST_ROWS} labelled rows": ranged("first", "mean", ".1f", ".0f"),
    f"With {FIRST_ROWS} more, drawn at random": ranged("random", "mean", ".1f", ".0f"),
    f"With the first {FIRST_ROWS} that `--unlabelled` suggests": ranged("suggested", "mean", ".1f", ".0f"),
}
audit, labelling = partial(by_column, AUDIT), partial(by_column, LABELLING)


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
    parser = parser_for(__doc__)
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
    figures = dict(zip(MEASURES, map(spread, np.hstack([found, 100 * scores]).T), strict=True))
    record = Results("quality.labels", arguments, "task").add(figures, embedder=indexer.facts.embedder)
    print(audit([record]), labelling([record]), sep="\n\n")


if __name__ == "__main__":
    main()
