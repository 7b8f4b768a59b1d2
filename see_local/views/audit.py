"""What `audit` found, for a person."""

from typing import Any

from rich.console import Console
from rich.table import Column

from see_local.views.terminal import clipped, counted, one_line, place_of, plain_table

SHOWN = 20


def print_audit(audit: dict[str, Any], console: Console) -> None:
    suspects = audit["suspects"]
    strong = sum(each["is_strong"] for each in suspects)
    of_them = f", {strong:,} of them strongly" if suspects else ""
    console.print(
        f"A classifier disagrees with {len(suspects):,} of {counted(audit['rows'], 'row')}{of_them}.",
        style="bold",
    )
    if suspects:
        columns = (Column(heading, overflow="fold") for heading in ("Row", "Input", "Label", "Suggestion"))
        table = plain_table(*columns, Column("Doubt", no_wrap=True))
        for each in suspects[:SHOWN]:
            texts = map(clipped, [" ".join(each["input"].values()), each["answer"], each["suggestion"]])
            doubt = f"{each['doubt']:.2f}{' strong' * each['is_strong']}"
            table.add_row(place_of(each), *texts, doubt)
        console.print(table)
        more = f"These are the first {SHOWN}, and --json has all. " if len(suspects) > SHOWN else ""
        console.print(
            f"{more}Each row was predicted without its own label. Where the doubt is not strong, "
            "the classifier is usually the one that is wrong.",
            style="dim",
        )
    for pair in audit["mixed_pairs"]:
        one, other = map(one_line, pair["labels"])
        console.print(
            f"\nThe rows can't tell {one} from {other}: {pair['mixed']:,} of their {pair['rows']:,} "
            "rows look like the other's. Merge the two, or say in the prompt how they differ.",
            style="yellow",
        )
