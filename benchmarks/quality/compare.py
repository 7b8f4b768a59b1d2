"""Compares optimizers on the same model, rows and time, and prints the tables.

    see-local tasks pull
    python -m benchmarks.quality.compare --out DIR --model M --vllm-python PY --peer-python PY [--final]

Whatever is already measured in DIR is not run again, so this can be stopped and continued. Without --final,
the tasks that are set aside are left out. Without the two Pythons, the peers are.
"""

import argparse
import itertools
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.common.loaded_model import LoadedModel
from benchmarks.common.machine import describe_machine
from benchmarks.common.vllm_server import serving
from benchmarks.quality.suite import SUITE, load, prepared
from benchmarks.quality.tables import PEERS, print_tables
from benchmarks.quality.variants import ABLATIONS, VARIANTS, settings_for
from see_local.core.events import ignore
from see_local.core.files import write_whole
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import counter_for, prepare_local
from see_local.models.hardware import detect_hardware
from see_local.scoring.grading import Grading

USUAL = ["default", "adaptive", "a-fifth", "published", "ape", *PEERS]

Trial = tuple[int, str, str]  # A seed, a task and a method.


def record_of(trial: Trial, out: Path) -> Path:
    return out / "records" / "{1}.{2}.{0}.json".format(*trial)


def run_ours(trials: list[Trial], arguments: argparse.Namespace) -> None:
    with closing(LoadedModel(arguments.model)) as model:
        for seed, task, method in trials:
            record = record_of((seed, task, method), arguments.out)
            folder, data = prepared(task, arguments.out / "tasks")
            search = settings_for(method, arguments.seconds, seed)
            result = model.optimize(str(folder), search, arguments.out / "runs" / record.stem, data)
            write_whole(record, json.dumps(_figures(result)), private=False)


def _machine() -> str:
    """CPUs of one name differ in speed by half or more, depending on whether they have bfloat16."""
    return f"{describe_machine()} in {detect_hardware().dtype}"


def _figures(result: dict[str, Any]) -> dict[str, Any]:
    def tested(name: str) -> dict[str, Any]:
        return {"test": result[name]["test"], "tokens": result[name]["tokens"]}

    others = {name: tested(name) for name in ("baseline", "reference", "short")}
    if result["classifier"]:
        others["classifier"] = {"test": result["classifier"]["test"], "tokens": 0}
    if "adaptive" in result["best"]:
        others["adaptive"] = result["best"]["adaptive"]
    return tested("best") | {
        "seconds": result["usage"]["search_seconds"],
        "machine": _machine(),
        **others,
    }


def run_peers(trials: list[Trial], arguments: argparse.Namespace) -> None:
    launch = prepare_local(ModelSettings(model=arguments.model, engine="torch"), ignore)
    counter, tasks = counter_for(launch.settings, ignore), arguments.out / "tasks"
    with serving(launch, arguments.vllm_python, arguments.out / "server.log") as server:
        for seed, task, method in trials:
            print(f"{method} on {task}, seed {seed}", file=sys.stderr)
            record = record_of((seed, task, method), arguments.out)
            order = {
                **{"method": method, "task": task, "seed": seed, "seconds": arguments.seconds},
                **{"url": server.url, "tasks": str(tasks), "record": str(record)},
                "machine": _machine(),
                "decoding": Grading.infer(load(task, tasks), counter, None).decoding.model_dump(mode="json"),
            }
            command = [arguments.peer_python, "-m", "benchmarks.quality.peers.run", json.dumps(order)]
            with record.with_suffix(".log").open("w") as log:
                if subprocess.run(command, stdout=log, stderr=log).returncode:
                    print(f"It failed, and is left out of the tables. See {log.name}.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="a folder for one model and one time limit")
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", choices=SUITE)
    parser.add_argument("--methods", nargs="+", choices=[*VARIANTS, *ABLATIONS, *PEERS], default=USUAL)
    parser.add_argument("--final", action="store_true")
    parser.add_argument("--vllm-python", help="a Python that has vLLM")
    parser.add_argument("--peer-python", help="one that scripts/install_peers.sh has set up")
    arguments = parser.parse_args()
    tasks = [name for name in arguments.tasks or SUITE if arguments.final or not SUITE[name].set_aside]
    (arguments.out / "records").mkdir(parents=True, exist_ok=True)
    trials = list(itertools.product(range(arguments.seeds), tasks, arguments.methods))
    for seed in range(arguments.seeds):  # A benchmark that is cut short still has whole seeds.
        left = [
            trial for trial in trials if trial[0] == seed and not record_of(trial, arguments.out).exists()
        ]
        if ours := [trial for trial in left if trial[2] not in PEERS]:
            run_ours(ours, arguments)
        if arguments.vllm_python and arguments.peer_python and (theirs := [t for t in left if t[2] in PEERS]):
            run_peers(theirs, arguments)
    paths = {trial: record_of(trial, arguments.out) for trial in trials}
    print_tables({trial: json.loads(path.read_bytes()) for trial, path in paths.items() if path.exists()})


if __name__ == "__main__":
    main()
