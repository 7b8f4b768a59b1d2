"""A finished run, for a person: the prompt, its scores, the verdict and what to do next."""

import shlex
import textwrap
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from see_local.program import Prompt
from see_local.views.advice import (
    NAMES,
    adaptation,
    advice,
    compared,
    compared_by,
    example_count,
    gain_text,
    headline,
    names,
    over_reference,
    prompts_of,
    remarks,
    tested_rows,
    warnings,
)
from see_local.views.reasoning import reasoning_notes
from see_local.views.terminal import counted, one_line, plain_table, print_prose, printable

EXAMPLES_SHOWN, LABELS_SHOWN = 3, 12
STYLES = {"improved": "bold green", "no_proven_gain": "bold yellow", "worse": "bold red"}


def print_summary(result: dict[str, Any], console: Console) -> None:
    for step, prompt in prompts_of(result["best"]).items():
        if prompt:
            _print_prompt(f"Step {step}" if step else "Best prompt", prompt, console)
        else:
            console.print(Text.assemble((f"Step {step}", "bold"), " (your function)\n"))
    if adapted := adaptation(result):
        console.print(printable(adapted) + "\n")
    console.print(_scores(result))
    console.print(f"* Inflated, because these {result['dev_rows']:,} dev rows chose the winner.", style="dim")
    if "reference" in names(result):
        console.print("The reference is the starting prompt plus random examples.", style="dim")
    if classifier := result["classifier"]:
        source = printable(compared_by(classifier["embedder"]))
        console.print(f"The classifier uses no language model ({source}).", style="dim")
    console.print()
    if result["best"]["scores"]:
        console.print(_named_scores(result), "")
    if result["best"]["labels"]:
        console.print(_recalls(result), "")
    verdict, rows = result["verdict"], result["splits"]["test"]
    title = (headline(result), STYLES[verdict] if advice(result).ship else "bold")
    sampled = f", drawn from {rows + untested:,}" if (untested := result["untested_rows"]) else ""
    console.print(
        Text.assemble(title, f": {gain_text(result['gain'])} on {tested_rows(rows, result)}{sampled}.")
    )
    if "reference" in names(result):
        console.print(f"Against the reference: {gain_text(result['gain_over_reference'])}.")
    if over_classifier := result["gain_over_classifier"]:
        console.print(f"Against the classifier: {gain_text(over_classifier)}.")
    if remark := over_reference(result):
        console.print(remark, style="yellow")
    for note in (*remarks(result), *reasoning_notes(result)):
        console.print(note)
    console.print(_effort(result), style="dim")
    for warning in warnings(result):
        console.print(Text(printable(warning), "yellow"))
    _print_next_steps(result, console)


def _print_next_steps(result: dict[str, Any], console: Console) -> None:
    run, (ship, action, reason) = printable(shlex.quote(result["run_dir"])), advice(result)
    form = "python --output program" if result["best"].keys() & {"adaptive", "steps"} else "messages"
    export, steps = f"see-local export {run} --format {form}", {}
    console.print(
        Text.assemble("\n", (f"{action}.", "bold" if ship else "bold red"), reason and f" {reason}")
    )
    if ship and result["recommended"] == "baseline":
        steps["To see the other one"] = f"{export} --prompt best"
    elif ship:
        console.print(f"  {export}", soft_wrap=True)
    if ship and result["recommended"] == "best" and "short" in names(result):
        steps["Or the short one, which is within noise of it on dev"] = f"{export} --prompt short"
    if result["unlabelled"]:
        steps["The rows that are most worth labelling next"] = printable(f"{result['run_dir']}/to-label.csv")
    for purpose, command in (steps | {"See what changed, row by row": f"see-local report {run}"}).items():
        console.print(f"{purpose}:\n  {command}", soft_wrap=True)


def _named_scores(result: dict[str, Any]) -> Table:
    keys = compared(result)
    table = plain_table(
        Column("Score", overflow="fold"), *(Column(NAMES[key], justify="right") for key in keys)
    )
    for name in result["best"]["scores"]:
        table.add_row(one_line(name), *(f"{result[key]['scores'].get(name, 0):.2f}" for key in keys))
    return table


