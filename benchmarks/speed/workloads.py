"""What the speed benchmarks ask of a model, made from a task's rows."""

import argparse
import random
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Self

from benchmarks.quality.suite import named
from see_local.core.files import read_instruction
from see_local.core.settings import MetricOptions, ModelSettings, SearchSettings
from see_local.core.task import Task
from see_local.engines.protocol import Engine
from see_local.program import Columns, Decoding, Message, Prompt, Request, Static
from see_local.runs.folder import RunFolder
from see_local.runs.manifest import Manifest

EXAMPLES, ROWS, NEW_TOKENS = 20, 150, 8
FEW_ROWS = 24
TASK_OPTIONS = ("model", "task", "instruction_file")
GREETING = Request((Message("user", "Hello."),), max_tokens=2)  # A first call is slow.
LABELS, CANDIDATES, LONG, GREEDY, SCORING = (
    "Short labels",
    "Many candidates",
    "Long replies",
    "Greedy",
    "Log-probability",
)


@dataclass(frozen=True)
class Workload:
    requests: list[Request]
    warm: tuple[Request, ...] = ()  # Run before the clock starts, to put a prefix in the cache.

    @property
    def scores(self) -> bool:
        return bool(self.requests[0].continuation)

    def sampled(self, size: int) -> Self:
        return replace(self, requests=self.requests[:size], warm=())


def seconds(
    engine: Engine, requests: Sequence[Request], forget: Callable[[], object] = lambda: None
) -> float:
    forget()
    began = time.perf_counter()
    engine.generate(requests)
    return time.perf_counter() - began


def add_task_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--task", default="demo", help="one with short labels")
    parser.add_argument("--instruction-file", type=Path)


def task_from(arguments: argparse.Namespace) -> Task:
    task = named(arguments.task, arguments.instruction_file and read_instruction(arguments.instruction_file))
    return replace(task, test=task.test[:ROWS])


def prompt_with(task: Task, examples: int, seed: int = 0) -> Prompt:
    rows = random.Random(seed).sample(task.train, min(examples, len(task.train)))
    return replace(Prompt.written(task.instruction), examples=tuple(rows))


def grid(task: Task, candidates: int, examples: int, rows: int) -> Workload:
    prompts = [prompt_with(task, examples, seed) for seed in range(candidates)]
    return Workload(
        [Request(p.messages(row), max_tokens=NEW_TOKENS) for p in prompts for row in task.test[:rows]]
    )


def workloads(task: Task) -> dict[str, Workload]:
    labels = grid(task, 1, EXAMPLES, ROWS)
    few, warm = labels.requests[:FEW_ROWS], (labels.requests[-1],)
    letters = [
        Request((Message("user", f"Write a long, kind reply to this message.\n\n{row.text}"),), max_tokens=64)
        for row in task.test[:8]
    ]
    scored = [replace(request, continuation=row.answer) for request, row in zip(few, task.test, strict=False)]
    return {
        LABELS: labels,
        CANDIDATES: grid(task, candidates=8, examples=3, rows=3),
        LONG: Workload(letters),
        GREEDY: Workload(few, warm),
        SCORING: Workload(scored, warm),
    }


def stored_run(task: Task, model: str, path: Path) -> Path:
    """A run for `see-local eval`, whose only prompt is the Short labels one."""
    folder = RunFolder(path)
    shutil.rmtree(folder.path, ignore_errors=True)
    manifest = Manifest(
        version=version("see-local"),
        task=task.name,
        metric=task.metric,
        options=MetricOptions(constraint="none"),
        instruction=task.instruction,
        columns=Columns(inputs=task.columns, answer="answer"),
        earlier_prompts=[],
        model=ModelSettings(model=model, engine="torch"),
        search=SearchSettings(max_output_tokens=NEW_TOKENS),
        data_files={},
        pins={},
        findings=(),
        baseline=Static.of(prompt_with(task, EXAMPLES), Decoding()).to_json(),
    )
    with folder.begun(manifest, task):
        pass
    return path
