"""Compares optimizers on the same model, rows and budget, and prints the tables.

    see-local tasks pull
    python -m benchmarks.quality.compare --out DIR --model M --vllm-python PY --peer-python PY [--final]

Whatever is already measured in DIR is not run again, so this can be stopped and continued. Without --final,
the tasks that are set aside are left out. Without --peer-python, the peers are.
"""

import argparse
import itertools
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.common.engine_server import EngineServer
from benchmarks.common.loaded_model import LoadedModel
from benchmarks.common.machine import describe_machine
from benchmarks.common.vllm_server import serving
from benchmarks.quality.attribution import scores_without
from benchmarks.quality.suite import GENERAL, SUITE, load, prepared
from benchmarks.quality.tables import PEERS, print_tables
from benchmarks.quality.variants import ABLATIONS, VARIANTS, data_for, settings_for
from see_local.core.events import ignore
from see_local.core.files import write_whole
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import counter_for, prepare_local
from see_local.scoring.grading import Grading

USUAL = ["default", "adaptive", "a-fifth", "published", "ape", *PEERS]
PEER_EXAMPLES = 24

Trial = tuple[int, str, str]  # A seed, a task and a method.


def record_of(trial: Trial, out: Path) -> Path:
    return out / "records" / "{1}.{2}.{0}.json".format(*trial)


def tokens_for(trial: Trial, arguments: argparse.Namespace) -> int | None:
    """With --tokens-of, what that method's search spent on the same task and seed."""
    seed, task, method = trial
    if arguments.tokens_of in {None, method}:
        return arguments.tokens and int(arguments.tokens)
    return int(
        json.loads(record_of((seed, task, arguments.tokens_of), arguments.out).read_bytes())["search_tokens"]
    )


def run_ours(trials: list[Trial], model: LoadedModel, arguments: argparse.Namespace) -> None:
    for trial in trials:
        (seed, task, method), record = trial, record_of(trial, arguments.out)
        folder, data = prepared(task, arguments.out / "tasks")
        search = settings_for(method, arguments.seconds, tokens_for(trial, arguments), seed)
        result = model.optimize(
            str(folder), search, run := arguments.out / "runs" / record.stem, data_for(method, data)
        )
        figures = _figures(result) | {"machine": _machine(model)}
        if method == "rewording":
            figures["without"] = scores_without(run, model.engine)
        write_whole(record, json.dumps(figures), private=False)


def _machine(model: LoadedModel) -> str:
    """CPUs of one name differ in speed by half or more, depending on whether they have bfloat16."""
    return f"{describe_machine()} in {model.precision}"


def _figures(result: dict[str, Any]) -> dict[str, Any]:
    def tested(name: str) -> dict[str, Any]:
        return {"test": result[name]["test"], "tokens": result[name]["tokens"]}

    others = {name: tested(name) for name in ("baseline", "reference", "short")}
    if result["classifier"]:
        others["classifier"] = {"test": result["classifier"]["test"], "tokens": 0}
    if "adaptive" in result["best"]:
        others["adaptive"] = result["best"]["adaptive"]
    usage = result["usage"]
    return tested("best") | {
        "seconds": usage["search_seconds"],
        "search_tokens": usage["prompt_tokens"] + usage["output_tokens"],
        "reasoning": result["reasoning"]["trials"],
        **others,
    }


def run_peers(trials: list[Trial], model: LoadedModel, arguments: argparse.Namespace) -> None:
    """They use vLLM's server if there is one, and else the engine that see-local used."""
    launch = prepare_local(ModelSettings(model=arguments.model, engine="torch"), ignore)
    counter, tasks = counter_for(launch.settings, ignore), arguments.out / "tasks"
    log = arguments.out / "server.log"
    with (
        serving(launch, arguments.vllm_python, log)
        if arguments.vllm_python
        else EngineServer(model.engine) as server
    ):
        for trial in trials:
            (seed, task, method), record = trial, record_of(trial, arguments.out)
            print(f"{method} on {task}, seed {seed}", file=sys.stderr)
            tokens = tokens_for(trial, arguments)
            order = {
                **{"method": method, "task": task, "seed": seed, "machine": _machine(model)},
                **{"tokens": tokens, "seconds": None if tokens else arguments.seconds},
                **{"url": server.url, "tasks": str(tasks), "record": str(record)},
                "most_examples": 0 if "rewording" in arguments.methods else PEER_EXAMPLES,
                "is_small": arguments.model.startswith("smollm2"),
                "decoding": Grading.infer(load(task, tasks), counter, None).decoding.to_json(),
            }
            command = [arguments.peer_python, "-m", "benchmarks.quality.peers.run", json.dumps(order)]
            with (
                record.with_suffix(".log").open("w") as file,
                subprocess.Popen(command, stdout=file, stderr=file) as peer,
            ):
                if isinstance(server, EngineServer):
                    model.engine.remembers = bool(tokens)
                    server.answer_while(lambda: peer.poll() is None)
            if peer.returncode:
                print(f"It failed, and is left out of the tables. See {file.name}.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="a folder for one model and one limit")
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--tokens", type=int, help="a limit on tokens, in place of the one on time")
    parser.add_argument(
        "--tokens-of", choices=VARIANTS, help="give the others the tokens that this one spent"
    )
    parser.add_argument("--int8", action="store_true", help="for a CPU without bfloat16; not with vLLM")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", choices=SUITE)
    parser.add_argument("--methods", nargs="+", choices=[*VARIANTS, *ABLATIONS, *PEERS], default=USUAL)
    parser.add_argument("--final", action="store_true")
    parser.add_argument("--vllm-python", help="a Python that has vLLM")
    parser.add_argument("--peer-python", help="one that scripts/install_peers.sh has set up")
    arguments = parser.parse_args()
    tasks = [name for name in arguments.tasks or GENERAL if arguments.final or not SUITE[name].set_aside]
    (arguments.out / "records").mkdir(parents=True, exist_ok=True)
    trials = list(itertools.product(range(arguments.seeds), tasks, arguments.methods))
    for seed in range(arguments.seeds):  # A benchmark that is cut short still has whole seeds.
        left = [
            trial for trial in trials if trial[0] == seed and not record_of(trial, arguments.out).exists()
        ]
        with closing(LoadedModel(arguments.model, arguments.out / "replies.sqlite", arguments.int8)) as model:
            run_ours([trial for trial in left if trial[2] not in PEERS], model, arguments)
            if arguments.vllm_python:
                model.close()  # The server needs its memory.
            if arguments.peer_python and (theirs := [trial for trial in left if trial[2] in PEERS]):
                run_peers(theirs, model, arguments)
    paths = {trial: record_of(trial, arguments.out) for trial in trials}
    print_tables({trial: json.loads(path.read_bytes()) for trial, path in paths.items() if path.exists()})


if __name__ == "__main__":
    main()
