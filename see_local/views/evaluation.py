"""What `eval` and `compare` found, for a person."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from see_local.views.advice import gain_text, weakest
from see_local.views.terminal import counted, figures, one_line, plain_table, printable, row_cells, texts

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
        _print_gate(f"{outcome} of {counted(must_pass['rows'], 'must-pass row')}.", not misses, console)
        if misses:
            console.print(_rows(misses, {"Answer": "answer", "Got": "prediction"}))
    if least is not None:
        is_met = result["score"] >= least - 1e-9
        outcome = "Passed: the score is at least" if is_met else "Failed: the score is under"
        is_close = result["interval"]["low"] < least < result["interval"]["high"]
        remark = " That is within the interval, so other rows could decide otherwise." if is_close else ""
        _print_gate(f"{outcome} {least:g}.{remark}", is_met, console)


def print_comparison(result: dict[str, Any], console: Console) -> None:
    table = plain_table(
        "", *texts("Prompt", "Model"), *figures("Score", "Tokens in", "Tokens out", "Seconds")
    )
    for side in "ab":
        own, cost = result[side], result[side]["cost"]
        costs = f"{cost['prompt_tokens']:,.0f}", f"{cost['output_tokens']:,.1f}", f"{own['seconds']:.3f}"
        names = one_line(own["name"]), one_line(str(own["model"]))
        table.add_row(side.upper(), *names, f"{own['score']:.3f}", *costs)
    console.print(table)
    metric = one_line(result["b"]["metric"])
    console.print(f"The metric is {metric}. Tokens and seconds are for a row.\n", style="dim")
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


def _print_gate(text: str, has_passed: bool, console: Console) -> None:
    console.print(f"\n{text}", style="green" if has_passed else "bold red")


def _labels(labels: dict[str, Any]) -> Table:
    table = plain_table(*texts("Label"), *figures("Rows", "Precision", "Recall"))
    if len(labels) > LABELS_SHOWN:
        table.caption = f"The lowest {LABELS_SHOWN} of {len(labels):,}. --json has all."
    for label in weakest(labels, LABELS_SHOWN):
        own = labels[label]
        scores = ("" if own[key] is None else f"{own[key]:.2f}" for key in ("precision", "recall"))
        table.add_row(one_line(label), f"{own['rows']:,}", *scores)
    return table


def _rows(rows: list[dict[str, Any]], keys: dict[str, str]) -> Table:
    table = plain_table(*texts("Row", "Input", *keys))
    for row in rows:
        table.add_row(*row_cells(row, *keys.values()))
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
