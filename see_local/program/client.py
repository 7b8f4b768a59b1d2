"""Runs an exported program against a server. Rows go at their own pace, and come back in order."""

import itertools
import json
import logging
import math
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from .errors import InputError
from .export import PROGRAM, Export, reading
from .functions import StepFunction, call_function, step_function
from .kinds.base import Program
from .reading.decoding import NO_INPUT, Prediction
from .requests import Reply, Request
from .rows.columns import added_columns
from .rows.json_values import from_values
from .rows.records import Record
from .server.connection import Connection, Refusal
from .server.http import KEY
from .server.refusals import check_share, settle
from .server.server import Server

CONCURRENCY = 32
BATCH = 256  # Rows, among which only a few may be refused.


class Client:
    def __init__(
        self,
        source: Path | Mapping[str, Any],
        base_url: str = "http://127.0.0.1:8000",
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = 120,
        retries: int = 4,
        functions: Mapping[str, str | StepFunction] | None = None,
    ) -> None:
        """`source` is an export's folder or its JSON. `functions` replace a pipeline's, by step."""
        if not 0 < timeout < math.inf:
            raise InputError("The timeout must be a number of seconds above 0.")
        folder = source if isinstance(source, Path) else Path()
        with reading(folder):
            stored = json.loads((source / PROGRAM).read_bytes()) if isinstance(source, Path) else source
            self.export = export = Export.from_json(stored, folder)
        given = {step: str(folder / name) for step, name in export.functions.items()} | dict(functions or {})
        steps = [step for step in export.program.steps if step not in export.program.prompts]
        self._functions = {step: step_function(step, given.get(step))[0] for step in steps}
        self._connection = Connection(base_url, KEY, timeout, api_key, retries, "--timeout")
        self._model = model
        self._lock = threading.Lock()  # Only requests to the server run side by side.

    def predict(self, rows: Iterable[Mapping[str, Any] | str]) -> list[dict[str, Any]]:
        """Each row with its `prediction` and `prediction_status`."""
        records = list(from_values(values := self.export.columns.as_dicts(rows), "input"))
        added = added_columns(name for record in records for name in record.cells)
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            predictions = list(watching_refusals(pool.map(self.prediction, records)))
        pairs = zip(values, predictions, strict=True)
        return [dict(row) | dict(zip(added, prediction, strict=False)) for row, prediction in pairs]

    def answer(self, row: Mapping[str, Any] | Record) -> str | None:
        """One row's answer, if it has a valid one."""
        prediction = self.prediction(row if isinstance(row, Record) else next(from_values([row], "input")))
        return prediction.answer if prediction.status == "ok" else None

    def prediction(self, record: Record) -> Prediction:
        if not (row := self.export.columns.read(record)).has_input:
            return NO_INPUT
        with self._lock:
            exchange = self._program.exchange(row)
        reply: Any = None  # Sending that starts an exchange.
        while True:
            with self._lock:
                try:
                    request = exchange.send(reply)
                except StopIteration as finished:
                    return cast(Prediction, finished.value)
                if request.purpose == "function":
                    reply = call_function(request, self._functions)
                    continue
                self._server.prepare(request)
            reply = self._reply(request)

    @cached_property
    def _server(self) -> Server:
        """A program whose classifier answers every row needs none."""
        return Server(self._connection, self._model)

    @cached_property
    def _program(self) -> Program:
        program = self.export.program
        decoding = program.decoding.within(self._server.capabilities.lacks if program.needs_model else ())
        if decoding.is_only_checked:
            logging.warning("The server can't constrain a reply, so more answers may be invalid.")
        return replace(program, decoding=decoding)

    def _reply(self, request: Request) -> Reply:
        outcome = self._server.outcome(request)
        if isinstance(outcome, Refusal):
            return settle({0: outcome}, [request], self._server.outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def watching_refusals(predictions: Iterator[Prediction]) -> Iterator[Prediction]:
    """Raises after a batch of which the server has refused too many rows."""
    rows = BATCH
    while rows == BATCH:
        rows, causes = 0, []
        for prediction in itertools.islice(predictions, BATCH):
            yield prediction
            rows += 1
            causes += [prediction.reply.text] * (prediction.status == "refused")
        check_share(len(causes), rows, "".join(causes[:1]))
