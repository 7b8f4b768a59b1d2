"""What `doctor` found, for a person."""

from typing import Any

from rich.console import Console

from see_local.views.terminal import facts_table, figures, plain_table, printable, texts

STYLES = {"passed": "green", "failed": "red", "skipped": "dim"}
SPEED = (
    "In a second: {prompt_tokens:,.0f} prompt tokens, {output_tokens:,.0f} output tokens, "
    "or {rows:,.1f} short rows."
)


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
