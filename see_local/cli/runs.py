from pathlib import Path

import click

from see_local.cli import options
from see_local.views import show
from see_local.views.summary import print_runs

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@options.command()
@click.argument("folder", type=FOLDER, required=False, metavar="[DIR]")
def runs(folder: Path | None, as_json: bool) -> None:
    """List past runs, the newest first. DIR is see-runs/ by default."""
    from see_local.runs.folder import RUNS, list_runs

    show(list_runs(folder or RUNS), as_json, print_runs)
