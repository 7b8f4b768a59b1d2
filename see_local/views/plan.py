"""A dry run's plan, for a person."""

from typing import Any

from rich.console import Console
from rich.table import Column

from see_local.views.terminal import clock, plain_table, printable

FIGURES = ("candidates", "calls", "prompt_tokens", "output_tokens")


def print_plan(plan: dict[str, Any], console: Console) -> None:
    proposers = f", with prompts written by {', '.join(plan['proposers'])}" if plan["proposers"] else ""
    title = f"{plan['method'].upper()} on {plan['task']}, for {plan['model']} on {plan['engine']}{proposers}"
    console.print(printable(title) + "\n", style="bold")
    figures = (Column(key.replace("_", " ").capitalize(), justify="right") for key in FIGURES)
    table = plain_table("Expected", *figures)
    lines = [(f"  {phase['name']}", phase) for phase in plan["phases"]]
    for name, work in [*lines, ("Search", plan["search"]), ("Test pass", plan["test"])]:
        table.add_row(name, *(f"{work[key]:,}" for key in FIGURES))
    console.print(table)
    console.print("\nA call is one request. Most prompt tokens are read from the prefix cache.", style="dim")
    if plan["max_time"]:
        again = " With time to spare, it repeats all phases but the first." if plan["repeats"] else ""
        limit = clock(plan["max_time"])
        console.print(f"The search ends by {limit}, and does less on slow hardware.{again}", style="dim")
    console.print("No weights were loaded, and nothing was written.", style="dim")
