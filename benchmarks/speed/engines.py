"""Times both engines beside plain transformers and plain vLLM, on the same token ids.

    python -m benchmarks.speed.engines --out DIR [--vllm-python PYTHON] [--model M] [--task TASK]

Each way of running the model gets a process of its own. One that is recorded for this machine is not
run again.
"""

import argparse
import json
import math
import sys
from collections.abc import Sequence
from functools import partial
from operator import truediv
from pathlib import Path
from statistics import median

from benchmarks.common.processes import SEE_LOCAL, run_measured
from benchmarks.common.results import Results, Values, parser_for, spread
from benchmarks.common.tables import Cells, by_row, markdown
from benchmarks.speed.timing import BESIDE, CACHED, EMBEDDED, OUR_VLLM, PLAIN, PROCESSES, UNCACHED
from benchmarks.speed.workloads import (
    CANDIDATES,
    GREEDY,
    LABELS,
    LONG,
    SCORING,
    TASK_OPTIONS,
    add_task_options,
    stored_run,
    task_from,
    workloads,
)
from see_local.core.task import Task

LOGPROB_TOLERANCE = {"float32": 1e-3}  # Relative. In 16 bits it is 0.05.
OPTIONS = (*TASK_OPTIONS, "repeats", "sample")
SYSTEMS = (PLAIN, UNCACHED, CACHED, OUR_VLLM, BESIDE, EMBEDDED)
DECODING = (LABELS, CANDIDATES, LONG, GREEDY)


def measure(process: str, python: str, task: Task, results: Results, arguments: argparse.Namespace) -> Values:
    """The embedded engine runs first. Its record keeps its answers, which the others' are compared with."""
    print(f"Timing {process}", file=sys.stderr)
    flags = [f"--{name.replace('_', '-')}={value}" for name in OPTIONS if (value := vars(arguments)[name])]
    path, work = arguments.out / f"{process}.json", workloads(task)
    wall, peak = run_measured(
        [python, "-m", "benchmarks.speed.timing", process, str(path), *flags], sys.stderr
    )
    seen = json.loads(path.read_bytes())
    systems, about = seen["systems"], seen["about"]

    def cell(name: str, title: str) -> Values:
        """Its ratios are over times that were taken side by side, and so met the same noise."""
        own = systems[name][title]
        rivals = {
            "to_vllm": systems.get(CACHED, {}).get(title),
            "to_greedy": title == SCORING and systems[name].get(GREEDY),
        }
        ratios = {
            key: median(map(truediv, own["seconds"], rival["seconds"]))
            for key, rival in rivals.items()
            if rival
        }
        return (
            spread(own["seconds"]) | ratios | {"is_scaled": len(own["answers"]) < len(work[title].requests)}
        )

    figures = {
        **{"about": about, "seconds": wall, "peak_gb": (seen["gpu_bytes"] or peak) / 1e9},
        "systems": {name: {title: cell(name, title) for title in cells} for name, cells in systems.items()},
    }
    if process == "torch":
        return figures | {"answers": {title: own["answers"] for title, own in systems[EMBEDDED].items()}}
    if answers := (results.find(process="torch") or {}).get("answers"):
        figures["same"] = {name: agreement(cells, answers, about["dtype"]) for name, cells in systems.items()}
    return figures


def time_eval(task: Task, arguments: argparse.Namespace) -> Values:
    run = stored_run(task, arguments.model, arguments.out / "run")
    return {"seconds": run_measured([*SEE_LOCAL, "eval", str(run)])[0]}


def agreement(cells: Values, answers: Values, dtype: str) -> str:
    pairs = [
        pair for title, cell in cells.items() for pair in zip(cell["answers"], answers[title], strict=False)
    ]
    tolerance = LOGPROB_TOLERANCE.get(dtype, 0.05)
    same = sum(
        a == b if isinstance(a, str) else math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)
        for a, b in pairs
    )
    return f"{same} of {len(pairs)}"


