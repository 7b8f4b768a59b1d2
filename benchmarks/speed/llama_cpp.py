"""Times the embedded engine beside llama.cpp's server, in turns, since a shared machine's speed drifts.

    python -m benchmarks.speed.llama_cpp --gguf FILE [--llama-server PROGRAM] [--model M] [--int8]

The file holds the same model as --model. The server gets its own defaults, and is asked as a search asks it.
"""

import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from operator import truediv
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, cast

from benchmarks.common.processes import listening
from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import by_row
from benchmarks.speed.workloads import (
    CANDIDATES,
    GREETING,
    LABELS,
    LONG,
    TASK_OPTIONS,
    add_task_options,
    seconds,
    task_from,
    workloads,
)
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import prepare
from see_local.engines.protocol import Engine
from see_local.program import Message, Request

if TYPE_CHECKING:
    from see_local.engines.torch.engine import TorchEngine


def served(program: str, gguf: str) -> AbstractContextManager[Engine]:
    def connect(url: str) -> Engine:
        return prepare(ModelSettings(base_url=url), ignore).load()

    command = [program, "--model", gguf, "--offline"]
    failure = f"The server stopped. To see why, run: {' '.join(command)}"
    return listening(command, connect, failure, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def uncached(request: Request, repeat: int) -> Request:
    """The same request with another opening, which no cache has."""
    (role, content), *rest = request.messages
    return replace(request, messages=(Message(role, f"{repeat}. {content}"), *rest))


def table(records: Sequence[Values]) -> str:
    columns = {"Build of llama.cpp": "{build}", "Workload": "{workload}", "Its seconds": "{llama_cpp:.1f}"}
    return by_row(columns | {"Embedded engine": "{embedded:.1f}", "Ratio": "{ratio:.2f}"}, records)


def main() -> None:
    parser = parser_for(__doc__)
    add_task_options(parser)
    parser.add_argument("--gguf", required=True)
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--build", default="conda-forge", help="a name for it, in the records")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--int8", action="store_true", help="for the embedded engine")
    arguments = parser.parse_args()
    quantization = "int8" if arguments.int8 else None
    settings = ModelSettings(model=arguments.model, engine="torch", quantization=quantization)
    work, embedded = workloads(task_from(arguments)), cast("TorchEngine", prepare(settings, ignore).load())
    results, records = Results("speed.llama_cpp", arguments, *TASK_OPTIONS, "build"), []
    with closing(embedded), served(arguments.llama_server, arguments.gguf) as server:
        embedded.generate([GREETING])
        for name in (LABELS, CANDIDATES, LONG):
            batches = (
                [uncached(each, repeat) for each in work[name].requests]
                for repeat in range(arguments.repeats)
            )
            ours, theirs = zip(
                *((seconds(embedded, batch, embedded.forget), seconds(server, batch)) for batch in batches),
                strict=True,
            )
            figures = {"embedded": median(ours), "llama_cpp": median(theirs)}
            figures["ratio"] = median(map(truediv, ours, theirs))
            records.append(results.add(figures, gguf=Path(arguments.gguf).name, workload=name))
    print(table(records))


if __name__ == "__main__":
    main()
