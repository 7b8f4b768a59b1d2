"""The peak memory of `see-local predict`, as a whole process, on generated tickets.

    python -m benchmarks.speed.predict --rows 20000 200000

This is a simulation: the server is a stub.
"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common.processes import SEE_LOCAL, run_measured
from benchmarks.common.results import Results, parser_for
from benchmarks.common.tables import by_row
from benchmarks.speed.check import write_tickets
from benchmarks.speed.stub_server import stub_server

COLUMNS = {
    **{"Rows": "{rows:,}", "Size, MB": "{size_mb:.0f}"},
    **{"Seconds": "{seconds:.0f}", "Peak memory, MB": "{peak_mb:.0f}"},
}
table = partial(by_row, COLUMNS)


def see_local(*arguments: str | Path) -> tuple[float, int]:
    return run_measured([*SEE_LOCAL, *map(str, arguments)])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    arguments = parser.parse_args()
    results, records = Results("speed.predict", arguments), []
    with stub_server() as url, tempfile.TemporaryDirectory() as folder:
        tickets, run, output = (Path(folder, name) for name in ("tickets.csv", "run", "labelled.csv"))
        write_tickets(tickets, 500)
        see_local("optimize", tickets, "--base-url", url, "--max-time", "5s", "--run-dir", run)
        for count in arguments.rows:
            write_tickets(tickets, count)
            seconds, peak = see_local("predict", run, tickets, "--output", output)
            figures = {"size_mb": tickets.stat().st_size / 1e6, "seconds": seconds, "peak_mb": peak / 1e6}
            records.append(results.add(figures, rows=count))
            output.unlink()
    print(table(records))


if __name__ == "__main__":
    main()
