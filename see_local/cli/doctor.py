from typing import Any

from see_local.cli import options
from see_local.core.settings import model_settings
from see_local.program import InputError, SeeLocalError
from see_local.views import show, with_progress
from see_local.views.findings import print_examination

FAILED_CHECK = "The engine failed a check, so its scores can't be trusted. Try another --engine."


@options.command()
@options.option("--run", "Also load a model, check its engine and measure its speed.")
@options.model
def doctor(run: bool, as_json: bool, **flags: Any) -> None:
    """Show what this machine can run, and what to do about each problem."""
    from see_local.models.doctor import examine

    model = model_settings(flags)
    if model.model_fields_set and not run:
        raise InputError("Only the self-test loads a model. Add --run.")
    found: dict[str, Any] = examine() | {"self_test": None}
    try:
        if run:
            from see_local.commands.doctor import self_test

            found["self_test"] = with_progress(self_test, model)
    except SeeLocalError:
        show(found, as_json, print_examination)  # A bug report needs these facts most when nothing loads.
        raise
    show(found, as_json, print_examination)
    if run and not found["self_test"]["passed"]:
        raise SeeLocalError(FAILED_CHECK)
