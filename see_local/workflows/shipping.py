"""Ships a run's program: as a folder that needs no see-local, or loaded into a service."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from see_local.core.errors import InputError
from see_local.core.events import Emit, Note
from see_local.core.settings import ModelSettings
from see_local.data.new_rows import given_rows
from see_local.data.writers import added_columns
from see_local.engines.protocol import Engine
from see_local.programs import Adaptive, Program
from see_local.runs.folder import RunFolder
from see_local.runs.python_export import write_program
from see_local.workflows.banks import embedder_files
from see_local.workflows.labelling import Labeller
from see_local.workflows.predict import BATCH


def carried_rows(program: Program, holder: str) -> Note | None:
    examples = [row for prompt in program.prompts.values() for row in prompt.examples]
    rows = program.bank.rows if isinstance(program, Adaptive) else examples
    text = f"{holder} carries {len(rows):,} of your labelled rows. Guard it as you guard them."
    return Note(text, warning=True) if rows else None


def export_python(
    program: Program, folder: RunFolder, output: Path, model: ModelSettings, emit: Emit
) -> Path:
    """Returns the path of its `program.py`."""
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} is not an empty folder. Delete it, or choose another --output.")
    facts = folder.manifest().bank
    embedder = embedder_files(facts, model, emit) if facts and isinstance(program, Adaptive) else None
    written = write_program(program, folder, embedder, output)
    if note := carried_rows(program, str(output)):
        emit(note)
    if any(step.instruction is None for step in folder.manifest().steps):
        emit(
            Note(
                f"The steps' functions are in {output / 'functions'}. Add any file that they import or read."
            )
        )
    return written


class Service:
    """Keeps a program's models loaded. Calls from several threads take turns."""

    def __init__(self, labeller: Labeller, with_confidence: bool, emit: Emit) -> None:
        self._labeller, self._with_confidence = labeller, with_confidence
        self._lock, self._stack = threading.Lock(), ExitStack()
        if note := carried_rows(labeller.program, "This program"):
            emit(note)
        self._engine: Engine | None = self._stack.enter_context(labeller.started(in_service=True))

    def predict(self, rows: Iterable[Mapping[str, Any] | str]) -> list[dict[str, Any]]:
        own = self._labeller.manifest.columns
        columns = [column for column in own.inputs if column != own.history]
        if isinstance(rows, str | Mapping) or hasattr(rows, "columns"):  # A data frame gives its headings.
            raise InputError(f"Pass a list of rows, such as [{dict.fromkeys(columns, '…')}].")
        opening: dict[str, Any] = {own.history: []} if own.history else {}
        values: list[Any] = [
            opening | {columns[0]: row} if isinstance(row, str) and len(columns) == 1 else row for row in rows
        ]
        batch, labelled = given_rows(values, own), []
        with self._lock:
            if not self._engine:
                raise InputError("This program has been closed. Load it again.")
            for start in range(0, len(batch), BATCH):
                labelled += self._labeller.label(batch[start : start + BATCH], self._engine)
        added = added_columns((name for record, _ in batch for name in record.cells), self._with_confidence)
        return [
            dict(row) | dict(zip(added, each[1:], strict=False))
            for row, each in zip(values, labelled, strict=True)
        ]

    def close(self) -> None:
        with self._lock:
            self._engine = None
            self._stack.close()
