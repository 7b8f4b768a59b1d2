import json
from pathlib import Path

import click

from see_local.cli import options
from see_local.cli.options import PATH, option
from see_local.core.settings import ModelSettings, settings_from
from see_local.views import progress_view
from see_local.views.terminal import printable, verbatim_output

FORMATS = (
    "text to read (default); messages, the JSON that was scored; vllm, a client for one prompt; "
    "or python, a folder with a client for any program."
)


@click.command()
@click.argument("run", type=PATH)
@option("--format", FORMATS, click.Choice(["text", "messages", "vllm", "python"]), "form", default="text")
@option("--output/-o DIR", "python: the new folder to write.", PATH)
@options.which_prompt
@options.embedder
def export(run: Path, form: str, output: Path | None, which: str, **flags: str | None) -> None:
    """Print a run's prompt, with {{column}} where a row's field goes, or write a program that uses it."""
    from see_local.runs.export import export_client, export_messages, export_text
    from see_local.runs.folder import RunFolder
    from see_local.workflows.shipping import export_python

    if (form == "python") != bool(output):
        raise click.UsageError("--format python and --output DIR go together. Other formats are printed.")
    folder = RunFolder.existing(run)
    program = folder.program(which)
    if caveat := folder.caveat(which):
        with progress_view() as emit:
            emit(caveat)
    if output:
        with progress_view() as emit:
            written = export_python(program, folder, output, settings_from(ModelSettings, flags), emit)
        click.echo(printable(str(written)))
        return
    if form == "text":
        text = export_text(program, folder.task().columns, folder.manifest().columns.history) + "\n"
    elif form == "vllm":
        text = export_client(
            export_messages(program, folder), folder.task().offers_tools(program.decoding.tools)
        )
    else:
        text = json.dumps(export_messages(program, folder), indent=2, ensure_ascii=False) + "\n"
    with verbatim_output() as write:
        write(text)
