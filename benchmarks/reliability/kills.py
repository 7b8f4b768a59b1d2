"""Kills a real search at seeded points, resumes it, and compares the end with an unbroken run's.

    python -m benchmarks.reliability.kills --out DIR -- TASK --model smollm2-135m --max-tokens 40000

What follows `--` goes to `optimize`, and needs a token limit, no time limit and `--dtype float32`.
"""

import json
import random
import subprocess
import time
from pathlib import Path
from typing import Any

from benchmarks.common.processes import SEE_LOCAL, run_measured
from benchmarks.common.results import Results, parser_for
from benchmarks.common.tables import by_row

COLUMNS = {
    "Killed after": "{delay:.0f} s of {whole:.0f}",
    "Doing": "{doing}",
    "Same winner and gain": "{same}",
}


def ending(folder: Path) -> dict[str, Any]:
    result = json.loads((folder / "result.json").read_bytes())
    return {key: result[key] for key in ("best", "gain", "rounds")}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--kills", type=int, default=3)
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()
    command, rng = [*SEE_LOCAL, "optimize", *arguments.flags, "--run-dir"], random.Random(0)
    whole, _ = run_measured([*command, str(arguments.out / "unbroken")])
    results, records = Results("reliability.kills", arguments, "flags", "kills"), []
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
        again = [*SEE_LOCAL, "resume"] if (folder / "manifest.json").exists() else command
        run_measured([*again, str(folder)])
        same = ending(folder) == ending(arguments.out / "unbroken")
        records.append(results.add({"delay": delay, "whole": whole, "doing": doing, "same": same}, kill=kill))
    print(by_row(COLUMNS, records))


if __name__ == "__main__":
    main()
