"""A finished run, for a person: the prompt, its scores, the verdict and what to do next."""

import shlex
import textwrap
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from see_local.core.prompt import Prompt
from see_local.views.terminal import counted, one_line, plain_table, printable

EXAMPLES_SHOWN = 3
VERDICTS = {
    "improved": ("Improved", "bold green"),
    "no_proven_gain": ("No proven gain", "bold yellow"),
    "worse": ("Worse", "bold red"),
}
NAMES = {
    "baseline": "Starting prompt",
    "reference": "Reference",
    "best": "Best prompt",
    "short": "Short prompt",
}


def print_summary(result: dict[str, Any], console: Console) -> None:
    _print_prompt(Prompt.from_json(result["best"]["prompt"]), console)
    console.print(_scores(result))
    console.print("* Inflated by selection. The reference is the start plus random examples.", style="dim")
    console.print()
    rows = result["splits"]["test"]
    verdict = VERDICTS[result["verdict"]]
    console.print(Text.assemble(verdict, f": {gain_text(result['gain'])} on {rows} test rows."))
    console.print(f"Against the reference: {gain_text(result['gain_over_reference'])}.")
    if remark := over_reference(result):
        console.print(remark, style="yellow")
    console.print(_effort(result), style="dim")
    for warning in warnings(result):
        console.print(Text(printable(warning), "yellow"))
    run = printable(shlex.quote(result["run_dir"]))
    export = f"see-local export {run} --format messages"
    if result["recommended"] == "best":
        console.print(f"\nShip the best prompt:\n  {export}", soft_wrap=True)
        if "short" in names(result):
            console.print("Or the short one, which is within noise of it on dev:")
            console.print(f"  {export} --prompt short", soft_wrap=True)
    else:
        console.print("\nKeep the starting prompt. To see the other one:")
        console.print(f"  {export} --prompt best", soft_wrap=True)
    console.print(f"See what changed, row by row:\n  see-local report {run}", soft_wrap=True)


def names(result: dict[str, Any]) -> dict[str, str]:
    """The prompts to show. The short one is left out if it is also the best or the baseline."""
    is_another = result["short"]["id"] in {result["best"]["id"], result["baseline"]["id"]}
    return {key: name for key, name in NAMES.items() if not (key == "short" and is_another)}


def over_reference(result: dict[str, Any]) -> str:
    """What to say when it is not proven that searching beat random examples."""
    if result["verdict_over_reference"] == "improved" or not result["reference"]["prompt"]["examples"]:
        return ""
    if result["gain_over_reference"]["mean"] > 0:
        return "The search's gain over the reference is not proven: random examples may do as well."
    return "The search scored no better than the reference, which `--prompt reference` exports."


def failure_warnings(evaluation: dict[str, Any]) -> Iterator[str]:
    failures, rows, limit = (evaluation[key] for key in ("failures", "rows", "max_output_tokens"))
    causes = {
        "truncated": f"were cut off at {limit} tokens (raise --max-output-tokens)",
        "invalid": "held no valid answer",
        "too_long": "did not fit the context (raise --max-model-len)",
    }
    if counts := [f"{count} of {rows} {causes[status]}" for status, count in failures.items() if count]:
        yield f"Replies: {'; '.join(counts)}."


def _print_prompt(prompt: Prompt, console: Console) -> None:
    layout = "as chat turns" if prompt.layout == "turns" else "in one message"
    details = f"{counted(len(prompt.examples), 'example')} {layout}" if prompt.examples else "no examples"
    opener = f", reply opens with “{one_line(prompt.prefill)}”" if prompt.prefill else ""
    console.print(Text.assemble(("Best prompt", "bold"), f" ({details}{opener})"))
    instruction = printable(prompt.outline) or "(no instruction)"
    console.print(Text(textwrap.indent(instruction, "  ")), soft_wrap=True)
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
    for heading in ("Test", "Dev*", "Examples", "Tokens", "Cut off", "Invalid"):
        table.add_column(heading, justify="right")
    for key, name in names(result).items():
        entry = result[key]
        table.add_row(
            name,
            f"{entry['test']:.2f}",
            f"{entry['dev']:.2f}" if "dev" in entry else "",
            str(len(entry["prompt"]["examples"])),
            f"{entry['tokens']:,}",
            *(
                f"{entry['failures'][name] / result['splits']['test']:.0%}"
                for name in ("truncated", "invalid")
            ),
            style="bold" if key == result["recommended"] else "",
        )
    return table


def gain_text(gain: dict[str, Any]) -> str:
    mean, low, high = (f"{100 * gain[key]:+.1f}" for key in ("mean", "low", "high"))
    return f"{mean} points (95% interval {low} to {high})"


def _effort(result: dict[str, Any]) -> str:
    usage = result["usage"]
    proposed, usable = (sum(entry[key] for entry in result["operators"]) for key in ("proposed", "usable"))
    cached = usage["cached_tokens"] / max(1, usage["prompt_tokens"])
    return (
        f"Searched for {usage['search_seconds']:.0f} s: {usable} of {counted(proposed, 'proposal')} usable, "
        f"{cached:.0%} of prompt tokens cached."
    )


def warnings(result: dict[str, Any]) -> Iterator[str]:
    yield from result["findings"]
    yield from result["warnings"]
    if result["stop_reason"] in {"max_time", "max_tokens"} and not all(result["rounds"]):
        yield "The budget ran out before every phase had finished a round. Raise --max-time or --max-tokens."
    if any(result[key]["failures"]["truncated"] for key in NAMES):
        limit = result["max_output_tokens"]
        yield f"A reply that is cut off at {limit} tokens scores 0. --max-output-tokens allows more."
    for key, name in names(result).items():
        if too_long := result[key]["failures"]["too_long"]:
            yield f"{name}: {counted(too_long, 'test row')} did not fit, and scored 0. Raise --max-model-len."
