from typing import Any

import click

from see_local.cli import options
from see_local.cli.options import option
from see_local.core.settings import ModelSettings, settings_from
from see_local.views import progress_view
from see_local.views.audit import print_audit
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
    from see_local.commands import audit as workflow

    with progress_view() as emit:
        result = workflow.audit(task, options.data_settings(flags), settings_from(ModelSettings, flags), emit)
    show(result, as_json, print_audit)
