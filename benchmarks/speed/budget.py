"""Whether a search keeps to its time limit and spends it on the model, with large tasks and a slow server.

    python -m benchmarks.speed.budget

This is a simulation: the server is a stub.
"""

import tempfile
from pathlib import Path

import httpx2

import see_local
from benchmarks.common.tables import print_header, print_row
from benchmarks.speed.stub_server import stub_server

CASES = [(1000, 8, 10), (100_000, 8, 30), (5000, 1000, 25)]  # Rows, labels and seconds.


def main() -> None:
    print_header(
        "Rows", "Labels", "Limit, s", "Search, s", "Rounds", "Candidates", "Chat calls", "Tokenize calls"
    )
    for size, labels, seconds in CASES:
        rows = [
            {"text": f"Ticket {n} is about topic{n % labels} again.", "label": f"queue{n % labels}"}
            for n in range(size)
        ]
        with stub_server() as url, tempfile.TemporaryDirectory() as folder:
            result = see_local.optimize(
                rows,
                instruction=f"Send the ticket to one of {', '.join(f'queue{n}' for n in range(labels))}.",
                base_url=url,
                max_time=seconds,
                run_dir=Path(folder, "run"),
            )
            counts = httpx2.get(f"{url}/calls", trust_env=False).json()
        usage, calls = result["usage"], (counts[route] for route in ("/v1/chat/completions", "/tokenize"))
        figures = f"{usage['search_seconds']:.1f}", sum(result["rounds"]), usage["candidates"], *calls
        print_row(f"{size:,}", f"{labels:,}", seconds, *figures)


if __name__ == "__main__":
    main()
