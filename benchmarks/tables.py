"""Writes the tables of the README and the docs from the results file.

    python -m benchmarks.tables

A table stands between these two lines:

    <!-- table BENCHMARK FUNCTION {"machine": "...", "task": ["first", "second"]} -->
    <!-- end -->

FUNCTION is in the benchmark's module. It gets the records that have the settings in braces. A list allows
each of its values, and gives their order. Of records that differ only in their machine, it gets the newest.
"""

import argparse
import json
import re
from collections.abc import Sequence
from importlib import import_module
from operator import attrgetter

from benchmarks.common.results import RESULTS, ROOT, Record, Values, read

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TABLE = re.compile(r"^(<!-- table (\S+) (\S+) (\{.*\}) -->\n)(?:(?!<!--).*\n)*(?=<!-- end -->)", re.MULTILINE)


def chosen(records: Sequence[Record], benchmark: str, wanted: Values) -> list[Values]:
    allowed = {name: value if isinstance(value, list) else [value] for name, value in wanted.items()}
    machines, newest = allowed.pop("machine"), dict[str, Record]()
    for record in records:
        is_wanted = all(record.settings.get(name) in values for name, values in allowed.items())
        if is_wanted and record.benchmark == benchmark and record.machine in machines:
            key = json.dumps(record.settings, sort_keys=True)
            newest[key] = max(record, newest.get(key, record), key=attrgetter("date"))
    if not newest:
        raise ValueError(f"No record of {benchmark} has {json.dumps(wanted)}.")

    def place(record: Record) -> list[int]:
        return [values.index(record.settings.get(name)) for name, values in allowed.items()]

    return [record.values for record in sorted(newest.values(), key=place)]


def with_tables(page: str, records: Sequence[Record]) -> str:
    def table(found: re.Match[str]) -> str:
        marker, benchmark, function, wanted = found.groups()
        make = attrgetter(function)(import_module(f"benchmarks.{benchmark}"))
        return f"{marker}{make(chosen(records, benchmark, json.loads(wanted)))}\n"

    written, count = TABLE.subn(table, page)
    if count != len(re.findall("^<!-- table", page, re.MULTILINE)):
        raise ValueError("A table's marker is malformed, or has no `<!-- end -->`.")
    return written


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args()
    records = read(RESULTS)
    for path in PAGES:
        page = path.read_text(encoding="utf-8")
        if (written := with_tables(page, records)) != page:
            path.write_text(written, encoding="utf-8")
            print(f"Wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
