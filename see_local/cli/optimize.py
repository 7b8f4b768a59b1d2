import json
from pathlib import Path
from typing import Any

import click

from see_local.cli import ape_options, options
from see_local.cli.options import NATURAL, PATH, POSITIVE
from see_local.cli.running import show_run
from see_local.core.settings import ModelSettings, SearchSettings, duration, settings_from
from see_local.views import progress_view
from see_local.views.plan import print_plan
from see_local.views.terminal import results_console


class MethodChoice(click.Choice[str]):
    """Looks the methods up only when it must, because importing the search would slow `--help` down."""

    def __init__(self) -> None:
        self.case_sensitive = True

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        from see_local.search.methods import RECIPES

        return tuple(RECIPES)


@click.command()
@click.argument("task", required=False)
@options.instruction
@click.option(
    "--max-time",
    type=duration,
    metavar="T",
    help="Limit on the search, like 90s or 10m. [default: 5m]",
)
@click.option("--max-tokens", type=POSITIVE, metavar="N", help="Limit on the search's tokens, cached or not.")
@options.model
@options.data
@click.option("--method", type=MethodChoice(), metavar="NAME", help="see or ape. [default: see]")
@click.option(
    "--proposer",
    "proposers",
    multiple=True,
    metavar="M|URL",
    help="A model, or a server, that writes the prompts. Repeatable. [default: --model]",
)
@ape_options.flags
@click.option(
    "--no-extensions",
    is_flag=True,
    help="SEE: run the published algorithm, which searches only the instruction.",
)
@click.option("--seed", type=NATURAL, metavar="N", help="Seed for the search. [default: 0]")
@click.option("--max-examples", type=NATURAL, metavar="K", help="Most examples in a prompt. [default: 100]")
@click.option(
    "--max-prompt-tokens", type=POSITIVE, metavar="N", help="Longest prompt, without the row. [default: 4096]"
)
@options.max_output_tokens
@click.option("--from", "from_run", type=PATH, metavar="RUN", help="Also start from this run's best prompts.")
@click.option(
    "--run-dir", type=PATH, metavar="DIR", help="Where to keep the run. [default: a new folder in see-runs/]"
)
@click.option(
    "--dry-run", is_flag=True, help="Print the plan and its expected cost, without loading weights."
)
@options.as_json
def optimize(
    task: str | None, run_dir: Path | None, from_run: Path | None, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Search for a better prompt, then test it on held-out rows.

    TASK is a data file, a task.toml, a folder with train, dev and test files, or a name from
    `see-local tasks list`. Left out, it is ./task.toml if there is one, and else the demo.
    """
    from see_local.workflows import optimize as workflow
    from see_local.workflows.dry_run import dry_run as plan_for

    flags["extensions"] = not flags["no_extensions"]
    flags["ape"] = ape_options.settings(flags)
    data, model = options.data_settings(flags), settings_from(ModelSettings, flags)
    search = settings_from(SearchSettings, flags)
    if dry_run:
        with progress_view() as emit:
            plan = plan_for(task, data, model, search, emit)
        if as_json:
            click.echo(json.dumps(plan, indent=2))
        else:
            print_plan(plan, results_console())
        return
    show_run(
        lambda emit: workflow.optimize(
            task, data, model, search, run_dir=run_dir, from_run=from_run, emit=emit
        ),
        as_json,
    )
