"""The exported program's command line."""

import argparse
import json
import os
import queue
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from see_local.runs.client.server import ProgramError
from see_local.runs.client.static import CONCURRENCY, Static


def main(kind: type[Static]) -> None:
    parser = argparse.ArgumentParser(
        description="Reads one JSON object a line, and prints it with a prediction."
    )
    parser.add_argument("--base-url", default="http://127.0.0.1:8000", help="the address of vLLM's server")
    parser.add_argument("--model", help="its name on the server (default: the only one)")
    parser.add_argument(
        "--api-key", help="the server's key (default: $SEE_LOCAL_API_KEY, which `ps` can't show)"
    )
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each request (default: 120)")
    parser.add_argument("--retries", type=int, default=4, help="for each request (default: 4)")
    parser.add_argument(
        "--step", action="append", default=[], metavar="STEP=FILE.py:NAME", help="a pipeline's function"
    )
    given = parser.parse_args()
    key = given.api_key or os.environ.get("SEE_LOCAL_API_KEY")
    functions = dict(each.partition("=")[::2] for each in given.step)
    try:
        program = kind(
            given.base_url, given.model, key, given.timeout, max(0, given.retries), functions=functions
        )
    except ProgramError as error:
        sys.exit(f"Error: {error}")
    pool = ThreadPoolExecutor(CONCURRENCY)
    pending: queue.Queue[tuple[int, Future[dict[str, Any]]] | None] = queue.Queue(2 * CONCURRENCY)

    def read() -> None:
        """In a thread of its own, so that each row is answered without waiting for the next."""
        with open(0, "rb", closefd=False) as lines:
            for number, line in enumerate(lines, start=1):
                if line.strip():
                    pending.put(
                        (number, pool.submit(lambda text: program.predict_one(json.loads(text)), line))
                    )
        pending.put(None)

    threading.Thread(target=read, daemon=True).start()
    while waiting := pending.get():
        try:
            print(json.dumps(waiting[1].result()), flush=True)
        except (ProgramError, ValueError) as error:
            cause = error if isinstance(error, ProgramError) else f"It is not JSON in UTF-8 ({error})."
            print(f"Error at line {waiting[0]}: {cause}", file=sys.stderr, flush=True)
            os._exit(1)  # Without waiting for the requests in flight, or for more input.
