"""Rows with no labels: which of them are most worth labelling, and a larger model's labels for the search."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from see_local.core.events import Activity, Emit, Note
from see_local.core.settings import DataSettings
from see_local.core.task import Task
from see_local.data.dataset import Dataset
from see_local.data.new_rows import NewRows
from see_local.data.splits import split_off_dev, stratified
from see_local.data.writers import Labelled, Writer
from see_local.engines.middleware.addressing import Addressed
from see_local.engines.protocol import Engine, ModelInfo
from see_local.fitting.selection import most_useful
from see_local.job.indexing import Indexer
from see_local.job.job import Job
from see_local.program import Record, Row, Static
from see_local.program.prompts.calls import calls_in
from see_local.program.retrieval.bank import Bank, texts_of
from see_local.program.retrieval.index import Index
from see_local.program.rows.json_values import from_values
from see_local.scoring.evaluator import Evaluator
from see_local.search.setup import Setup

MOST_RANKED, SUGGESTED = 2000, 50
MOST_FOR_A_MODEL, MOST_EXAMPLES = 300, 24

Unlabelled = Sequence[tuple[Record, Row]]


class ModelLabels(NamedTuple):
    rows: list[Row]
    agreement: float | None = None  # With the user's labels, on the dev rows.

    def added_to(self, task: Task, seed: int) -> Task:
        """The user's own dev rows stay dev rows. None becomes a test row."""
        train, dev = split_off_dev(self.rows, seed)
        return replace(task, train=(*task.train, *train), dev=(*task.dev, *dev))

    def as_csv(self, columns: Sequence[str]) -> str:
        records = (Record(row.source, dict(row.inputs) | {"source": row.source}) for row in self.rows)
        labelled = [
            Labelled(each, row.answer, "model-labelled") for each, row in zip(records, self.rows, strict=True)
        ]
        return Writer(".csv", [*columns, "source"]).text(labelled, is_first=True)[0]


def read_unlabelled(dataset: Dataset, task: Task, emit: Emit) -> Unlabelled:
    """One row for each input that no labelled row has. One in a test row's group is left out too."""
    source: Any = dataset.settings.unlabelled
    if source is None:
        return []
    if isinstance(source, str | PathLike):
        reading = DataSettings(encoding=dataset.settings.encoding)
        read = list(NewRows(Path(source), reading, dataset.columns, emit))
    else:
        read = [(record, dataset.columns.read(record)) for record in from_values(source, "input")]
    known, groups = {row.input_key for row in task.rows + task.must_pass}, {row.group for row in task.test}
    group = dataset.columns.group
    new = {
        row.input_key: (record, row)
        for record, row in read
        if row.has_input and row.input_key not in known and not (group and record.cell(group) in groups)
    }
    emit(Note(f"{len(new):,} of the {len(read):,} unlabelled rows are new.", warning=not new))
    return list(new.values())


def ranked_for_labelling(unlabelled: Unlabelled, job: Job) -> str:
    """As CSV: the rows with their own columns, and an empty one for the answer."""
    if not unlabelled:
        return ""
    sample = Random(0).sample(list(unlabelled), min(len(unlabelled), MOST_RANKED))
    indexer = Indexer.chosen([row for _, row in sample], False, job.model, job.emit)
    bank = indexer.build(job.task, adaptive=False)
    job.emit(Activity("Choosing the rows to label next"))
    chosen = [sample[place][0] for place in worth_labelling(bank, [row for _, row in sample], SUGGESTED)]
    names = dict.fromkeys(
        [*(name for record in chosen for name in record.cells), *filter(None, [job.columns.answer])]
    )
    return Writer(".csv", list(names), adds_columns=False).text(
        [Labelled(each, None, "") for each in chosen], True
    )[0]


def worth_labelling(bank: Bank, rows: Sequence[Row], count: int) -> list[int]:
    """Their places. Without labels to be unsure of, rows are chosen only to cover the others."""
    texts, doubts = texts_of([*bank.rows, *rows], ()), np.ones(len(rows))
    if bank.index.embeddings is None:
        vectors = Index(texts, None, None).vectors
    else:
        vectors = np.vstack(
            [bank.index.vectors[: len(bank.rows)], bank.index.encode(texts[len(bank.rows) :])]
        )
    if bank.labels and not bank.has_tags:
        bank.look_up(rows)
        doubts = 1 - np.exp([bank.prior(bank.match(row)).max() for row in rows])
    return most_useful(vectors[: len(bank.rows)], vectors[len(bank.rows) :], doubts, count)


def rows_for_a_model(unlabelled: Unlabelled, seed: int) -> tuple[Row, ...]:
    return tuple(Random(seed).sample([row for _, row in unlabelled], min(len(unlabelled), MOST_FOR_A_MODEL)))


def model_labels(
    task: Task, setup: Setup, engine: Engine, labeller: ModelInfo | None, emit: Emit
) -> ModelLabels:
    """The labeller gets the starting prompt and train rows as examples, and is checked on the dev rows."""
    if not (labeller and task.unlabelled):
        return ModelLabels([])
    emit(Activity(f"Labelling {len(task.unlabelled):,} rows with {labeller.name}"))
    addressed, program = (
        Addressed(engine, labeller.name),
        Static.of(setup.baseline.prompt, setup.baseline.decoding),
    )
    examples = setup.sizer.fitting(program, stratified(task.train, Random(0)), MOST_EXAMPLES)
    while (
        examples
        and addressed.count(program.edit(examples=examples).request(task.dev[0])) > labeller.context / 2
    ):
        examples = examples[:-1]
    program = program.edit(examples=examples)
    predictions = zip(task.unlabelled, program.run(task.unlabelled, addressed), strict=True)
    rows = [
        replace(row, answers=(each.answer,), is_model_labelled=True, is_call=_is_call(each.answer, program))
        for row, each in predictions
        if each.answer and each.status == "ok"
    ]
    evaluator = Evaluator(addressed, setup.metric)
    evaluator.run([program], task.dev[: MOST_FOR_A_MODEL // 3])
    agreement = fmean(cell.score for cell in evaluator.cells[program].values())
    emit(
        Note(f"{labeller.name} labelled {len(rows):,} rows. On your own dev rows it scores {agreement:.2f}.")
    )
    return ModelLabels(rows, agreement)


def _is_call(answer: str, program: Static) -> bool:
    return program.decoding.reads_calls and bool(calls_in(answer))
