"""Times the embedded engine beside llama.cpp's server, in turns, since a shared machine's speed drifts.

    python -m benchmarks.speed.llama_cpp --gguf FILE [--llama-server PROGRAM] [--model M] [--task TASK]

The file holds the same model as --model. The server gets its own defaults, and is asked as a search asks it.
"""

import argparse
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from operator import truediv
from statistics import median

from benchmarks.common.tables import print_header, print_row
from benchmarks.speed.scale_out import seconds
from benchmarks.speed.workloads import (
    CANDIDATES,
    GREETING,
    LABELS,
    LONG,
    add_task_options,
    task_from,
    workloads,
)
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import prepare
from see_local.engines.protocol import Engine
from see_local.program import Message, Request, ServerError

REPEATS = 3


@contextmanager
def served(program: str, gguf: str) -> Iterator[Engine]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--model", gguf, "--host", "127.0.0.1", "--port", str(port), "--offline"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            engine = None
            while not engine:
                if server.poll() is not None:
                    sys.exit(f"The server stopped. To see why, run: {' '.join(command)}")
                time.sleep(1)
                with suppress(ServerError):
                    engine = prepare(ModelSettings(base_url=f"http://127.0.0.1:{port}"), ignore).load()
            yield engine
        finally:
            server.terminate()


def uncached(request: Request, repeat: int) -> Request:
    """The same request with another opening, which no cache has."""
    (role, content), *rest = request.messages
    return replace(request, messages=(Message(role, f"{repeat}. {content}"), *rest))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_task_options(parser)
    parser.add_argument("--gguf", required=True)
    parser.add_argument("--llama-server", default="llama-server")
    arguments = parser.parse_args()
    work, launch = (
        workloads(task_from(arguments)),
        prepare(ModelSettings(model=arguments.model, engine="torch"), ignore),
    )
    print_header("Workload", "Embedded engine, s", "llama.cpp, s", "Ratio")
    with closing(launch.load()) as embedded, served(arguments.llama_server, arguments.gguf) as server:
        embedded.generate([GREETING])
        for name in (LABELS, CANDIDATES, LONG):
            batches = ([uncached(each, repeat) for each in work[name].requests] for repeat in range(REPEATS))
            ours, theirs = zip(
                *((seconds(embedded, batch), seconds(server, batch)) for batch in batches), strict=True
            )
            print_row(
                name,
                f"{median(ours):.1f}",
                f"{median(theirs):.1f}",
                f"{median(map(truediv, ours, theirs)):.2f}",
            )


if __name__ == "__main__":
    main()
