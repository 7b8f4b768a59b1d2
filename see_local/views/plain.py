"""Progress as plain lines, for logs and pipes."""

import time

from rich.console import Console

from see_local.core.events import (
    Activity,
    Event,
    Note,
    Progress,
    RoundEnded,
    RoundStarted,
    RunOpened,
    SearchStarted,
    TestPriced,
    VerdictSaved,
)
from see_local.views.board import Board
from see_local.views.terminal import clock, counted, printable

PACE_SECONDS = 10  # Between lines that give a rate.


def note_text(note: Note) -> str:
    return printable(f"Warning: {note.text}" if note.warning else note.text)


class PlainView:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._board = Board()
        self._quarters, self._pace_due = 0, 0.0

    def __call__(self, event: Event) -> None:
        self._board.update(event)
        if line := self._describe(event):
            self._console.out(printable(line))

    def close(self) -> None:
        """There is nothing to restore."""

    def _describe(self, event: Event) -> str | None:
        board = self._board
        stamp = f"[{clock(board.spent.seconds)}]"
        match event:
            case Note():
                return note_text(event)
            case RunOpened(path):
                return f"Run folder: {path}"
            case Activity(label):
                self._quarters = 0
                return label
            case Progress(unit=unit) if unit:
                if board.pace and (now := time.monotonic()) >= self._pace_due:
                    self._pace_due = now + PACE_SECONDS
                    return f"  {board.pace}"
            case Progress(done, total) if board.activity and (quarters := 4 * done // total) > self._quarters:
                self._quarters = quarters
                return f"  {done / total:.0%}" if done < total else None
            case SearchStarted(engine=engine):
                return f"Searching with the {engine} engine"
            case TestPriced(seconds, rows):
                return f"The test pass will take about {clock(seconds)}, for {counted(rows, 'row')}."
            case VerdictSaved():
                return f"{board.verdict} Saved: stopping now loses only the other scores."
            case RoundStarted(phase, cycle) if board.search:
                again = f" (cycle {cycle})" if cycle > 1 else ""
                return f"{stamp} Phase {phase}, {board.search.phases[phase]}{again}"
            case RoundEnded([best, *_], dev_rows=rows):
                nearest = f" and {best.neighbours} nearest" if best.neighbours else ""
                return (
                    f"{stamp}   best {best.dev:.2f} on {rows} dev rows, "
                    f"{counted(len(best.prompt.examples), 'example')}{nearest}, "
                    f"by {best.move}; {board.throughput}"
                )
        return None
