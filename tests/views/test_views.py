"""The live view and the summary."""

import io
import json
import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest
import scripted
from rich.cells import cell_len
from rich.console import Console

from see_local.commands.optimize import optimize
from see_local.core.events import Note, Progress, RoundEnded, RoundStarted, SearchStarted
from see_local.core.settings import DataSettings, ModelSettings, SearchSettings
from see_local.views.board import Board
from see_local.views.dashboard import dashboard
from see_local.views.progress import LiveView
from see_local.views.summary import print_summary

AWKWARD = "[bold]Route[/red] it :smile: \x1b[2J\x1b]0;title\x07 日本語 " * 6


def drawn(draw, width=80):
    console = Console(file=io.StringIO(), width=width)
    draw(console)
    return console.file.getvalue()


def frames(tickets, width, height, instruction=None):
    """The screen at the start and end of each round of a run."""
    board, screens = Board(), []

    def emit(event):
        board.update(event)
        if isinstance(event, RoundStarted | RoundEnded):
            screens.append(drawn(lambda console: console.print(dashboard(board, width, height)), width))

    data, search = DataSettings(instruction=instruction), SearchSettings(max_time=60)
    optimize(str(tickets), data, ModelSettings(), search, Path("run"), None, emit)
    return screens


@pytest.mark.parametrize(("width", "height"), [(80, 24), (60, 30), (200, 50)])
def test_every_frame_fits_the_terminal(script, tickets, width, height):
    script()
    for screen in frames(tickets, width, height, AWKWARD):
        assert len(screen.splitlines()) <= height
        assert max(map(cell_len, screen.splitlines())) <= width


def test_a_small_terminal_shows_everything(script, tickets):
    script()
    last = frames(tickets, 80, 24)[-1]
    phases = ["Initialise", "Feedback", "Fusion", "Semantic"]
    for part in [*phases, " left", "Best so far", "█", "Route it", "crossover", "tokens/s", "% cached"]:
        assert part in last


def test_a_users_text_stays_text(script, tickets):
    script(write=lambda request: "")
    screens = frames(tickets, 200, 50, AWKWARD)
    result = json.loads(Path("run/result.json").read_text())
    for screen in (screens[-1], drawn(lambda console: print_summary(result, console))):
        assert r"[bold]Route[/red] it :smile: \x1b[2J" in screen
        assert "\x1b" not in screen


def on_a_terminal(tickets, **environment):
    program = (
        f"import sys; sys.path.insert(0, {str(Path(scripted.__file__).parent)!r}); import scripted; "
        "from see_local import cli; from see_local.engines.launch import prepare; "
        "prepare.prepare = scripted.ScriptedEngine().prepare; cli.main()"
    )
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [
        sys.executable,
        "-c",
        program,
        "optimize",
        tickets,
        "--max-tokens",
        "50000",
        "--embedder",
        "none",
    ]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | environment) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux's way of saying that the other side has closed.
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    return shown.decode()


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_the_live_view_and_is_put_back_as_it_was(tickets, no_color, coloured):
    shown = on_a_terminal(tickets, TERM="xterm-256color", NO_COLOR=no_color)
    assert bool(re.search(r"\x1b\[(\d+;)*3\d[;m]", shown)) == coloured
    assert shown.index("\x1b[?1049h") < shown.index("\x1b[?1049l") < shown.index("Best prompt")
    assert shown.rindex("\x1b[?25l") < shown.rindex("\x1b[?25h")


def test_a_dumb_terminal_gets_plain_lines(tickets):
    shown = on_a_terminal(tickets, TERM="dumb")
    assert "Phase 0" in shown
    assert "\x1b" not in shown


def test_a_warning_in_mid_search_shows_until_work_goes_on_and_outlasts_the_screen(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    board, console = Board(), Console(file=io.StringIO(), force_terminal=True)
    view, shown = LiveView(console), []
    started, warning = SearchStarted("t", "m", "server", 60, None, ()), Note("Waiting for it.", warning=True)
    for event in (started, Progress(1, 8), warning, Progress(1, 8), Progress(2, 8)):
        view(event)
        board.update(event)
        shown.append(warning.text in drawn(lambda console: console.print(dashboard(board, 80, 24))))
    view.close()
    assert shown == [False, False, True, True, False]
    assert warning.text in console.file.getvalue().partition("\x1b[?1049l")[2]
