"""What the user sees. Views only read events and results."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar, TypeVarTuple

from see_local.core.events import Emit
from see_local.views.progress import LiveView, PlainView
from see_local.views.terminal import progress_console

Arguments = TypeVarTuple("Arguments")
Returned = TypeVar("Returned")


@contextmanager
def progress_view(live: bool = True) -> Iterator[Emit]:
    """Shows events on standard error: live on a terminal, and as lines anywhere else."""
    with progress_console() as console:
        if live and console.is_terminal and not console.is_dumb_terminal:
            with closing(LiveView(console)) as view:
                yield view
        else:
            yield PlainView(console)


def with_progress(command: Callable[[*Arguments, Emit], Returned], *arguments: *Arguments) -> Returned:
    """Run a command, whose last argument takes its events, and show them."""
    with progress_view() as emit:
        return command(*arguments, emit)
