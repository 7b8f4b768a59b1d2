"""What `eval` and `compare` found, for a person."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from see_local.views.advice import gain_text
from see_local.views.terminal import clipped, counted, one_line, place_of, plain_table, printable

LABELS_SHOWN, ROWS_SHOWN = 20, 5
HEADLINES = {"improved": "B is better", "no_proven_gain": "No proven difference", "worse": "B is worse"}


def print_evaluation(result: dict[str, Any], console: Console, least: float | None) -> None:
    line = "{score:.3f} ({metric}) on {rows} test rows of {task}, with {model}.".format_map(result)
    console.print(printable(line), soft_wrap=True)
    console.print("Its 95% interval is {low:.3f} to {high:.3f}.".format_map(result["interval"]))
    for text in (*(f"{score:.3f} ({name})" for name, score in result["scores"].items()), *_failures(result)):
        console.print(printable(text))
    if result["labels"]:
        console.print("", _labels(result["labels"]))
    if must_pass := result["must_pass"]:
        misses = must_pass["misses"]
        outcome = f"Failed: {len(misses):,} missed" if misses else "Passed: none missed"
        console.print(
            f"\n{outcome} of {counted(must_pass['rows'], 'must-pass row')}.", style=_style(not misses)
        )
        if misses:
            console.print(_rows(misses, {"Answer": "answer", "Got": "prediction"}))
    if least is not None:
        is_met = result["score"] >= least - 1e-9
        outcome = "Passed: the score is at least" if is_met else "Failed: the score is under"
        is_close = result["interval"]["low"] < least < result["interval"]["high"]
        remark = " That is within the interval, so other rows could decide otherwise." if is_close else ""
        console.print(f"\n{outcome} {least:g}.{remark}", style=_style(is_met))


def print_comparison(result: dict[str, Any], console: Console) -> None:
    figures = (
        Column(heading, justify="right") for heading in ("Score", "Tokens in", "Tokens out", "Seconds")
    )
    table = plain_table("", Column("Prompt", overflow="fold"), Column("Model", overflow="fold"), *figures)
    for side in "ab":
        own, cost = result[side], result[side]["cost"]
        costs = f"{cost['prompt_tokens']:,.0f}", f"{cost['output_tokens']:,.1f}", f"{own['seconds']:.3f}"
        table.add_row(
            side.upper(), one_line(own["name"]), one_line(str(own["model"])), f"{own['score']:.3f}", *costs
        )
    console.print(table)
    console.print(
        f"The metric is {one_line(result['b']['metric'])}. Tokens and seconds are for a row.\n", style="dim"
    )
    outcome = f": {gain_text(result['gain'])} on {counted(result['rows'], 'row')}."
    console.print(Text.assemble((HEADLINES[result["verdict"]], "bold"), outcome))
    if result["left_out"]:
        console.print(f"{counted(result['left_out'], 'row')} that either was searched on: left out.")
    for side in "ab":
        for text in _failures(result[side]):
            console.print(f"{side.upper()}: {text}", style="yellow")
    for change in ("fixed", "broken"):
        rows = result[change]
        more = f" These are the first {ROWS_SHOWN}, and --json has all." if len(rows) > ROWS_SHOWN else ""
        console.print(f"\nB has {change} {counted(len(rows), 'row')}.{more}")
        if rows:
            console.print(_rows(rows[:ROWS_SHOWN], {"Answer": "answer", "A": "a", "B": "b"}))


def _style(has_passed: bool) -> str:
    return "green" if has_passed else "bold red"


def _labels(labels: dict[str, Any]) -> Table:
    figures = (Column(heading, justify="right") for heading in ("Rows", "Precision", "Recall"))
    table, shown = plain_table(Column("Label", overflow="fold"), *figures), list(labels)
    if len(shown) > LABELS_SHOWN:
        shown = sorted(shown, key=lambda label: labels[label]["recall"])[:LABELS_SHOWN]
        table.caption = f"The lowest {LABELS_SHOWN} of {len(labels):,}. --json has all."
    for label in shown:
        rows, _, precision, recall = labels[label].values()
        table.add_row(
            one_line(label), f"{rows:,}", "" if precision is None else f"{precision:.2f}", f"{recall:.2f}"
        )
    return table


def _rows(rows: list[dict[str, Any]], keys: dict[str, str]) -> Table:
    table = plain_table(*(Column(heading, overflow="fold") for heading in ("Row", "Input", *keys)))
    for row in rows:
        table.add_row(
            place_of(row),
            clipped(" ".join(row["input"].values())),
            *(clipped(row[k] or "") for k in keys.values()),
        )
    return table


def _failures(evaluation: dict[str, Any]) -> Iterator[str]:
    failures, rows, limit = (evaluation[key] for key in ("failures", "rows", "max_output_tokens"))
    causes = {
        "truncated": f"were cut off at {limit} tokens (raise --max-output-tokens)",
        "invalid": "held no valid answer",
        "too_long": "did not fit the context (raise --max-model-len)",
        "refused": "were refused by the server",
    }
    if counts := [f"{count} of {rows} {causes[status]}" for status, count in failures.items() if count]:
        yield f"Replies: {'; '.join(counts)}."
