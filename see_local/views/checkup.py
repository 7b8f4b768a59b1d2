"""What `check` found, for a person."""

from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from see_local.views.terminal import counted, one_line, plain_table, print_prose, printable

LABELS_SHOWN = 20
REPLIES = {"labels": "constrained to the labels", "schema": "constrained to a JSON Schema", None: "free text"}
ALL_CLEAR = {
    "duplicates": "duplicates",
    "conflicts": "conflicting answers",
    "leaks": "leaks between splits",
    "too_long": "rows too long for the model",
}


def print_checkup(checkup: dict[str, Any], console: Console) -> None:
    splits = checkup["splits"]
    facts = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    sizes = ", ".join(f"{size:,} {split}" for split, size in splits.items())
    facts.add_row("Rows", f"{checkup['rows']:,}: {sizes}")
    facts.add_row("Input", one_line(", ".join(checkup["input_columns"])))
    facts.add_row("Answer", one_line(checkup["answer_column"] or "(none)"))
    if checkup["steps"]:
        facts.add_row("Steps", one_line(" → ".join(checkup["steps"])))
    facts.add_row("Metric", one_line(checkup["metric"]))
    facts.add_row("Replies", REPLIES[checkup["constraint"]])
    console.print(facts)
    if checkup["labels"]:
        console.print()
        _print_labels(checkup["labels"], console)
    console.print()
    for finding in checkup["findings"]:
        print_prose(Text(printable(f"Warning: {finding['message']}"), "yellow"), console)
    found = {finding["kind"] for finding in checkup["findings"]}
    if clear := [what for kind, what in ALL_CLEAR.items() if kind not in found]:
        print_prose(Text(f"None found: {', '.join(clear)}.", "green"), console)
    print_prose(Text(checkup["power"]), console)


def _print_labels(labels: dict[str, dict[str, int]], console: Console) -> None:
    figures = (Column(heading, justify="right") for heading in ("All", "Train", "Dev", "Test"))
    table = plain_table(Column(counted(len(labels), "label"), overflow="fold"), *figures)
    for place, (label, counts) in enumerate(labels.items()):
        if len(labels) <= LABELS_SHOWN or place < LABELS_SHOWN - 6 or place >= len(labels) - 5:
            table.add_row(one_line(label), *(f"{n:,}" for n in (sum(counts.values()), *counts.values())))
        elif place == LABELS_SHOWN - 6:
            table.add_row(f"… {len(labels) - LABELS_SHOWN + 1} more, which --json lists", style="dim")
    console.print(table)
