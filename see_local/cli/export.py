from pathlib import Path

import click

from see_local.cli import options
from see_local.cli.options import PATH, option
from see_local.core.settings import model_settings
from see_local.views import with_progress
from see_local.views.terminal import printable, verbatim_output

FORMATS = (
    "text to read (default); messages, the JSON that was scored; vllm, a client for one prompt; "
    "python, a folder with a client; or files, an application's prompt files."
)


@click.command()
@click.argument("run", type=PATH)
@option(
    "--format", FORMATS, click.Choice(["text", "messages", "vllm", "python", "files"]), "form", default="text"
)
@option("--output/-o DIR", "python and files: the new folder to write.", PATH)
@options.which_prompt
@options.embedder
def export(run: Path, form: str, output: Path | None, which: str, **flags: str | None) -> None:
    """Print a run's prompt, with {{column}} where a row's field goes, or write a program that uses it."""
    from see_local.commands.export import export

    if (form in {"python", "files"}) != bool(output):
        raise click.UsageError("--output DIR goes with --format python or files. Other formats are printed.")
    text = with_progress(export, run, which, form, output, model_settings(flags))
    with verbatim_output() as write:
        write(printable(text) + "\n" if output else text)
