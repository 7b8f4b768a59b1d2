import json
from typing import Any

import click

from see_local.cli import options
from see_local.core.settings import model_settings
from see_local.program import InputError
from see_local.views import show, with_progress
from see_local.views.findings import print_checkup


@options.command()
@click.argument("task", required=False)
@options.option("--rows", "Only print every row as it is read, one JSON object a line.")
@options.instruction
@options.data
@options.option("--model M", "Count tokens as this model does. No weights are loaded.")
@options.max_model_len
@options.trust_remote_code
@options.max_output_tokens
def check(task: str | None, rows: bool, max_output_tokens: int | None, as_json: bool, **flags: Any) -> None:
    """Show how a task is read and split, and what is wrong with its rows."""
    from see_local.commands.check import check, rows_as_read

    data = options.data_settings(flags)
    if rows:
        click.echo("\n".join(json.dumps(row.to_json()) for row in with_progress(rows_as_read, task, data)))
        return
    checkup = with_progress(check, task, data, model_settings(flags), max_output_tokens)
    show(checkup, as_json, print_checkup)
    if checkup["obstacle"]:
        raise InputError(checkup["obstacle"])
