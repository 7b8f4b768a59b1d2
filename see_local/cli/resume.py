from pathlib import Path
from typing import Any

import click

from see_local.cli import options
from see_local.cli.options import PATH, option
from see_local.cli.running import show_run


@click.command()
@click.argument("run", type=PATH)
@option("--metric FILE.py:NAME", "Where the run's own metric is, if it has moved.")
@option("--model M", "The run's own model, if its folder or its name was wrong.")
@options.step
@options.placement
@options.as_json
def resume(run: Path, as_json: bool, **flags: Any) -> None:
    """Finish a run that was stopped, or show a finished one again."""
    from see_local.commands.resume import resume

    changes, data = options.model_settings(flags), options.data_settings(flags)
    show_run(lambda emit: resume(run, changes, data, emit), as_json)