def _systems(records: Sequence[Values]) -> dict[str, Values]:
    """Each system's cells, with its process's record. A later record's cell replaces an earlier one's."""
    found: dict[str, Values] = {}
    for record in records:
        for name, cells in record.get("systems", {}).items():
            found[name] = found.get(name, {"name": name, "record": record}) | cells
    return {name: found[name] for name in SYSTEMS if name in found}


def times(records: Sequence[Values]) -> str:
    def number(seconds: float) -> str:
        return format(seconds, ".0f" if seconds >= 100 else ".1f" if seconds >= 1 else ".3f")

    def shown(title: str, system: Values) -> str:
        cell = system[title]
        ends = (
            f" ({number(cell['low'])} to {number(cell['high'])})"
            if cell.get("low") != cell.get("high")
            else ""
        )
        return number(cell["median"]) + ends + ("*" if cell["is_scaled"] else "")

    columns: Cells = {
        "System": "{name}",
        **{title: partial(shown, title) for title in (*DECODING, SCORING)},
        "Peak memory, GB": lambda own: (
            f"{own['record']['peak_gb']:.1f}" + "†" * (BESIDE in own["record"]["systems"])
        ),
        "Same answers as the embedded engine": lambda own: own["record"]["same"][own["name"]],
    }
    return by_row(columns, _systems(records).values())


def ratios(records: Sequence[Values]) -> str:
    systems, whole = _systems(records), {record["process"]: record.get("seconds") for record in records}
    plain, embedded = (systems[name][LABELS]["median"] for name in (PLAIN, EMBEDDED))
    mark, evaluating = "*" * systems[PLAIN][LABELS]["is_scaled"], whole["eval"]
    assert evaluating
    rows = [
        [f"transformers / embedded engine, on {LABELS}", f"{plain / embedded:.1f}{mark}"],
        [
            f"transformers / a whole `see-local eval` process of {evaluating:.0f} s, on {LABELS}",
            f"{(whole.get('plain-labels') or plain) / evaluating:.1f}{mark}",
        ],
    ]

    def to_vllm(name: str, title: str) -> str:
        """On a GPU, the embedded engine is not timed side by side with vLLM."""
        cell = systems[name][title]
        return f"{cell.get('to_vllm') or cell['median'] / systems[CACHED][title]['median']:.2f}"

    ours = {"Embedded engine": BESIDE if BESIDE in systems else EMBEDDED, OUR_VLLM: OUR_VLLM}
    for engine, name in ours.items() if CACHED in systems else ():
        measured = ", ".join(to_vllm(name, title) for title in DECODING)
        rows.append([f"{engine} / vLLM with its cache on: {', '.join(DECODING)}", measured])
    for engine, name in (("the embedded engine", EMBEDDED), ("our vLLM engine", OUR_VLLM)):
        if name in systems:
            rows.append([f"{SCORING} / {GREEDY}, on {engine}", f"{systems[name][SCORING]['to_greedy']:.2f}"])
    return markdown(["Ratio of times", "Measured"], *rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for this benchmark's working files")
    parser.add_argument(
        "--vllm-python", help="a Python that has vLLM and see-local; without it, vLLM is left out"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sample", type=int, default=8, help="requests to time where no prefix is shared")
    parser.add_argument("--whole", action="store_true", help="time transformers on every short label")
    add_task_options(parser)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    task, results = task_from(arguments), Results("speed.engines", arguments, *OPTIONS)
    here = ["torch", "plain", *["plain-labels"] * arguments.whole]
    pythons = dict.fromkeys(PROCESSES, arguments.vllm_python) | dict.fromkeys(here, sys.executable)
    records = [
        results.once(partial(measure, process, python, task, results, arguments), process=process)
        for process, python in pythons.items()
        if python
    ]
    about = {name: value for record in reversed(records) for name, value in record["about"].items()}
    records.append(results.once(partial(time_eval, task, arguments), process="eval"))
    print(f"{arguments.model} on {results.machine}; {', '.join(map(' '.join, about.items()))}.")
    notes = "Medians, with the fastest and slowest. * Timed once on a sample of the requests, and scaled."
    print("", times(records), f"{notes} † One process holds both engines.", ratios(records), sep="\n\n")


if __name__ == "__main__":
    main()
