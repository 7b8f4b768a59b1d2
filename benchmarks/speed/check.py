"""Times `see-local check`, as a whole process, on generated tickets.

python -m benchmarks.speed.check --rows 10000 30000 100000
"""

import argparse
import csv
import json
import random
import string
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common.processes import run_measured
from benchmarks.common.tables import print_header, print_row

WORDS, LABELS = 40, 50


def write_tickets(path: Path, count: int) -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    rows = (
        {"id": number, "text": " ".join(rng.choices(words, k=WORDS)), "label": f"queue {number % LABELS}"}
        for number in range(count)
    )
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["id", "text", "label"])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 30_000, 100_000])
    arguments = parser.parse_args()
    print_header("File", "Rows", "Size, MB", "Seconds", "Peak, MB")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".csv", ".jsonl"):
            for count in arguments.rows:
                write_tickets(path := Path(folder, f"tickets{suffix}"), count)
                seconds, peak = run_measured(
                    [sys.executable, "-m", "see_local", "check", str(path)], subprocess.DEVNULL
                )
                print_row(
                    suffix,
                    f"{count:,}",
                    round(path.stat().st_size / 1e6),
                    f"{seconds:.1f}",
                    round(peak / 1e6),
                )


if __name__ == "__main__":
    main()