def _recalls(result: dict[str, Any]) -> Table:
    """With many labels, those that the recommended prompt finds least often."""
    keys, labels = compared(result), result[result["recommended"]]["labels"]
    figures = (Column(heading, justify="right") for heading in ("Rows", *(NAMES[key] for key in keys)))
    table = plain_table(Column("Recall", overflow="fold"), *figures)
    shown = list(labels)
    if len(shown) > LABELS_SHOWN:
        shown = sorted(shown, key=lambda label: labels[label]["recall"])[:LABELS_SHOWN]
        table.caption = f"The lowest {LABELS_SHOWN} of {len(labels):,} labels. The report has all."
    for label in shown:
        recalls = (f"{result[key]['labels'][label]['recall']:.2f}" for key in keys)
        table.add_row(one_line(label), f"{labels[label]['rows']:,}", *recalls)
    return table


def _print_prompt(title: str, prompt: Prompt, console: Console) -> None:
    layout = "as chat turns" if prompt.layout == "turns" else "in one message"
    details = f"{counted(len(prompt.examples), 'example')} {layout}" if prompt.examples else "no examples"
    opener = f", reply opens with “{one_line(prompt.prefill)}”" if prompt.prefill else ""
    reasoning = ", with reasoning" if prompt.reasoning else ""
    console.print(Text.assemble((title, "bold"), f" ({details}{opener}{reasoning})"))
    instruction = printable(prompt.outline) or "(no instruction)"
    print_prose(Text(textwrap.indent(instruction, "  ")), console)
    for name, description in prompt.descriptions:
        print_prose(Text(printable(f"  Tool {name}: {description}")), console)
    for example in prompt.examples[:EXAMPLES_SHOWN]:
        text, answer = Text(one_line(example.text)), Text(one_line(example.answer))
        answer.truncate(console.width // 3, overflow="ellipsis")
        text.truncate(console.width - answer.cell_len - 7, overflow="ellipsis")
        console.print(Text.assemble("  ", text, " → ", answer), style="dim")
    if len(prompt.examples) > EXAMPLES_SHOWN:
        console.print(f"  and {len(prompt.examples) - EXAMPLES_SHOWN} more", style="dim")
    console.print()


def _scores(result: dict[str, Any]) -> Table:
    table = plain_table(f"Metric: {one_line(result['metric'])}")
    for heading in (
        "Estimate" if result["is_estimate"] else "Test",
        "Dev*",
        "Examples",
        "Tokens",
        "Cut off",
        "Invalid",
    ):
        table.add_column(heading, justify="right")
    for key, name in names(result).items():
        entry = result[key]
        table.add_row(
            name,
            f"{entry['test']:.2f}",
            f"{entry['dev']:.2f}" if "dev" in entry else "",
            example_count(entry),
            f"{entry['tokens']:,}",
            *(
                f"{entry['failures'][name] / result['splits']['test']:.0%}"
                for name in ("truncated", "invalid")
            ),
            style="bold" if key == result["recommended"] else "",
        )
    if classifier := result["classifier"]:
        table.add_row("Classifier alone", f"{classifier['test']:.2f}")
    if result["constant"] and result["constant"]["answer"]:
        table.add_row("Commonest answer", f"{result['constant']['test']:.2f}")
    return table


def _effort(result: dict[str, Any]) -> str:
    usage = result["usage"]
    proposed, usable = (sum(entry[key] for entry in result["operators"]) for key in ("proposed", "usable"))
    share = usage["cached_tokens"] / max(1, usage["prompt_tokens"])
    cached = f", {share:.0%} of prompt tokens cached" if share else ""  # Some servers don't report it.
    seconds = result["seconds"]
    return (
        f"Searched for {usage['search_seconds']:.0f} s: "
        f"{usable} of {counted(proposed, 'proposal')} usable{cached}."
    ) + (f" Loading took {seconds['load']:.0f} s, and testing {seconds['test']:.0f} s." if seconds else "")
