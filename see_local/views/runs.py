"""The list of past runs, for a person."""

from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Column

from see_local.views.advice import headline
from see_local.views.terminal import one_line, plain_table


def print_runs(runs: list[dict[str, Any]], console: Console) -> None:
    if not runs:
        console.print("There are no runs here. `see-local optimize` keeps its runs in see-runs/.")
        return
    texts = (Column(heading, overflow="fold") for heading in ("Task", "Model", "Date"))
    table = plain_table(Column("Run", no_wrap=True), *texts, Column("Score", justify="right"), "Verdict")
    for run in runs:
        names = (Path(run["run_dir"]).name, run["task"] or "", (run["model"] or "").rpartition("/")[2])
        score = "" if run["score"] is None else f"{run['score']:.2f}"
        table.add_row(*map(one_line, names), run["date"][:16].replace("T", " "), score, _verdict(run))
    console.print(table)
    console.print("The score is the recommended prompt's. `latest` names the first of these.", style="dim")


def _verdict(run: dict[str, Any]) -> str:
    if not run["verdict"]:
        return "Can't be opened" if run["error"] else "Unfinished"
    return headline(run) + (", don't ship" if run["ship"] is False else "")
