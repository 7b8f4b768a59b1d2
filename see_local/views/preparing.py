"""What `check`, `audit`, `doctor` and a dry run find out before a search, for a person."""

from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from see_local.views import terminal
from see_local.views.terminal import (
    counted,
    facts_table,
    figures,
    one_line,
    plain_table,
    print_prose,
    printable,
    texts,
)

LABELS_SHOWN, ROWS_SHOWN = 20, 20
WORK = ("candidates", "calls", "prompt_tokens", "output_tokens")
REPLIES = {"labels": "constrained to the labels", "schema": "constrained to a JSON Schema", None: "free text"}
ALL_CLEAR = {
    "duplicates": "duplicates",
    "conflicts": "conflicting answers",
    "leaks": "leaks between splits",
    "too_long": "rows too long for the model",
}

STYLES = {"passed": "green", "failed": "red", "skipped": "dim"}
SPEED = (
    "In a second: {prompt_tokens:,.0f} prompt tokens, {output_tokens:,.0f} output tokens, "
    "or {rows:,.1f} short rows."
)


def print_checkup(checkup: dict[str, Any], console: Console) -> None:
    sizes = ", ".join(f"{size:,} {split}" for split, size in checkup["splits"].items())
    facts = {
        "Rows": f"{checkup['rows']:,}: {sizes}",
        "Input": ", ".join(checkup["input_columns"]),
        "Answer": checkup["answer_column"] or "(none)",
        **({"Steps": " → ".join(checkup["steps"])} if checkup["steps"] else {}),
        "Metric": checkup["metric"],
        "Replies": REPLIES[checkup["constraint"]],
    }
    console.print(terminal.facts_table({name: one_line(fact) for name, fact in facts.items()}))
    if checkup["labels"]:
        console.print("", _labels(checkup["labels"]))
    console.print()
    for finding in checkup["findings"]:
        print_prose(Text(printable(f"Warning: {finding['message']}"), "yellow"), console)
    found = {finding["kind"] for finding in checkup["findings"]}
    if clear := [what for kind, what in ALL_CLEAR.items() if kind not in found]:
        print_prose(Text(f"None found: {', '.join(clear)}.", "green"), console)
    print_prose(Text(checkup["power"]), console)


def _labels(labels: dict[str, dict[str, int]]) -> Table:
    table = plain_table(*texts(counted(len(labels), "label")), *figures("All", "Train", "Dev", "Test"))
    for place, (label, counts) in enumerate(labels.items()):
        if len(labels) <= LABELS_SHOWN or place < LABELS_SHOWN - 6 or place >= len(labels) - 5:
            table.add_row(one_line(label), *(f"{n:,}" for n in (sum(counts.values()), *counts.values())))
        elif place == LABELS_SHOWN - 6:
            table.add_row(f"… {len(labels) - LABELS_SHOWN + 1} more, which --json lists", style="dim")
    return table


def print_audit(audit: dict[str, Any], console: Console) -> None:
    suspects, rows = audit["suspects"], counted(audit["rows"], "row")
    strong = f", {sum(each['is_strong'] for each in suspects):,} of them strongly" if suspects else ""
    console.print(f"A classifier disagrees with {len(suspects):,} of {rows}{strong}.", style="bold")
    if suspects:
        table = plain_table(*texts("Row", "Input", "Label", "Suggestion"), Column("Doubt", no_wrap=True))
        for each in suspects[:ROWS_SHOWN]:
            doubt = f"{each['doubt']:.2f}{' strong' * each['is_strong']}"
            table.add_row(*terminal.row_cells(each, "answer", "suggestion"), doubt)
        console.print(table)
        more = f"These are the first {ROWS_SHOWN}, and --json has all. " if len(suspects) > ROWS_SHOWN else ""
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


def print_plan(plan: dict[str, Any], console: Console) -> None:
    proposers = f", with prompts written by {', '.join(plan['proposers'])}" if plan["proposers"] else ""
    title = f"{plan['method'].upper()} on {plan['task']}, for {plan['model']} on {plan['engine']}{proposers}"
    console.print(printable(title) + "\n", style="bold")
    table = plain_table("Expected", *figures(*(key.replace("_", " ").capitalize() for key in WORK)))
    lines = [(f"  {phase['name']}", phase) for phase in plan["phases"]]
    for name, work in [*lines, ("Search", plan["search"]), ("Test pass", plan["test"])]:
        table.add_row(name, *(f"{work[key]:,}" for key in WORK))
    console.print(table)
    console.print("\nA call is one request. Most prompt tokens are read from the prefix cache.", style="dim")
    if plan["max_time"]:
        again = " With time to spare, it repeats all phases but the first." if plan["repeats"] else ""
        limit = terminal.clock(plan["max_time"])
        console.print(f"The search ends by {limit}, and does less on slow hardware.{again}", style="dim")
    console.print("No weights were loaded, and nothing was written.", style="dim")


def print_examination(found: dict[str, Any], console: Console) -> None:
    facts = {
        "see-local": "{version}, on Python {python}".format_map(found),
        "System": found["platform"],
        "GPU": found["gpu"] or "none",
        "Driver": found["driver"] or "none",
        "Memory": "{free_memory_gb} of {memory_gb} GB free; models use {dtype}".format_map(found),
        "Disk": "{free_disk_gb} GB free".format_map(found),
    }
    for engine in found["engines"]:
        facts[f"Engine {engine['name']}"] = engine["obstacle"] or f"ready ({engine['build']})"
    build, cluster = found["ray"]["build"], printable(found["ray"]["cluster"] or "this machine")
    facts["Replicas"] = f"ready ({build}), on {cluster}" if build else "Ray is not installed"
    models = plain_table("Model", *figures("GB"), "Here", "Fits")
    for model in found["models"]:
        models.add_row(
            printable(model["alias"]),
            f"{model['memory_gb']:g}" if model["memory_gb"] else "",
            *({True: "yes", False: "no", None: "?"}[model[key]] for key in ("present", "fits")),
            style="" if model["present"] else "dim",
        )
    console.print(facts_table(facts), "", models, "")
    for problem in found["problems"]:
        console.print(problem["problem"], style="yellow", soft_wrap=True)
        console.print(f"  {problem['remedy']}", soft_wrap=True)
    if not found["problems"]:
        console.print("No problems found.", style="green")
    if found["self_test"]:
        _print_self_test(found, console)


def _print_self_test(found: dict[str, Any], console: Console) -> None:
    test = found["self_test"]
    checks = plain_table("Check", "Result", *texts(""))
    for check in test["checks"]:
        state = check["state"]
        checks.add_row(check["name"], state, printable(check["detail"]), style=STYLES[state])
    console.print("", checks, "", SPEED.format_map(test["speed"]), "", "For a bug report:", sep="\n")
    builds = [each["build"] for each in (*found["engines"], found["ray"]) if each["build"]]
    precision = [test[key] for key in ("dtype", "quantization") if test[key]]
    lines = [
        "see-local {version}; Python {python}; {platform}".format_map(found),
        "; ".join([*builds, f"transformers {found['transformers']}"]),
        f"{found['gpu'] or 'No GPU'}; driver {found['driver'] or 'none'}; {found['memory_gb']} GB",
        "; ".join([test["model"], test["engine"], *precision, f"context {test['context']}"]),
        f"Loaded in {test['load_seconds']} s. {SPEED.format_map(test['speed'])}",
        *("{name}: {state} ({detail})".format_map(check) for check in test["checks"]),
    ]
    console.print(printable("\n".join(["```", *lines, "```"])), soft_wrap=True)
