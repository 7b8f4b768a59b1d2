from typing import Any

import click

from see_local.cli import options
from see_local.cli.options import option
from see_local.views import with_progress
from see_local.views.preparing import print_audit
from see_local.views.terminal import show


@click.command()
@click.argument("task", required=False)
@options.data
@options.embedder
@option("--offline", "Never download an embedder.")
@options.trust_remote_code
@options.as_json
def audit(task: str | None, as_json: bool, **flags: Any) -> None:
    """Rank the labels that are likely wrong. It loads no language model, and changes nothing."""
    from see_local.commands.audit import audit

    data, model = options.data_settings(flags), options.model_settings(flags)
    show(with_progress(audit, task, data, model), as_json, print_audit)
