"""A run, an export or an instruction, with the rows and the model that it is to be scored on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from see_local.core.errors import InputError
from see_local.core.events import Emit, Note
from see_local.core.prompt import Prompt
from see_local.core.settings import DataSettings, MetricOptions, ModelSettings
from see_local.core.task import Row, Source, Task
from see_local.data.columns import Columns
from see_local.data.new_rows import rows_to_score
from see_local.data.records import UNSPLIT
from see_local.programs import Adaptive, Decoding, Program, starting_program
from see_local.runs.exported import open_run
from see_local.runs.folder import RunFolder
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.inferring import infer_metric
from see_local.scoring.metrics.own_function import with_function
from see_local.scoring.requirements import refuse_unscorable
from see_local.workflows.reuse import connect_bank, model_of, program_of
from see_local.workflows.tasks import dataset_of, task_of, with_steps

FOR_ANY_ROWS = {"metric", "functions", "must_pass", *MetricOptions.model_fields}  # Flags that need no TASK.


@dataclass(frozen=True)
class Entrant:
    folder: RunFolder | None
    program: Program
    task: Task  # Its test rows are the ones to score.
    columns: Columns
    data: DataSettings
    model: ModelSettings
    is_split: bool = True  # Whether they are a test split, and not just a file's rows.

    @classmethod
    def of_instruction(
        cls, source: Source | None, data: DataSettings, model: ModelSettings, emit: Emit
    ) -> Self:
        dataset = dataset_of(source, data, emit)
        task = task_of(dataset, emit)
        if not (task.test and task.train):
            raise InputError(
                f"{task.name} has too few rows to split. Add some, or give train and test files."
            )
        if UNSPLIT in dataset.parts:
            emit(
                Note(
                    f"Only the {len(task.test):,} test rows of the {len(task.rows):,} are scored, "
                    "as `optimize` would score them. An export is scored on every row."
                )
            )
        program = starting_program(task, Prompt.written(task.instruction), Decoding())
        return cls(None, program, task, dataset.columns, dataset.settings, model)

    @classmethod
    def of_run(
        cls,
        path: Path,
        source: Source | None,
        data: DataSettings,
        model: ModelSettings,
        which: str,
        emit: Emit,
        flag: str = "--prompt",
    ) -> Self:
        """With the run's own test rows and metric, unless others are given. `flag` is what sets `which`."""
        folder = open_run(path)
        program, manifest, task = program_of(folder, which, emit, flag), folder.manifest(), folder.task()
        if isinstance(program, Adaptive):
            connect_bank(folder, model, emit)
        columns, is_split, metric = manifest.columns, True, data.metric or task.metric
        if source is not None:
            flags = data.edit(instruction="", steps=())
            dataset = dataset_of(source, flags, emit, columns if columns.inputs else None, task.metric)
            columns = columns if columns.inputs else dataset.columns
            rows, data, is_split = (
                tuple(rows_to_score(dataset, columns.inputs)),
                dataset.settings,
                UNSPLIT not in dataset.parts,
            )
            metric = data.metric or task.metric or infer_metric(rows, dataset.kind)[0]
            # A prompt file has no decoding of its own, so these rows' answers must show what suits it.
            train = task.train or (() if manifest.grading else tuple(dataset.rows))
            task = replace(task, name=dataset.name, train=train, test=rows)
        elif data.model_fields_set - FOR_ANY_ROWS:
            raise InputError(
                "Columns, encoding and sheet describe a data file. Name a TASK to use them with."
            )
        # Another model's replies go to the run's own judge.
        judge = (
            (task.options.judge or manifest.model.model) if metric and metric_for(metric).uses_judge else None
        )
        options = task.options.edit(
            judge=judge, function_file=None if data.metric else task.options.function_file
        )
        task = replace(task, metric=metric, options=options.under(data))
        return cls(folder, program, task, columns, data, model_of(manifest, model), is_split)

    def is_seen(self, row: Row) -> bool:
        return bool(self.folder and self.folder.is_seen(row))

    def on(self, rows: list[Row]) -> Self:
        """Ready to be scored on these rows, with the user's code loaded."""
        task = replace(self.task, test=tuple(rows))
        refuse_unscorable(task)
        return replace(self, task=with_steps(with_function(task), self.data.functions))
