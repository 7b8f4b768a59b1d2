from typing import Any

import click

from see_local.cli import options
from see_local.core.settings import model_settings
from see_local.views import show, with_progress
from see_local.views.findings import print_audit


@options.command()
@click.argument("task", required=False)
@options.rows
@options.embedder
@options.option("--offline", "Never download an embedder.")
@options.trust_remote_code
def audit(task: str | None, as_json: bool, **flags: Any) -> None:
    """Rank the labels that are likely wrong. It loads no language model, and changes nothing."""
    from see_local.commands.audit import audit

    data, model = options.data_settings(flags), model_settings(flags)
    show(with_progress(audit, task, data, model), as_json, print_audit)
