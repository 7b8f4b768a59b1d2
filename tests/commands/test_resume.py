"""Stopping, resuming, and the care of run folders."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import ticket, write_rows

from see_local.program import EngineError

TOKENS = ("--max-tokens", 150_000)


@pytest.fixture
def interrupted(copy_of_run):
    return copy_of_run(*TOKENS, stop_after=400)


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_ctrl_c_keeps_the_best_prompt_and_says_how_to_go_on(interrupted, see):
    assert (interrupted.status, interrupted.out) == (130, "")
    assert "see-local resume run" in interrupted.err
    exported = see("export", "run")
    assert "[assistant]" in exported.out
    assert "untested" in exported.err


@pytest.mark.parametrize("limit", [TOKENS, ("--max-time", "30s")])
@pytest.mark.parametrize("part", [0, 0.03, 0.3, 0.6, 0.97])
def test_a_resumed_run_ends_as_an_unbroken_one_and_computes_nothing_twice(
    script, copy_of_run, see, tickets, limit, part
):
    whole = copy_of_run(*limit, folder="unbroken")
    unbroken, cost = json.loads(whole.out), len(whole.requests)
    engine = script()
    engine.fail_after(part * cost, KeyboardInterrupt())
    assert see("optimize", tickets, "--run-dir", "run", *limit).status == 130
    engine.before_step = lambda: None
    engine.now += 3600  # Time between the two is not the search's.
    resumed = json.loads(see("resume", "run", "--json").out)
    assert resumed["best"] == unbroken["best"]
    assert resumed["usage"] == pytest.approx(unbroken["usage"], rel=0.02)
    assert len(engine.requests) == len(set(engine.requests))


def test_a_failing_engine_fails_the_run_and_no_failure_is_stored(script, finished, see, tickets):
    script().fail_after(20, EngineError("The GPU fell off the bus."))
    failed = see("optimize", tickets, "--run-dir", "run", *TOKENS)
    assert failed.status == 1
    assert "fell off the bus" in failed.err
    assert "see-local resume run" in failed.err
    assert not Path("run/result.json").exists()
    script()
    resumed = json.loads(see("resume", "run", "--json").out)
    assert resumed["best"] == finished(*TOKENS, folder="unbroken")["best"]


def test_changed_data_is_refused_by_name_and_from_carries_the_prompts_over(
    interrupted, script, see, optimize
):
    write_rows(Path("tickets/train.jsonl"), map(ticket, range(30)))
    script()
    refused = see("resume", "run")
    assert refused.status == 2
    assert "train.jsonl" in refused.err
    assert "--from run" in refused.err
    optimize("--from", "run", "--max-tokens", 30_000, folder="next")
    found = json.loads(Path("next/candidates.json").read_text())["candidates"]
    carried = [
        candidate["prompt"]["examples"] for candidate in found if candidate["operator"] == "earlier run"
    ]
    assert any(carried)
    assert all(place in range(30) for examples in carried for place in examples)


@pytest.mark.parametrize(("pin", "named"), [("weights", "weights"), ("template", "chat template")])
def test_another_model_is_refused_by_name(interrupted, script, see, pin, named):
    script().pins[pin] = "other"
    refused = see("resume", "run")
    assert refused.status == 2
    assert named in refused.err


def test_a_run_needs_neither_its_data_nor_its_first_place(interrupted, script, see):
    Path("tickets").rename("elsewhere")
    Path("run").rename("moved")
    script()
    assert json.loads(see("resume", "moved", "--json").out)["run_dir"] == "moved"


def test_a_finished_run_is_shown_again_without_a_model(script, finished, see):
    result = finished()
    engine = script()
    Path("run").rename("moved")
    assert json.loads(see("resume", "moved", "--json").out) == result | {"run_dir": "moved"}
    assert engine.requests == []


def test_an_existing_run_is_never_overwritten(interrupted, see, tickets):
    before = files_in("run")
    refused = see("optimize", tickets, "--run-dir", "run")
    assert refused.status == 2
    assert "see-local resume run" in refused.err
    assert files_in("run") == before


@pytest.mark.parametrize("name", ["notes.txt", "rows.json", "manifest.json"])
def test_a_folder_of_other_files_is_left_alone(script, see, tickets, name):
    script()
    Path("mine").mkdir()
    Path("mine", name).write_text("{}")
    for _ in range(2):
        assert see("optimize", tickets, "--run-dir", "mine").status == 2
    assert Path("mine", name).read_text() == "{}"


def test_a_run_folder_in_use_is_refused(script, optimize):
    engine, attempts = script(), []

    def intrude():
        if not attempts:
            for command in (("resume", "run"), ("optimize", "tickets", "--run-dir", "run")):
                program = [sys.executable, "-m", "see_local", *command]
                attempts.append(subprocess.run(program, capture_output=True, text=True))

    engine.before_step = intrude
    optimize("--max-time", "5s")
    assert [(each.returncode, "in use" in each.stderr) for each in attempts] == [(2, True)] * 2


def test_runs_without_a_named_folder_each_get_their_own(script, see, tickets):
    for _ in range(2):
        script()
        assert see("optimize", tickets, "--max-time", "5s").status == 0
    assert len(list(Path("see-runs").glob("tickets-*/result.json"))) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", '{"format": 99}', "newer see-local"),
        ("manifest.json", '{"format": 1', "damaged"),
        ("manifest.json", "[]", "damaged"),
        ("rows.json", "{}", "damaged"),
        ("rows.json", '{"train": [1]}', "damaged"),
        ("journal.sqlite", "not a database, though long enough to pass for one", "damaged"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(interrupted, script, see, name, content, message):
    Path("run", name).write_text(content)
    script()
    refused = see("resume", "run")
    assert refused.status == 2
    assert message in refused.err
