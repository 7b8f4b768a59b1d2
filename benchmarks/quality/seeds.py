"""Runs `see-local optimize` once for each seed, and prints a table of scores, time and memory.

    python -m benchmarks.quality.seeds --out DIR --seeds 3 -- TASK --model smollm2-360m --max-time 150s

What follows `--` goes to `optimize`. A seed that is already measured in DIR is not run again.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.common.processes import run_measured
from benchmarks.common.tables import print_header, print_row

COLUMNS = {
    "Start": "{:.2f}",
    "Reference": "{:.2f}",
    "Best": "{:.2f}",
    "Cached": "{:.0%}",
    "Search, s": "{:.0f}",
    "Whole, s": "{:.0f}",
    "Peak, GB": "{:.1f}",
}


def measured(flags: list[str], folder: Path) -> dict[str, Any]:
    """A run's result, wall time and peak resident memory. They are kept beside it, and measured once."""
    record = folder.with_name(f"{folder.name}.json")
    if not record.exists():
        record.write_text(json.dumps(_run(flags, folder)))
    figures: dict[str, Any] = json.loads(record.read_bytes())
    return figures


def _run(flags: list[str], folder: Path) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)  # What a stopped benchmark left would spoil the timing.
    command = [sys.executable, "-m", "see_local", "optimize", *flags, f"--run-dir={folder}"]
    seconds, peak_bytes = run_measured(command, sys.stderr)
    result = json.loads((folder / "result.json").read_bytes())
    return {"result": result, "wall_seconds": seconds, "peak_bytes": peak_bytes}


def figures(run: dict[str, Any]) -> list[float]:
    result = run["result"]
    usage = result["usage"]
    return [
        *(result[prompt]["test"] for prompt in ("baseline", "reference", "best")),
        usage["cached_tokens"] / usage["prompt_tokens"],
        usage["search_seconds"],
        run["wall_seconds"],
        run["peak_bytes"] / 1e9,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="a folder for this benchmark's runs alone")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()
    runs = [
        measured([*arguments.flags, f"--seed={seed}"], arguments.out / f"seed-{seed}")
        for seed in range(arguments.seeds)
    ]
    print_header("Seed", *COLUMNS, "Rounds by phase", "Verdict")
    for seed, run in enumerate(runs):
        rounds = " ".join(map(str, run["result"]["rounds"]))
        print_row(seed, *map(str.format, COLUMNS.values(), figures(run)), rounds, run["result"]["verdict"])
    means = map(fmean, zip(*map(figures, runs), strict=True))
    print_row("Mean", *map(str.format, COLUMNS.values(), means), "", "")


if __name__ == "__main__":
    main()
