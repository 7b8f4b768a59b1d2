"""Keeps an entry's models loaded, for a service."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from see_local.commands.export import warn_of_rows
from see_local.core.events import Emit
from see_local.core.settings import ModelSettings, PredictSettings
from see_local.engines.protocol import Engine
from see_local.job.labelling import BATCH, Labeller
from see_local.program import InputError
from see_local.program.rows.columns import added_columns
from see_local.program.rows.json_values import from_values


class Service:
    """Calls from several threads take turns."""

    def __init__(
        self, path: Path, which: str, model: ModelSettings, settings: PredictSettings, emit: Emit
    ) -> None:
        self._labeller, self._with_confidence = Labeller(path, which, model, settings, emit), settings.rates
        self._lock, self._stack = threading.Lock(), ExitStack()
        warn_of_rows(self._labeller.entry.program, "This program", emit)
        self._engine: Engine | None = self._stack.enter_context(self._labeller.started(in_service=True))

    def predict(self, rows: Iterable[Mapping[str, Any] | str]) -> list[dict[str, Any]]:
        values, labelled = (columns := self._labeller.columns).as_dicts(rows), []
        batch = [(each, columns.read(each)) for each in from_values(values, "input")]
        with self._lock:
            if not self._engine:
                raise InputError("This program has been closed. Load it again.")
            for start in range(0, len(batch), BATCH):
                labelled += self._labeller.label(batch[start : start + BATCH], self._engine)
        added = added_columns((name for record, _ in batch for name in record.cells), self._with_confidence)
        pairs = zip(values, labelled, strict=True)
        return [dict(row) | dict(zip(added, each[1:], strict=False)) for row, each in pairs]

    def close(self) -> None:
        with self._lock:
            self._engine = None
            self._stack.close()
