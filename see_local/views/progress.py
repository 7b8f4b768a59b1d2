"""Shows a run's events as they come: live on a terminal, and as lines anywhere else."""

import threading
import time

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text

from see_local.core import events
from see_local.views.dashboard import Board, dashboard, status_line
from see_local.views.terminal import clock, counted, print_prose, printable

PACE_SECONDS = 10  # Between lines that give a rate.


class LiveView:
    """One status line at first, and the whole screen once the search begins."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._board = Board(activity="Starting")
        self._held: list[events.Note] = []  # What is printed on the alternate screen is lost.
        self._lock = threading.Lock()  # Rich draws from a thread of its own.
        self._live = self._start(screen=False)

    def __call__(self, event: events.Event) -> None:
        with self._lock:
            self._board.update(event)
        if isinstance(event, events.Note) and self._board.search:
            self._held.append(event)
        elif isinstance(event, events.Note):
            self._print(event)
        elif isinstance(event, events.SearchStarted):
            self._live.stop()
            # The alternate screen is redrawn whole, so a resize leaves nothing behind.
            self._live = self._start(screen=True)

    def close(self) -> None:
        self._live.stop()
        for note in dict.fromkeys(self._held):
            self._print(note)
        if self._board.standing.leaders:
            self._console.print(Text(), dashboard(self._board, *self._console.size, finished=True), Text())

    def _print(self, note: events.Note) -> None:
        print_prose(Text(_note_text(note), "yellow" if note.warning else "dim"), self._console)

    def _start(self, screen: bool) -> Live:
        live = Live(
            console=self._console,
            get_renderable=lambda: self._draw(screen),
            screen=screen,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        live.start(refresh=True)
        return live

    def _draw(self, screen: bool) -> RenderableType:
        with self._lock:
            return dashboard(self._board, *self._console.size) if screen else status_line(self._board)


class PlainView:
    """For logs and pipes."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._board = Board()
        self._quarters, self._pace_due = 0, 0.0

    def __call__(self, event: events.Event) -> None:
        self._board.update(event)
        if line := self._describe(event):
            self._console.out(printable(line))

    def _describe(self, event: events.Event) -> str | None:
        board = self._board
        stamp = f"[{clock(board.spent.seconds)}]"
        match event:
            case events.Note():
                return _note_text(event)
            case events.RunOpened(path):
                return f"Run folder: {path}"
            case events.Activity(label):
                self._quarters = 0
                return label
            case events.Progress(unit=unit) if unit:
                if board.pace and (now := time.monotonic()) >= self._pace_due:
                    self._pace_due = now + PACE_SECONDS
                    return f"  {board.pace}"
            case events.Progress(done, total) if board.activity and 4 * done // total > self._quarters:
                self._quarters = 4 * done // total
                return f"  {done / total:.0%}" if done < total else None
            case events.SearchStarted(engine=engine):
                return f"Searching with the {engine} engine"
            case events.TestPriced(seconds, rows):
                return f"The test pass will take about {clock(seconds)}, for {counted(rows, 'row')}."
            case events.VerdictSaved():
                return f"{board.verdict} Saved: stopping now loses only the other scores."
            case events.RoundStarted(phase, cycle) if board.search:
                again = f" (cycle {cycle})" if cycle > 1 else ""
                return f"{stamp} Phase {phase}, {board.search.phases[phase]}{again}"
            case events.RoundEnded([best, *_], dev_rows=rows):
                nearest = f" and {best.neighbours} nearest" if best.neighbours else ""
                return (
                    f"{stamp}   best {best.dev:.2f} on {rows} dev rows, "
                    f"{counted(len(best.prompt.examples), 'example')}{nearest}, "
                    f"by {best.move}; {board.throughput}"
                )
        return None


def _note_text(note: events.Note) -> str:
    return printable(f"Warning: {note.text}" if note.warning else note.text)
