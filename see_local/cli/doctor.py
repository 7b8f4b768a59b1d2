import click

from see_local.cli import options
from see_local.views.doctor import print_examination
from see_local.views.terminal import show


@click.command()
@options.as_json
def doctor(as_json: bool) -> None:
    """Show what this machine can run, and what to do about each problem."""
    from see_local.models.doctor import examine

    show(examine(), as_json, print_examination)
