"""What `optimize` and `resume` share: showing a run, and saying how to go on if it stops."""

import shlex
from collections.abc import Callable
from typing import Any

import click

from see_local.core.events import Emit, Event, RoundEnded, RunOpened, VerdictSaved
from see_local.program import InputError
from see_local.views import progress_view
from see_local.views.advice import advice, rivals_ahead, verdict_text
from see_local.views.summary import print_summary
from see_local.views.terminal import printable, show


def show_run(run: Callable[[Emit], dict[str, Any]], as_json: bool) -> None:
    from see_local.runs.folder import MANIFEST

    latest: dict[type, Any] = {}
    try:
        with progress_view() as view:

            def emit(event: Event) -> None:
                latest[type(event)] = event
                view(event)

            result = run(emit)
    except BaseException as error:
        opened = latest.get(RunOpened)
        if opened and (opened.path / MANIFEST).exists() and not isinstance(error, InputError):
            path = shlex.quote(str(opened.path))
            if saved := latest.get(VerdictSaved):
                error.add_note(f"The verdict is saved. {verdict_text(saved.record)}")
                error.add_note(f"  see-local export {path}")
            elif standing := latest.get(RoundEnded):
                score = standing.leaders[0].dev
                error.add_note(f"The best prompt so far is saved ({score:.2f} on dev, not yet tested):")
                error.add_note(f"  see-local export {path}")
            error.add_note(f"To continue:\n  see-local resume {path}")
        raise
    if as_json:
        for warning in [*result["warnings"], *rivals_ahead(result)]:
            click.echo(printable(f"Warning: {warning}"), err=True)
        if not (given := advice(result)).ship:
            click.echo(f"{given.action}. {given.reason}", err=True)
    show(result, as_json, print_summary)
