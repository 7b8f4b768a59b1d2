"""Runs an exported program against a server, as a module or from a command line."""

import argparse
import itertools
import json
import logging
import math
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from .errors import InputError, SeeLocalError
from .export import PROGRAM, Export, reading
from .functions import StepFunction, call_function, step_function
from .kinds.base import Program
from .reading.decoding import NO_INPUT, Prediction
from .rows.columns import added_columns
from .rows.records import Record, from_line, from_values, spell
from .server.connection import Connection, Refusal
from .server.http import KEY
from .server.server import Server, check_share, settle

CONCURRENCY = 32
BATCH = 256  # Rows, among which only a few may be refused.
T = TypeVar("T")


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
        self._names = [model] if model else [*filter(None, [export.model, export.hub_id])]
        self._lock = threading.Lock()  # Only requests to the server run side by side.

    def predict(self, rows: Iterable[Mapping[str, Any] | str]) -> list[dict[str, Any]]:
        """Each row with its `prediction` and `prediction_status`."""
        records = list(from_values(values := self.export.columns.as_dicts(rows), "input"))
        added = added_columns(name for record in records for name in record.cells)
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            pairs = watching_refusals(zip(values, pool.map(self.prediction, records), strict=True))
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
            reply = self._server.outcome(request)
            if isinstance(reply, Refusal):
                reply = settle({0: reply}, [request], self._server.outcome)[0]
            elif isinstance(reply, Exception):
                raise reply

    @cached_property
    def _server(self) -> Server:
        """A program whose classifier answers every row needs none."""
        return Server(self._connection, self._names)

    @cached_property
    def _program(self) -> Program:
        program = self.export.program
        decoding = program.decoding.within(self._server.capabilities.lacks if program.needs_model else ())
        if decoding.is_only_checked:
            logging.warning("The server can't constrain a reply, so more answers may be invalid.")
        return replace(program, decoding=decoding)


def watching_refusals(labelled: Iterator[tuple[T, Prediction]]) -> Iterator[tuple[T, Prediction]]:
    """Raises after a batch of which the server has refused too many rows."""
    rows = BATCH
    while rows == BATCH:
        rows, causes = 0, []
        for row, prediction in itertools.islice(labelled, BATCH):
            yield row, prediction
            rows += 1
            causes += [prediction.reply.text] * (prediction.status == "refused")
        check_share(len(causes), rows, "".join(causes[:1]))


def main(folder: Path) -> None:
    """For `--format python`."""
    parser = argparse.ArgumentParser(description="Reads one JSON object a line, and adds its prediction.")
    option = parser.add_argument
    option("--base-url", default="http://127.0.0.1:8000", help="the server's address")
    option("--model", help="its name on the server (default: the one that it was scored on)")
    option("--api-key", help="the server's key (default: $SEE_LOCAL_API_KEY, which `ps` can't show)")
    option("--timeout", type=float, default=120, help="seconds for each request (default: 120)")
    option("--retries", type=int, default=4, help="for each request (default: 4)")
    option("--step", action="append", default=[], metavar="STEP=FILE.py:NAME", help="a pipeline's function")
    flags = vars(parser.parse_args())
    functions = dict(each.partition("=")[::2] for each in flags.pop("step"))
    with _exiting():
        _label_lines(Client(folder, functions=functions, **flags))


def ask_once(ask: Callable[..., str | None]) -> None:
    """For `--format vllm`, whose arguments are a row and perhaps an address and a model."""
    with _exiting():
        if len(sys.argv) not in {2, 3, 4}:
            raise InputError("Give one row as a JSON object, and then the server's address and its model.")
        print(ask(from_line(os.fsencode(sys.argv[1]), "The row"), *sys.argv[2:]))


def _label_lines(client: Client) -> None:
    pool = ThreadPoolExecutor(CONCURRENCY)
    pending: queue.Queue[Future[tuple[Record, Prediction]] | None] = queue.Queue(2 * CONCURRENCY)

    def labelled(line: bytes, number: int) -> tuple[Record, Prediction]:
        return (record := from_line(line, f"Input line {number}")), client.prediction(record)

    def read() -> None:
        """In a thread of its own, so that each row is answered without waiting for the next."""
        with open(0, "rb", closefd=False) as lines:
            for number, line in enumerate(lines, start=1):
                if line.strip():
                    pending.put(pool.submit(labelled, line, number))
        pending.put(None)

    threading.Thread(target=read, daemon=True).start()
    for record, prediction in watching_refusals(waiting.result() for waiting in iter(pending.get, None)):
        line = spell(record.cells | dict(zip(added_columns(record.cells), prediction, strict=False)))
        sys.stdout.buffer.write(f"{line}\n".encode())
        sys.stdout.flush()


@contextmanager
def _exiting() -> Iterator[None]:
    """It waits neither for the requests in flight nor for more input."""
    try:
        yield
    except (SeeLocalError, ModuleNotFoundError) as error:
        remedy = "" if isinstance(error, SeeLocalError) else ". Install what requirements.txt lists."
        print(f"Error: {error}{remedy}", file=sys.stderr, flush=True)
        os._exit(1)
    except (BrokenPipeError, KeyboardInterrupt):
        os._exit(1)
