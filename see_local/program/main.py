"""The command lines of an exported program."""

import argparse
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from .client import CONCURRENCY, Client, watching_refusals
from .errors import InputError, SeeLocalError
from .reading.decoding import Prediction
from .rows.columns import added_columns
from .rows.json_values import from_line
from .rows.records import Record, spell


def main(folder: Path) -> None:
    """For `--format python`."""
    parser = argparse.ArgumentParser(description="Reads one JSON object a line, and adds its prediction.")
    option = parser.add_argument
    option("--base-url", default="http://127.0.0.1:8000", help="the server's address")
    option("--model", help="its name on the server (default: the only one)")
    option("--api-key", help="the server's key (default: $SEE_LOCAL_API_KEY, which `ps` can't show)")
    option("--timeout", type=float, default=120, help="seconds for each request (default: 120)")
    option("--retries", type=int, default=4, help="for each request (default: 4)")
    option("--step", action="append", default=[], metavar="STEP=FILE.py:NAME", help="a pipeline's function")
    flags = vars(parser.parse_args())
    functions = dict(each.partition("=")[::2] for each in flags.pop("step"))
    with _exiting():
        _label_lines(Client(folder, functions=functions, **flags))


def ask_once(ask: Callable[..., str | None]) -> None:
    """For `--format vllm`, whose arguments are a row and perhaps an address."""
    with _exiting():
        if len(sys.argv) not in {2, 3}:
            raise InputError("Give one row as a JSON object, and then the server's address.")
        print(ask(from_line(os.fsencode(sys.argv[1]), "The row"), *sys.argv[2:]))


def _label_lines(client: Client) -> None:
    pool, records = ThreadPoolExecutor(CONCURRENCY), deque[Record]()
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

    def predictions() -> Iterator[Prediction]:
        for waiting in iter(pending.get, None):
            record, prediction = waiting.result()
            records.append(record)
            yield prediction

    threading.Thread(target=read, daemon=True).start()
    for prediction in watching_refusals(predictions()):
        cells = records.popleft().cells
        line = spell(cells | dict(zip(added_columns(cells), prediction, strict=False)))
        sys.stdout.buffer.write(f"{line}\n".encode())
        sys.stdout.flush()


@contextmanager
def _exiting() -> Iterator[None]:
    """It waits neither for the requests in flight nor for more input."""
    try:
        yield
    except SeeLocalError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    except ModuleNotFoundError as error:
        print(f"Error: {error}. Install what requirements.txt lists.", file=sys.stderr, flush=True)
        os._exit(1)
    except (BrokenPipeError, KeyboardInterrupt):
        os._exit(1)
