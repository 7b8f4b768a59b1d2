"""What `doctor` found, for a person."""

from typing import Any

from rich.console import Console
from rich.table import Column, Table

from see_local.views.terminal import plain_table, printable


def print_examination(found: dict[str, Any], console: Console) -> None:
    facts = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    facts.add_row("see-local", "{version}, on Python {python}".format_map(found))
    facts.add_row("System", found["platform"])
    facts.add_row("GPU", found["gpu"] or "none")
    facts.add_row("Driver", found["driver"] or "none")
    facts.add_row("Memory", "{free_memory_gb} of {memory_gb} GB free; models use {dtype}".format_map(found))
    facts.add_row("Disk", "{free_disk_gb} GB free".format_map(found))
    for engine in found["engines"]:
        facts.add_row(f"Engine {engine['name']}", engine["obstacle"] or f"ready ({engine['build']})")
    models = plain_table("Model", Column("GB", justify="right"), "Here", "Fits")
    for model in found["models"]:
        models.add_row(
            printable(model["alias"]),
            f"{model['memory_gb']:g}" if model["memory_gb"] else "",
            *({True: "yes", False: "no", None: "?"}[model[key]] for key in ("present", "fits")),
            style="" if model["present"] else "dim",
        )
    console.print(facts, "", models, "")
    for problem in found["problems"]:
        console.print(problem["problem"], style="yellow", soft_wrap=True)
        console.print(f"  {problem['remedy']}", soft_wrap=True)
    if not found["problems"]:
        console.print("No problems found.", style="green")
