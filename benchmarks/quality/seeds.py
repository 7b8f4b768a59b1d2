"""Runs `see-local optimize` once for each seed, and prints a table of scores, time and memory.

    python -m benchmarks.quality.seeds --out DIR --seeds 3 -- TASK --model smollm2-360m --max-time 150s

What follows `--` goes to `optimize`. A seed that is recorded for this machine is not run again.
"""

import json
import shutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.common.processes import SEE_LOCAL, run_measured
from benchmarks.common.results import MEAN, Results, Values, parser_for
from benchmarks.common.tables import by_row

COLUMNS = {
    "Seed": "{seed}",
    **{"Start": "{baseline:.2f}", "Reference": "{reference:.2f}", "Best": "{best:.2f}"},
    **{"Cached": "{cached:.0%}", "Search, s": "{search_seconds:.0f}", "Whole, s": "{seconds:.0f}"},
    **{"Peak, GB": "{peak_gb:.1f}", "Rounds by phase": "{rounds}", "Verdict": "{verdict}"},
}


def measure(flags: list[str], folder: Path) -> Values:
    shutil.rmtree(folder, ignore_errors=True)  # What a stopped benchmark left would spoil the timing.
    seconds, peak_bytes = run_measured([*SEE_LOCAL, "optimize", *flags, f"--run-dir={folder}"], sys.stderr)
    result = json.loads((folder / "result.json").read_bytes())
    usage = result["usage"]
    return {
        **{prompt: result[prompt]["test"] for prompt in ("baseline", "reference", "best")},
        "cached": usage["cached_tokens"] / usage["prompt_tokens"],
        **{"search_seconds": usage["search_seconds"], "seconds": seconds, "peak_gb": peak_bytes / 1e9},
        **{"rounds": result["rounds"], "verdict": result["verdict"]},
    }


def table(records: Sequence[Values]) -> str:
    numbers = (name for name, value in records[0].items() if isinstance(value, int | float))
    means = {name: fmean(record[name] for record in records) for name in numbers}
    return by_row(COLUMNS, [*records, means | {"seed": MEAN}])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for this benchmark's runs alone")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()
    results, records = Results("quality.seeds", arguments, "flags"), []
    for seed in range(arguments.seeds):
        flags, folder = [*arguments.flags, f"--seed={seed}"], arguments.out / f"seed-{seed}"
        records.append(results.once(partial(measure, flags, folder), seed=seed))
    print(table(records))


if __name__ == "__main__":
    main()
