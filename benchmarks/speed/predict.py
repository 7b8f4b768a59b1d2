"""The peak memory of `see-local predict`, as a whole process, on generated tickets.

    python -m benchmarks.speed.predict --rows 20000 200000

This is a simulation: the server is a stub.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common.processes import run_measured
from benchmarks.common.tables import print_header, print_row
from benchmarks.speed.check import write_tickets
from benchmarks.speed.stub_server import stub_server


def see_local(*arguments: str | Path) -> tuple[float, int]:
    return run_measured([sys.executable, "-m", "see_local", *map(str, arguments)], subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    arguments = parser.parse_args()
    print_header("Rows", "Size, MB", "Seconds", "Peak, MB")
    with stub_server() as url, tempfile.TemporaryDirectory() as folder:
        tickets, run, output = (Path(folder, name) for name in ("tickets.csv", "run", "labelled.csv"))
        write_tickets(tickets, 500)
        see_local("optimize", tickets, "--base-url", url, "--max-time", "5s", "--run-dir", run)
        for count in arguments.rows:
            write_tickets(tickets, count)
            seconds, peak = see_local("predict", run, tickets, "--output", output)
            print_row(f"{count:,}", round(tickets.stat().st_size / 1e6), f"{seconds:.0f}", round(peak / 1e6))
            output.unlink()


if __name__ == "__main__":
    main()
