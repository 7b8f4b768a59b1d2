"""The command line. A command imports what it needs when it runs, so that `--help` is instant."""

import gc
import os
import signal
import sys
from typing import Any

import click

from see_local.cli.audit import audit
from see_local.cli.bundle import bundle
from see_local.cli.check import check
from see_local.cli.compare import compare
from see_local.cli.doctor import doctor
from see_local.cli.errors import explain, for_command
from see_local.cli.evaluate import evaluate
from see_local.cli.export import export
from see_local.cli.models import models
from see_local.cli.optimize import optimize
from see_local.cli.predict import predict
from see_local.cli.report import report
from see_local.cli.resume import resume
from see_local.cli.runs import runs
from see_local.cli.tasks import tasks
from see_local.views.terminal import printable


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
            message, status = explain(error)
            message = for_command(
                message, self.commands.get(ctx.invoked_subcommand or "", optimize), optimize
            )
            click.echo(printable("\n".join([message, *getattr(error, "__notes__", [])])), err=True)
            ctx.exit(status)


@click.group(
    cls=Commands,
    commands=[
        check,
        optimize,
        resume,
        report,
        predict,
        evaluate,
        compare,
        audit,
        runs,
        export,
        models,
        tasks,
        doctor,
        bundle,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="see-local")
def cli() -> None:
    """Find the best prompt for a task, using only open models on your own hardware."""


def main() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    gc.set_threshold(50_000)  # Rows are many and form no cycles, so frequent collection is wasted.
    for name in ("SIGTERM", "SIGHUP"):  # Each acts like Ctrl-C, unless it is ignored, as under nohup.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # Unbuffered, as with PYTHONUNBUFFERED, a write that only partly succeeds raises no error.
    encoding = getattr(sys.stdout, "encoding", None)
    sys.stdout = open(1, "w", encoding=encoding, errors="backslashreplace", closefd=False)  # noqa: SIM115
    try:
        cli(prog_name="see-local")
    except OSError as error:  # While the help or the version is printed.
        sys.exit(explain(error)[0])
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # It has been reported. Python would try again as it exits, and print a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
