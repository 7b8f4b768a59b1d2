"""One process of `engines.py`: loads a model one way, times the workloads on it, and writes what it saw."""

import argparse
import json
import os
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from benchmarks.speed.workloads import (
    GREEDY,
    GREETING,
    LABELS,
    Workload,
    add_task_options,
    task_from,
    workloads,
)
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import prepare_local

if TYPE_CHECKING:
    from benchmarks.speed.systems import System
    from see_local.engines.vllm import VllmEngine

PLAIN, UNCACHED, CACHED, OUR_VLLM, EMBEDDED = (
    "transformers' `generate`, in batches of 16",
    "vLLM, cache off",
    "vLLM, cache on",
    "Our vLLM engine",
    "Embedded engine, alone",
)
# On a CPU, so that both meet the same noise from other programs.
BESIDE = "Embedded engine, alternating with the two above"
PROCESSES = {
    "torch": [EMBEDDED],
    "vllm": [OUR_VLLM, CACHED, BESIDE],
    "uncached": [UNCACHED],
    "plain": [PLAIN],
}


def load(process: str, model: str) -> tuple[list["System"], dict[str, str]]:
    """The process's systems, and what they run on. Plain libraries keep their own defaults."""
    if process in {"plain", "uncached"}:
        os.environ["THP_MEM_ALLOC_ENABLE"] = "0"
    engine = "vllm" if process in {"vllm", "uncached"} else "torch"
    launch = prepare_local(
        ModelSettings.model_validate({"model": model, "engine": engine, "max_model_len": 2048}), ignore
    )
    from benchmarks.speed import systems  # torch must not be imported before the hardware is detected.

    about = {
        "dtype": str(launch.settings.dtype),
        "torch": version("torch"),
        "transformers": version("transformers"),
    }
    if process == "plain":
        return [systems.plain_transformers(launch)], about
    if process == "uncached":
        return [systems.vllm_without_cache(launch)], about
    loaded = launch.load_here()
    if process == "torch":
        return [systems.ours(loaded)], about
    import vllm

    both = [systems.ours(loaded), systems.bare_vllm(cast("VllmEngine", loaded).llm, loaded.chat)]
    if launch.device == "cpu":
        embedded = replace(launch, settings=launch.settings.edit(engine="torch"))
        both.append(systems.ours(embedded.load_here()))
    return both, about | {"vllm": vllm.__version__}


def timed(system: "System", workload: Workload) -> tuple[float, list[str] | list[float]]:
    system.forget()
    if workload.warm:
        system.generate(workload.warm)
    began = time.perf_counter()
    answers = (system.score if workload.scores else system.generate)(workload.requests)
    return time.perf_counter() - began, answers


def measure(systems: dict[str, "System"], work: dict[str, Workload], repeats: int, sample: int) -> Any:
    """Systems take turns. Work that shares nothing takes time in proportion, so it is timed on a sample."""
    record: dict[str, dict[str, Any]] = {name: {} for name in systems}
    for repeat in range(repeats):
        for title, whole in work.items():
            for name in sorted(systems, reverse=bool(repeat % 2)):
                shares = name not in {PLAIN, UNCACHED} and not (name == CACHED and whole.scores)
                if not shares and (title == GREEDY or (repeat and sample < len(whole.requests))):
                    continue
                workload = whole if shares else whole.sampled(sample)
                seconds, answers = timed(systems[name], workload)
                cell = record[name].setdefault(title, {"seconds": [], "answers": answers})
                cell["seconds"].append(seconds * len(whole.requests) / len(answers))
    return record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("process", choices=[*PROCESSES, "plain-labels"])
    parser.add_argument("record", type=Path)
    parser.add_argument("--repeats", type=int, required=True)
    parser.add_argument("--sample", type=int, required=True)
    add_task_options(parser)
    arguments = parser.parse_args()
    work, process = workloads(task_from(arguments)), arguments.process.removesuffix("-labels")
    loaded, about = load(process, arguments.model)
    systems = dict(zip(PROCESSES[process], loaded, strict=False))
    if arguments.process == "plain-labels":  # All that a user's own script would do.
        record = measure(systems, {LABELS: work[LABELS]}, 1, len(work[LABELS].requests))
    else:
        for system in loaded:
            system.generate([GREETING])
            system.score([replace(GREETING, continuation="Hello to you.")])
        record = measure(systems, work, arguments.repeats, arguments.sample)
    import torch

    gpu_bytes = torch.cuda.max_memory_reserved() if torch.cuda.is_available() else None
    arguments.record.write_text(json.dumps({"systems": record, "about": about, "gpu_bytes": gpu_bytes}))


if __name__ == "__main__":
    main()
