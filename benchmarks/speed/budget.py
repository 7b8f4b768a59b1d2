"""Whether a search keeps to its time limit and spends it on the model, with large tasks and a slow server.

    python -m benchmarks.speed.budget

This is a simulation: the server is a stub.
"""

import tempfile
from functools import partial
from pathlib import Path

import see_local
from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import by_row
from benchmarks.quality.peers.setup import Server
from benchmarks.speed.stub_server import stub_server

CASES = [(1000, 8, 10), (100_000, 8, 30), (5000, 1000, 25)]  # Rows, labels and seconds.
COLUMNS = {
    **{"Rows": "{rows:,}", "Labels": "{labels:,}", "`--max-time`, s": "{max_time}"},
    **{"Search, s": "{seconds:.1f}", "Rounds": "{rounds}", "Candidates": "{candidates}"},
    **{"Chat requests": "{chat:,}", "`/tokenize` requests": "{tokenize:,}"},
}
table = partial(by_row, COLUMNS)


def measure(rows: int, labels: int, max_time: int) -> Values:
    tickets = [
        {"text": f"Ticket {n} is about topic{n % labels} again.", "label": f"queue{n % labels}"}
        for n in range(rows)
    ]
    with stub_server() as url, tempfile.TemporaryDirectory() as folder:
        result = see_local.optimize(
            tickets,
            instruction=f"Send the ticket to one of {', '.join(f'queue{n}' for n in range(labels))}.",
            base_url=url,
            max_time=max_time,
            run_dir=Path(folder, "run"),
        )
        calls, usage = Server(url).post("/calls"), result["usage"]
    return {
        **{
            "seconds": usage["search_seconds"],
            "rounds": sum(result["rounds"]),
            "candidates": usage["candidates"],
        },
        **{"chat": calls["/v1/chat/completions"], "tokenize": calls["/tokenize"]},
    }


def main() -> None:
    results = Results("speed.budget", parser_for(__doc__).parse_args())
    cases = ({"rows": rows, "labels": labels, "max_time": seconds} for rows, labels, seconds in CASES)
    print(table([results.add(measure(**case), **case) for case in cases]))


if __name__ == "__main__":
    main()
