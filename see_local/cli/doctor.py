import json

import click

from see_local.cli import options
from see_local.views.doctor import print_examination
from see_local.views.terminal import results_console


@click.command()
@options.as_json
def doctor(as_json: bool) -> None:
    """Show what this machine can run, and what to do about each problem."""
    from see_local.models.doctor import examine

    if as_json:
        click.echo(json.dumps(examine(), indent=2))
    else:
        print_examination(examine(), results_console())
