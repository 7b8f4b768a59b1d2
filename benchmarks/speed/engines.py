"""Times both engines beside plain transformers and plain vLLM, on the same token ids.

    python -m benchmarks.speed.engines --out DIR [--vllm-python PYTHON] [--model M] [--task TASK]

Each way of running the model gets a process of its own. One that is already measured in DIR is not run again.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common.machine import describe_machine
from benchmarks.common.processes import run_measured
from benchmarks.common.tables import print_header, print_row
from benchmarks.speed.timing import BESIDE, CACHED, EMBEDDED, OUR_VLLM, PLAIN, PROCESSES
from benchmarks.speed.workloads import (
    EXAMPLES,
    GREEDY,
    LABELS,
    NEW_TOKENS,
    SCORING,
    add_task_options,
    prompt_with,
    task_from,
    workloads,
)
from see_local.core.settings import MetricOptions, ModelSettings, SearchSettings
from see_local.core.task import Task
from see_local.program import Columns
from see_local.runs.folder import CANDIDATES, RunFolder
from see_local.runs.manifest import Manifest

LOGPROB_TOLERANCE = {"float32": 1e-3}  # Relative. In 16 bits it is 0.05.


def measured(process: str, python: str, arguments: argparse.Namespace) -> dict[str, Any]:
    record = arguments.out / f"{process}.json"
    if not record.exists():
        print(f"Timing {process}", file=sys.stderr)
        names = ("model", "task", "instruction_file", "repeats", "sample")
        flags = [f"--{name.replace('_', '-')}={value}" for name in names if (value := vars(arguments)[name])]
        partial = record.with_suffix(".partial")
        seconds, peak = run_measured(
            [python, "-m", "benchmarks.speed.timing", process, str(partial), *flags], sys.stderr
        )
        record.write_text(json.dumps(json.loads(partial.read_bytes()) | {"wall": seconds, "peak": peak}))
    return dict(json.loads(record.read_bytes()))


def eval_seconds(task: Task, arguments: argparse.Namespace) -> float:
    """Of a whole `see-local eval` process, on a run whose best prompt is the Short labels one."""
    record, folder = arguments.out / "eval.json", RunFolder(arguments.out / "run")
    if not record.exists():
        shutil.rmtree(folder.path, ignore_errors=True)
        manifest = Manifest(
            version=version("see-local"),
            task=task.name,
            metric=task.metric,
            options=MetricOptions(constraint="none"),
            instruction=task.instruction,
            columns=Columns(inputs=task.columns, answer="answer"),
            earlier_prompts=[],
            model=ModelSettings(model=arguments.model, engine="torch"),
            search=SearchSettings(max_output_tokens=NEW_TOKENS),
            data_files={},
            pins={},
            findings=(),
        )
        with folder.locked():
            folder.begin(manifest, task)
            folder.write(CANDIDATES, {"pool": [{"prompt": prompt_with(task, EXAMPLES).to_json()}]})
        command = [sys.executable, "-m", "see_local", "eval", str(folder.path)]
        record.write_text(json.dumps(run_measured(command, subprocess.DEVNULL)[0]))
    return float(json.loads(record.read_bytes()))


def agreement(cells: dict[str, Any], yardstick: dict[str, Any], dtype: str) -> str:
    pairs = [
        pair
        for title, cell in cells.items()
        for pair in zip(cell["answers"], yardstick[title]["answers"], strict=False)
    ]
    tolerance = LOGPROB_TOLERANCE.get(dtype, 0.05)
    same = sum(
        a == b if isinstance(a, str) else math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)
        for a, b in pairs
    )
    return f"{same} of {len(pairs)}"


def print_times(records: list[dict[str, Any]], sizes: dict[str, int]) -> None:
    def shown(title: str, cell: dict[str, Any] | None) -> str:
        if not cell:
            return ""
        seconds = cell["seconds"]
        spread = f" ({min(seconds):.3g} to {max(seconds):.3g})" if len(seconds) > 1 else ""
        return f"{median(seconds):.3g}{spread}" + ("*" if len(cell["answers"]) < sizes[title] else "")

    print_header("Seconds", *sizes, "Peak, GB", "Same answers as the embedded engine")
    for record in records:
        for name, cells in record["systems"].items():
            times = (shown(title, cells.get(title)) for title in sizes)
            same = agreement(cells, records[0]["systems"][EMBEDDED], record["about"]["dtype"])
            peak = f"{(record['gpu_bytes'] or record['peak']) / 1e9:.1f}"
            print_row(name, *times, peak, "" if name == EMBEDDED else same)
    print("\nMedians, with the fastest and slowest. * Timed once on a sample of the requests, and scaled.\n")


def print_ratios(records: list[dict[str, Any]], evaluating: float, plain_process: float | None) -> None:
    systems = {name: cells for record in records for name, cells in record["systems"].items()}

    def paired(one: tuple[str, str], other: tuple[str, str]) -> str:
        """Times that were taken side by side met the same noise."""
        mine, theirs = (systems[name][title]["seconds"] for name, title in (one, other))
        ratios = sorted(a / b for a, b in zip(mine, theirs, strict=True))
        return f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"

    plain, embedded = (median(systems[name][LABELS]["seconds"]) for name in (PLAIN, EMBEDDED))
    whole, mark = (plain_process, "") if plain_process else (plain, "*")
    print_header("Ratio of times", "Measured")
    print_row(f"{PLAIN} to the embedded engine, on short labels", f"{plain / embedded:.1f}{mark}")
    print_row(
        "The same to a whole `see-local eval` process", f"{whole / evaluating:.1f}{mark} ({evaluating:.0f} s)"
    )
    for name in (BESIDE if BESIDE in systems else EMBEDDED, OUR_VLLM) if CACHED in systems else ():
        for title in (title for title in systems[name] if title != SCORING):
            print_row(f"{name} to vLLM with its cache on: {title}", paired((name, title), (CACHED, title)))
    for name in sorted(systems.keys() & {EMBEDDED, OUR_VLLM}):
        print_row(f"{name}: log-probability to greedy", paired((name, SCORING), (name, GREEDY)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="a folder for this benchmark's records alone")
    parser.add_argument(
        "--vllm-python", help="a Python that has vLLM and see-local; without it, vLLM is left out"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sample", type=int, default=8, help="requests to time where no prefix is shared")
    parser.add_argument("--whole", action="store_true", help="time transformers on every short label")
    add_task_options(parser)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    task = task_from(arguments)
    pythons = dict.fromkeys(PROCESSES, arguments.vllm_python) | dict.fromkeys(
        ["torch", "plain"], sys.executable
    )
    records = [measured(process, python, arguments) for process, python in pythons.items() if python]
    evaluating, plain_process = eval_seconds(task, arguments), None
    if arguments.whole:
        plain = measured("plain-labels", sys.executable, arguments)
        records[-1]["systems"][PLAIN] |= plain["systems"][PLAIN]
        plain_process = plain["wall"]
    about = {name: value for record in reversed(records) for name, value in record["about"].items()}
    print(f"{arguments.model} on {describe_machine()}; {', '.join(map(' '.join, about.items()))}.\n")
    print_times(records, {title: len(workload.requests) for title, workload in workloads(task).items()})
    print_ratios(records, evaluating, plain_process)


if __name__ == "__main__":
    main()
