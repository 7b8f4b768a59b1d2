"""Progress on a terminal: one status line at first, and the whole screen once the search begins."""

import threading

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text

from see_local.core.events import Event, Note, SearchStarted
from see_local.views.board import Board
from see_local.views.dashboard import dashboard, status_line
from see_local.views.plain import note_text
from see_local.views.terminal import print_prose


class LiveView:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._board = Board(activity="Starting")
        self._held: list[Note] = []  # What is printed on the alternate screen is lost.
        self._lock = threading.Lock()  # Rich draws from a thread of its own.
        self._live = self._start(screen=False)

    def __call__(self, event: Event) -> None:
        with self._lock:
            self._board.update(event)
        if isinstance(event, Note) and self._board.search:
            self._held.append(event)
        elif isinstance(event, Note):
            self._print(event)
        elif isinstance(event, SearchStarted):
            self._live.stop()
            # The alternate screen is redrawn whole, so a resize leaves nothing behind.
            self._live = self._start(screen=True)

    def close(self) -> None:
        self._live.stop()
        for note in dict.fromkeys(self._held):
            self._print(note)
        if self._board.standing.leaders:
            self._console.print(Text(), dashboard(self._board, *self._console.size, finished=True), Text())

    def _print(self, note: Note) -> None:
        print_prose(Text(note_text(note), "yellow" if note.warning else "dim"), self._console)

    def _start(self, screen: bool) -> Live:
        live = Live(
            console=self._console,
            get_renderable=self._draw if screen else self._draw_status,
            screen=screen,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        live.start(refresh=True)
        return live

    def _draw(self) -> RenderableType:
        with self._lock:
            return dashboard(self._board, *self._console.size)

    def _draw_status(self) -> RenderableType:
        with self._lock:
            return status_line(self._board)
