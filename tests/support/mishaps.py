"""Runs `optimize` on the scripted engine in a child process, and lets something happen to it.

A moment is a count of calls to see-local's own functions and to SQLite, so it is the same on any machine.
"""

import gc
import io
import json
import os
import resource
import signal
import sqlite3
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from scripted import ScriptedEngine

import see_local
from see_local import cli
from see_local.engines.launch import prepare

PACKAGE = str(Path(see_local.__file__).parent)
TOKENS = 8_000
FILE_CALLS = {os.fsync, os.replace, os.open}


def fill_the_disk():
    """No file can grow from here on."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))


MISHAPS = {
    "SIGKILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "SIGTERM": lambda: os.kill(os.getpid(), signal.SIGTERM),
    "SIGHUP": lambda: os.kill(os.getpid(), signal.SIGHUP),
    "full disk": fill_the_disk,
}


def after_requests(count, mishap):
    """Runs this process's command line, with the mishap once that many requests are answered."""
    engine = ScriptedEngine()
    engine.before_step = lambda: MISHAPS[mishap]() if len(engine.requests) == count else None
    prepare.prepare = engine.prepare
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    cli.main()


def in_a_child(arguments, mishap=None, moment=0):
    """Its exit status, what it wrote to standard error, and how many requests and moments it got through."""
    tally, errors = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.dup2(errors[1], 2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os._exit(_live(arguments, MISHAPS.get(mishap), moment, tally[1]))
    os.close(tally[1]), os.close(errors[1])
    with os.fdopen(errors[0]) as error_file, os.fdopen(tally[0]) as tally_file:
        said, counts = error_file.read(), tally_file.read().split()
    requests, moments = map(int, counts[-2:] or (0, 0))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {"status": status, "said": said, "requests": requests, "moments": moments}


def _live(arguments, mishap, moment, tally):
    engine, moments = ScriptedEngine(), 0
    prepare.prepare = engine.prepare

    def report():
        os.write(tally, f"{len(engine.requests)} {moments}\n".encode())

    def count(frame, event, function):
        nonlocal moments
        if event == "call":
            code = frame.f_code
            if not code.co_filename.startswith(PACKAGE) or code.co_name[0] == "<":
                return
            if not moments and code.co_name != "locked":
                return
        elif not (event == "c_return" and moments and _touches_disk(function)):
            return
        moments += 1
        if moments == moment:
            sys.setprofile(None)
            report()
            mishap()

    sys.argv[1:] = arguments
    sys.setprofile(count if moment else None)
    try:
        cli.main()
    except SystemExit as ending:
        sys.setprofile(None)
        report()
        with suppress(OSError):
            sys.stderr.flush()
        return ending.code


def _touches_disk(function):
    return isinstance(function.__self__, sqlite3.Connection) or function in FILE_CALLS


def outcome(folder):
    result = json.loads(Path(folder, "result.json").read_text())
    return {key: result[key] for key in ("best", "gain", "verdict", "rounds")}


def _warm_up(arguments):
    """A run in this process loads all that its children need. Frozen, it is not copied into each."""
    prepare.prepare = ScriptedEngine().prepare
    with redirect_stdout(io.StringIO()):
        cli.cli(arguments, standalone_mode=False)
    gc.collect()
    gc.freeze()


def survive(task, mishap, shares):
    """For each share of a run's moments, or below 0 a count of them: how the run ended, and resumed."""

    def command(folder):
        return ["optimize", task, "--run-dir", folder, "--max-tokens", str(TOKENS), "--embedder", "none"]

    _warm_up(command("first"))
    whole = in_a_child(command("unbroken"), moment=-1)
    for number, share in enumerate(shares):
        folder = f"run-{number}"
        broken = in_a_child(command(folder), mishap, -share if share < 0 else round(share * whole["moments"]))
        begun, finished = (Path(folder, name).exists() for name in ("manifest.json", "result.json"))
        mended = in_a_child(["resume", folder] if begun else command(folder))
        yield broken | {
            "begun": begun,
            "finished": finished,
            "resumed": mended["status"],
            "same": not mended["status"] and outcome(folder) == outcome("unbroken"),
            "lost": broken["requests"] + mended["requests"] - whole["requests"],
        }


if __name__ == "__main__":
    print(json.dumps(list(survive(*json.loads(sys.argv[1])))))
