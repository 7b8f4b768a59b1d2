"""Rows with no labels: which of them are most worth labelling, and a larger model's labels for the search."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from see_local.core.events import Activity, Emit, Note
from see_local.core.files import write_whole
from see_local.core.settings import DataSettings
from see_local.core.task import Task
from see_local.data.dataset import Dataset
from see_local.data.families import apart_from, with_families
from see_local.data.new_rows import NewRows
from see_local.data.splits import stratified
from see_local.data.writers import Labelled, Writer
from see_local.engines.middleware import Middleware
from see_local.engines.protocol import Engine
from see_local.fitting.audit import worth_labelling
from see_local.job.indexing import Indexer
from see_local.job.job import Job
from see_local.program import Record, Reply, Request, Row
from see_local.program.prompts.tools import calls_in
from see_local.program.requests import Call, Watch
from see_local.program.rows.records import cell_text, from_values
from see_local.runs.folder import MODEL_LABELLED, RunFolder
from see_local.scoring.evaluator import Evaluator
from see_local.search.state import Search

MOST_RANKED, SUGGESTED = 2000, 50
MOST_FOR_A_MODEL, MOST_EXAMPLES = 300, 24

Unlabelled = Sequence[tuple[Record, Row]]
ModelLabels = tuple[list[Row], float | None]  # The rows that a model labelled, and its score on the dev rows.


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
    if group := dataset.columns.group:
        read = [(record, replace(row, group=cell_text(record.cell(group)).strip())) for record, row in read]
    new = {
        row.input_key: (record, row)
        for record, row in read
        if row.has_input and row.input_key not in known and not (row.group and row.group in groups)
    }
    emit(Note(f"{len(new):,} of the {len(read):,} unlabelled rows are new.", warning=not new))
    return list(new.values())


def ranked_for_labelling(unlabelled: Unlabelled, job: Job) -> str:
    """As CSV: the rows with their own columns, and an empty one for the answer."""
    if not unlabelled:
        return ""
    sample = Random(0).sample(list(unlabelled), min(len(unlabelled), MOST_RANKED))
    records, rows = zip(*sample, strict=True)
    bank = (job.indexer or Indexer.chosen(rows, False, job.model, job.emit)).build(job.task, adaptive=False)
    job.emit(Activity("Choosing the rows to label next"))
    chosen = [records[place] for place in worth_labelling(bank, rows, SUGGESTED)]
    names = [*(name for record in chosen for name in record.cells), *filter(None, [job.columns.answer])]
    writer = Writer(".csv", list(dict.fromkeys(names)), adds_columns=False)
    return writer.text([Labelled(each, None, "") for each in chosen], is_first=True)[0]


def rows_for_a_model(unlabelled: Unlabelled, task: Task, seed: int) -> tuple[Row, ...]:
    rows = Random(seed).sample([row for _, row in unlabelled], min(len(unlabelled), MOST_FOR_A_MODEL))
    return tuple(with_families(apart_from(task.test, rows, task.train + task.dev)))


def model_labels(task: Task, search: Search, engine: Engine, folder: RunFolder) -> ModelLabels:
    """The first other model among the proposers gets the baseline, with train rows as examples."""
    labeller = next((each for each in search.proposers.models if each.name and each.kind == "chat"), None)
    if not (labeller and task.unlabelled):
        return [], None
    name, shown = labeller.name, stratified(task.train, Random(0))
    search.emit(Activity(f"Labelling {len(task.unlabelled):,} rows with {name}"))
    engine = ToModel(engine, name)
    examples = search.sizer.fitting(search.baseline, search.last, shown, MOST_EXAMPLES)
    for count in range(len(examples), -1, -1):
        program = search.baseline.edited(search.last, examples=examples[:count])
        if max(map(engine.count, program.requests(task.dev[0]))) <= labeller.context / 2:
            break
    rows = []
    for row, each in zip(task.unlabelled, program.run(task.unlabelled, engine), strict=True):
        if each.answer and each.status == "ok":
            is_call = program.decoding.reads_calls and bool(calls_in(each.answer))
            rows.append(replace(row, answers=(each.answer,), is_model_labelled=True, is_call=is_call))
    records = (Record(row.source, dict(row.inputs) | {"source": row.source}) for row in rows)
    if marked := [Labelled(next(records), row.answer, "model-labelled") for row in rows]:
        text, _ = Writer(".csv", [*task.columns, "source"]).text(marked, is_first=True)
        write_whole(folder.path / MODEL_LABELLED, text)
    evaluator = Evaluator(engine, search.grading.metric)
    evaluator.run([program], task.dev[: MOST_FOR_A_MODEL // 3])
    score = fmean(cell.score for cell in evaluator.cells[program].values())
    search.emit(Note(f"{name} labelled {len(rows):,} rows. On your own dev rows it scores {score:.2f}."))
    return rows, score


class ToModel(Middleware):
    """Sends a program's requests to an auxiliary model. A judge's still go to the judge."""

    def __init__(self, engine: Engine, model: str) -> None:
        super().__init__(engine)
        self.count = lambda request: engine.count(self._addressed(request))
        self._engine, self._model = engine, model

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        return list(getattr(self._engine, call)(list(map(self._addressed, requests)), watch))

    def _addressed(self, request: Request) -> Request:
        return request if request.purpose == "judge" else replace(request, model=self._model)
