"""Turns a failure into a message and an exit status."""

import errno
import os
import re
from typing import Any

import click

from see_local.program import InputError, SeeLocalError
from see_local.views.terminal import printable

FAILED, BAD_INPUT, GATE_FAILED, INTERRUPTED = 1, 2, 3, 130
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
COMMAND = re.compile(r"`[^`]*`")
SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z(`])")


class ExplainingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Notes that were added to an error on its way up are shown too."""
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("SEE_LOCAL_DEBUG"):
                raise
            message, status = explain(error)
            optimize = self.commands["optimize"]
            message = _for_command(
                message, self.commands.get(ctx.invoked_subcommand or "", optimize), optimize
            )
            click.echo(printable("\n".join([message, *getattr(error, "__notes__", [])])), err=True)
            ctx.exit(status)


def explain(error: BaseException) -> tuple[str, int]:
    match error:
        case KeyboardInterrupt():
            return "Interrupted.", INTERRUPTED
        case InputError():
            return f"Error: {error}", BAD_INPUT
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            target = error.filename or "the output"
            return f"Error: Can't write {target}: {error.strerror}. Free some space.", FAILED
        case SeeLocalError() | OSError():
            return f"Error: {error}", FAILED
    return f"Error: {type(error).__name__}: {error}\nSet SEE_LOCAL_DEBUG=1 to see the traceback.", FAILED


def _for_command(message: str, command: click.Command, optimize: click.Command) -> str:
    """The message without advice that needs a flag which the command lacks.

    Lower layers don't know the command, and name `optimize`'s flags. The first sentence always stays.
    """
    lacking = _flags(optimize) - _flags(command)
    cause, *advice = SENTENCE_END.split(message)
    usable = [sentence for sentence in advice if lacking.isdisjoint(FLAG.findall(COMMAND.sub("", sentence)))]
    if usable != advice and command.name == "resume":
        usable += ["To change the run's settings, start a new run with `see-local optimize TASK --from RUN`."]
    return " ".join([cause, *usable])


def _flags(command: click.Command) -> set[str]:
    parts = command.commands.values() if isinstance(command, click.Group) else [command]
    return {name for part in parts for parameter in part.params for name in parameter.opts}
