"""Kills a real search at seeded points, resumes it, and compares the end with an unbroken run's.

    python -m benchmarks.reliability.kills --out DIR -- TASK --model smollm2-135m --max-tokens 40000

What follows `--` goes to `optimize`, and needs a token limit, no time limit and `--dtype float32`.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.common.processes import run_measured
from benchmarks.common.tables import print_header, print_row

PROGRAM = [sys.executable, "-m", "see_local"]


def ending(folder: Path) -> dict[str, Any]:
    result = json.loads((folder / "result.json").read_bytes())
    return {key: result[key] for key in ("best", "gain", "rounds")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--kills", type=int, default=3)
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()
    command, rng = [*PROGRAM, "optimize", *arguments.flags, "--run-dir"], random.Random(0)
    whole, _ = run_measured([*command, str(arguments.out / "unbroken")], subprocess.DEVNULL)
    print_header(f"Killed after, of {whole:.0f} s", "Doing", "Same winner and gain")
    for kill in range(arguments.kills):
        folder, delay = (
            arguments.out / f"killed-{kill}",
            0.9 * whole * (kill + rng.random()) / arguments.kills,
        )
        with subprocess.Popen(
            [*command, str(folder)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            time.sleep(delay)
            process.kill()
            doing = process.communicate()[1].strip().rpartition("\n")[2]
        again = [*PROGRAM, "resume"] if (folder / "manifest.json").exists() else command
        run_measured([*again, str(folder)], subprocess.DEVNULL)
        print_row(f"{delay:.0f} s", doing, ending(folder) == ending(arguments.out / "unbroken"))


if __name__ == "__main__":
    main()
