"""The command line. A command imports what it needs when it runs, so that `--help` is instant."""

import errno
import gc
import io
import os
import signal
import sys
from typing import Any

import click

from see_local.cli.bundle import bundle
from see_local.cli.check import check
from see_local.cli.doctor import doctor
from see_local.cli.evaluate import evaluate
from see_local.cli.export import export
from see_local.cli.models import models
from see_local.cli.optimize import optimize
from see_local.cli.predict import predict
from see_local.cli.report import report
from see_local.cli.resume import resume
from see_local.cli.tasks import tasks
from see_local.core.errors import InputError, SeeLocalError
from see_local.views.terminal import printable

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Turn a failure into a message and an exit status. Notes added to it on its way up are shown too."""
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("SEE_LOCAL_DEBUG"):
                raise
            message, status = _explain(error)
            click.echo(printable("\n".join([message, *getattr(error, "__notes__", [])])), err=True)
            ctx.exit(status)


def _explain(error: BaseException) -> tuple[str, int]:
    match error:
        case KeyboardInterrupt():
            return "Interrupted.", INTERRUPTED
        case InputError():
            return f"Error: {error}", BAD_INPUT
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            file = error.filename or "a file"
            return f"Error: Can't write {file}: {error.strerror}. Free some space.", FAILED
        case SeeLocalError() | OSError():
            return f"Error: {error}", FAILED
    return f"Error: {type(error).__name__}: {error}\nSet SEE_LOCAL_DEBUG=1 to see the traceback.", FAILED


@click.group(
    cls=Commands,
    commands=[check, optimize, resume, report, predict, evaluate, export, models, tasks, doctor, bundle],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="see-local")
def cli() -> None:
    """Find the best prompt for a task, using only open models on your own hardware."""


def main() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    gc.set_threshold(50_000)  # Rows are many and form no cycles, so frequent collection is wasted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A job scheduler's stop acts like Ctrl-C.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cli(prog_name="see-local")
