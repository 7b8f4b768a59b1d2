"""What the user sees. Views only read events and results."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from see_local.core.events import Emit
from see_local.views.live import LiveView
from see_local.views.plain import PlainView
from see_local.views.terminal import progress_console


@contextmanager
def progress_view(live: bool = True) -> Iterator[Emit]:
    """Shows events on standard error: live on a terminal, and as lines anywhere else."""
    with progress_console() as console:
        interactive = live and console.is_terminal and not console.is_dumb_terminal
        view = LiveView(console) if interactive else PlainView(console)
        with closing(view):
            yield view
