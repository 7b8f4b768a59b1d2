"""Times `see-local check`, as a whole process, on generated tickets of which half are near copies.

python -m benchmarks.speed.check --rows 10000 100000
"""

import csv
import json
import random
import string
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common.processes import SEE_LOCAL, run_measured
from benchmarks.common.results import Results, Values, parser_for, spread
from benchmarks.common.tables import by_row

WORDS, LABELS = 40, 50
COPIES = ("Re: {}", "{}\n\nThanks,\nSam Reed", "Hello team, {}", "{}!!")
FILES = {"CSV": "tickets.csv", "JSON Lines": "tickets.jsonl"}
COLUMNS = {
    **{"File": "{file}", "Rows": "{rows:,}", "Size, MB": "{size_mb:.0f}"},
    **{"Seconds": "{seconds[low]:.1f} to {seconds[high]:.1f}", "Peak memory, MB": "{peak_mb:.0f}"},
}
table = partial(by_row, COLUMNS)


def write_tickets(path: Path, count: int) -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    texts = (" ".join(rng.choices(words, k=WORDS)) for _ in range(count // 2))
    rows = (
        {"id": 2 * number + place, "text": form.format(text), "label": f"queue {number % LABELS}"}
        for number, text in enumerate(texts)
        for place, form in enumerate(["{}", COPIES[number % len(COPIES)]])
    )
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["id", "text", "label"])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)


def measure(name: str, count: int, repeats: int) -> Values:
    with tempfile.TemporaryDirectory() as folder:
        write_tickets(path := Path(folder, name), count)
        runs = [run_measured([*SEE_LOCAL, "check", str(path)]) for _ in range(repeats)]
        seconds, peaks = zip(*runs, strict=True)
        return {"size_mb": path.stat().st_size / 1e6, "seconds": spread(seconds), "peak_mb": max(peaks) / 1e6}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    results = Results("speed.check", arguments)
    records = [
        results.add(measure(name, count, arguments.repeats), file=kind, rows=count)
        for kind, name in FILES.items()
        for count in arguments.rows
    ]
    print(table(records))


if __name__ == "__main__":
    main()
