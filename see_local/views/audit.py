"""What `audit` found, for a person."""

from typing import Any

from rich.console import Console
from rich.table import Column

from see_local.views.terminal import clipped, counted, one_line, place_of, plain_table

SHOWN = 20


def print_audit(audit: dict[str, Any], console: Console) -> None:
    suspects = audit["suspects"]
    more = f" These are the first {SHOWN}, and --json has all." if len(suspects) > SHOWN else ""
    console.print(
        f"{len(suspects):,} of {counted(audit['rows'], 'row')} may have a wrong label.{more}", style="bold"
    )
    if suspects:
        columns = (Column(heading, overflow="fold") for heading in ("Row", "Input", "Label", "Suggestion"))
        table = plain_table(*columns, Column("Doubt", justify="right"))
        for each in suspects[:SHOWN]:
            texts = map(clipped, [" ".join(each["input"].values()), each["answer"], each["suggestion"]])
            table.add_row(place_of(each), *texts, f"{each['doubt']:.2f}")
        console.print(table)
        console.print(
            "A classifier that never saw the row disagrees with it. It can be wrong too.", style="dim"
        )
    for pair in audit["mixed_pairs"]:
        one, other = map(one_line, pair["labels"])
        console.print(
            f"\nThe rows can't tell {one} from {other}: {pair['mixed']:,} of their {pair['rows']:,} "
            "rows look like the other's. Merge the two, or say in the prompt how they differ.",
            style="yellow",
        )
