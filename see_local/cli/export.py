import json
from pathlib import Path

import click

from see_local.cli import options
from see_local.cli.options import PATH, option
from see_local.views.plain import note_text
from see_local.views.terminal import verbatim_output

FORMATS = "text to read (default); messages, the JSON that was scored; or vllm, a client for vLLM's server."


@click.command()
@click.argument("run", type=PATH)
@option("--format", FORMATS, click.Choice(["text", "messages", "vllm"]), "form", default="text")
@options.which_prompt
def export(run: Path, form: str, which: str) -> None:
    """Print a run's prompt, with {{column}} where a row's field goes."""
    from see_local.runs.export import export_client, export_messages, export_text
    from see_local.runs.folder import RunFolder

    folder = RunFolder.existing(run)
    program = folder.program(which)
    if caveat := folder.caveat(which):
        click.echo(note_text(caveat), err=True)
    if form == "text":
        text = export_text(program, folder.task().columns) + "\n"
    else:
        exported = export_messages(program, folder)
        text = export_client(exported) if form == "vllm" else json.dumps(exported, indent=2) + "\n"
    with verbatim_output() as write:
        write(text)
