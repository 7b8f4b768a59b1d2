"""Whatever stops a run, and whenever, it resumes to the same end and loses at most one step."""

import json
import random
import subprocess
import sys
from pathlib import Path

import mishaps
import pytest
from scripted import STEP, answer, numbers_in, text_of

from see_local.program import EngineError


def suffer(tickets, mishap, times):
    """A fifth of the moments lie in start-up, and a fifth in the last part, where the test pass is."""
    rng = random.Random(mishap)
    draws = (
        lambda: -round(400 ** rng.random()),  # Some come before the manifest, however few the rows.
        lambda: rng.uniform(0.8, 0.999),
        *[lambda: rng.uniform(0.01, 0.8)] * 3,
    )
    plan = [str(tickets), mishap, [draws[number % 5]() for number in range(times)]]
    program = [sys.executable, mishaps.__file__, json.dumps(plan)]
    runs = json.loads(subprocess.run(program, stdout=subprocess.PIPE, check=True).stdout)
    assert [(run["resumed"], run["same"]) for run in runs] == [(0, True)] * times
    assert max(run["lost"] for run in runs) <= STEP
    assert not any("Traceback" in run["said"] for run in runs)
    return runs


def test_fifty_kills(few_tickets):
    runs = suffer(few_tickets, "SIGKILL", 50)
    assert {run["status"] for run in runs} == {-9}
    assert {run["begun"] for run in runs} == {False, True}
    assert any("Testing" in run["said"] for run in runs)


def test_a_scheduler_stops_the_run(few_tickets):
    assert {run["status"] for run in suffer(few_tickets, "SIGTERM", 10)} == {130}


def test_the_disk_fills(few_tickets):
    unfinished = [run for run in suffer(few_tickets, "full disk", 10) if not run["finished"]]
    assert len(unfinished) >= 8  # The disk may fill after the last file is written.
    for run in unfinished:
        assert run["status"] in {1, 2}
        assert "Can't write" in run["said"]


def test_an_engine_that_fails_to_start_leaves_a_run_to_resume(script, see, few_tickets):
    engine = script()
    engine.start_error = EngineError("Out of memory.")
    failed = see("optimize", few_tickets, "--run-dir", "run", "--max-time", "5s")
    assert (failed.status, "see-local resume run" in failed.err) == (1, True)
    script()
    assert see("resume", "run", "--gpu-memory-utilization", 0.5).status == 0


def slowing(engine, after):
    """From that request on, a step takes longer than the whole budget."""

    def before_step():
        engine.now += 1000 * (len(engine.requests) >= after)

    engine.before_step = before_step


@pytest.mark.parametrize("method", ["see", "ape"])
def test_a_first_round_that_runs_out_of_time_keeps_what_it_paid_for(script, optimize, see, method):
    def reply(request):
        return answer(request, len(numbers_in(request)) > 1 or "Route it" in text_of(request))

    flags = ["--method", method, "--max-time", "2m"]
    engine = script(reply)
    optimize(*flags, folder="unhurried")
    scored = [place for place, request in enumerate(engine.requests) if not request.temperature]
    slowing(script(reply), after=scored[20])
    result = optimize(*flags)
    assert (result["stop_reason"], sum(result["rounds"])) == ("max_time", 0)
    assert (result["best"]["test"], result["verdict"]) == (1, "improved")
    Path("run/result.json").unlink()
    assert json.loads(see("resume", "run", "--json").out)["best"] == result["best"]
