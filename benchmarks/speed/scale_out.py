"""What a server costs beside the same engine in process, and how replicas scale.

python -m benchmarks.speed.scale_out server [--model M] [--task TASK]   # With a Python that has vLLM.
python -m benchmarks.speed.scale_out replicas                           # A simulation: no model runs.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from operator import truediv
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, cast

from benchmarks.common.results import Results, parser_for, spread
from benchmarks.common.tables import by_column, by_row, ranged
from benchmarks.common.vllm_server import serving
from benchmarks.speed.workloads import (
    EXAMPLES,
    GREETING,
    TASK_OPTIONS,
    add_task_options,
    grid,
    seconds,
    task_from,
)
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import counter_for, prepare, prepare_local
from see_local.engines.protocol import Engine
from see_local.engines.replicas import ReplicatedEngine, joined
from see_local.engines.text.counting import LocalCounter
from see_local.program import Reply, Request

if TYPE_CHECKING:
    from see_local.engines.vllm import VllmEngine

REPEATS = 5
CHARACTERS_PER_SECOND = 4000
SERVER = {
    "Through the server, s": ranged("through", "median", ".1f", ".1f"),
    "In process, s": ranged("here", "median", ".1f", ".1f"),
    "Median ratio over pairs": "{ratio:.2f}",
}
server_table = partial(by_row, SERVER)
replicas_table = partial(by_column, {"Replicas": "{replicas}", "Requests a second": "{rate:.0f}"})


def server(arguments: argparse.Namespace, results: Results) -> None:
    """In turns, since a shared machine's speed drifts. On a GPU, each gets under half of the memory."""
    requests = grid(task_from(arguments), candidates=2, examples=EXAMPLES, rows=32).requests
    settings = ModelSettings(model=arguments.model, engine="vllm", gpu_memory_utilization=0.45)
    launch = prepare_local(settings, ignore)
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(launch, sys.executable, Path(folder, "log")) as served,
        closing(cast("VllmEngine", launch.load_here())) as engine,
    ):
        remote = prepare(ModelSettings(base_url=served.url), ignore).load()
        engine.generate([GREETING])
        through, here = [], []
        for _ in range(REPEATS):
            through.append(seconds(remote, requests, lambda: served.post("/reset_prefix_cache")))
            here.append(seconds(engine, requests, engine.forget))
    figures = {"through": spread(through), "here": spread(here), "ratio": median(map(truediv, through, here))}
    print(server_table([results.add(figures)]))


class Simulated:
    """Sleeps in proportion to the text that it has not seen before."""

    def __init__(self) -> None:
        self._seen: set[object] = set()

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        for request in requests:
            unseen = request.messages[-1:] if request.messages[:-1] in self._seen else request.messages
            self._seen.add(request.messages[:-1])
            time.sleep(sum(len(message.content) for message in unseen) / CHARACTERS_PER_SECOND)
        return [Reply()] * len(requests)


def replicas(arguments: argparse.Namespace, results: Results) -> None:
    requests = grid(task_from(arguments), candidates=16, examples=EXAMPLES, rows=100).requests
    counter = counter_for(ModelSettings(model=arguments.model), ignore)
    assert isinstance(counter, LocalCounter), "Pull the model first, for its tokenizer."
    records = []
    with joined():
        for count in (1, 2, 4, 8):
            load = cast(Callable[[], Engine], Simulated)
            with closing(ReplicatedEngine(counter, load, count, 0, ignore)) as engine:
                records.append(
                    results.add({"rate": len(requests) / seconds(engine, requests)}, replicas=count)
                )
    print(replicas_table(records))


def main() -> None:
    parts = {part.__name__: part for part in (server, replicas)}
    parser = parser_for(__doc__)
    parser.add_argument("part", choices=parts)
    add_task_options(parser)
    arguments = parser.parse_args()
    parts[arguments.part](arguments, Results("speed.scale_out", arguments, "part", *TASK_OPTIONS))


if __name__ == "__main__":
    main()
