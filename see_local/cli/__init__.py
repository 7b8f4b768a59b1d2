"""The command line. A command imports what it needs when it runs, so that `--help` is instant."""

import gc
import os
import signal
import sys
from importlib import import_module

import click

from see_local.cli.errors import ExplainingGroup, explain

# Each is a module here, with a command of that name.
COMMANDS = (
    "audit bundle check compare doctor evaluate export models optimize predict report resume runs tasks"
)


@click.group(
    cls=ExplainingGroup,
    commands=[getattr(import_module(f"{__name__}.{name}"), name) for name in COMMANDS.split()],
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
