"""Failures that any command may meet: a full disk, a damaged run, and advice about flags."""

import json
import os
import re
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from see_local.cli import cli
from see_local.engines.failures import MEMORY_REMEDIES
from see_local.program import EngineError

STORED = Path(__file__).parents[1] / "released" / "format-1"


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "check --help",
        "check demo --rows",
        "check demo",
        "tasks list --json",
        "export run",
        "resume run --json",
    ],
)
def test_output_that_does_not_fit_the_disk_is_a_failure_even_when_unbuffered(command):
    shutil.copytree(STORED / "finished-run", "run")
    with Path("out").open("wb") as file:
        ran = subprocess.run(
            [sys.executable, "-B", "-m", "see_local", *command.split()],  # The cap would truncate .pyc files.
            stdout=file,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20, 20)),
        )
    assert (ran.returncode, ran.stderr.splitlines()[-1]) == (
        1,
        "Error: Can't write the output: File too large. Free some space.",
    )


def edited(edit):
    def damage(text):
        edit(stored := json.loads(text))
        return json.dumps(stored)

    return damage


@pytest.mark.parametrize("command", ["resume", "resume --json", "report", "export", "eval"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:500],
        lambda text: "{}",
        edited(lambda result: result["gain"].pop("low")),
        edited(lambda result: result["best"].update(test="high")),
        edited(lambda result: result["best"]["prompt"].update(examples=[1])),
        edited(lambda result: result.update(recommended="mine")),
    ],
)
def test_a_damaged_result_is_named(script, see, command, damage):
    script()
    path = shutil.copytree(STORED / "finished-run", Path("run")) / "result.json"
    path.write_text(damage(path.read_text()))
    ran = see(*command.split(), "run")
    assert (ran.status, "result.json is damaged" in ran.err) == (2, True)


def test_the_damaged_key_is_named(see):
    path = shutil.copytree(STORED / "finished-run", Path("run")) / "result.json"
    path.write_text(edited(lambda result: result["gain"].pop("low"))(path.read_text()))
    assert "(gain.low: Field required). Restore it" in see("resume", "run").err


@pytest.mark.parametrize("name", ["predictions.json", "candidates.json"])
def test_the_report_names_a_damaged_file(see, name):
    (shutil.copytree(STORED / "finished-run", Path("run")) / name).write_text("{}")
    assert f"{name} is damaged" in see("report", "run").err


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE replies SET reply = '{'",
        "UPDATE batches SET batch = '{}'",
        "ALTER TABLE replies RENAME COLUMN reply TO x",
    ],
)
def test_a_damaged_journal_is_named_and_can_be_deleted(script, see, copy_of_run, damage):
    copy_of_run(stop_after=100)
    with closing(sqlite3.connect("run/journal.sqlite")) as journal, journal:
        journal.execute(damage)
    script()
    ran = see("resume", "run")
    assert (ran.status, "journal.sqlite is damaged" in ran.err) == (2, True)
    Path("run/journal.sqlite").unlink()
    assert see("resume", "run").status == 0


@pytest.mark.parametrize(
    "message", [*MEMORY_REMEDIES.values(), "It failed. Simplify it, or pass --constraint none."]
)
@pytest.mark.parametrize("command", ["resume run", "predict run tickets/test.jsonl"])
def test_advice_names_only_flags_that_the_command_has(script, see, copy_of_run, command, message):
    copy_of_run(stop_after=100)
    script().fail_after(0, EngineError(message))
    said = see(*command.split()).err.partition("Error: ")[2]
    own = {name for parameter in cli.commands[command.split()[0]].params for name in parameter.opts}
    assert said.startswith(message.partition(".")[0])
    assert set(re.findall(r"--[\w-]+", re.sub("`.*?`", "", said))) <= own
    assert ("--gpu-memory-utilization" in said) == ("--gpu-memory-utilization" in message)
