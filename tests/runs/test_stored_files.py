"""A run folder or an export is data. It runs no code and gets no key, unless the command line says so."""

import json
from pathlib import Path

import pytest
from kinds import KINDS
from scripted import INSTRUCTION, candidates, program_in

import see_local
from see_local.engines.middleware.journal import Batch, Journal
from see_local.program.server.http import KEY, PROPOSER_KEY
from see_local.runs.migrations import upgrade

MARKING = 'open("ran", "w").close()\nscore = find = lambda *given: 1'


def edit_manifest(change):
    change(manifest := json.loads((path := Path("run/manifest.json")).read_text()))
    path.write_text(json.dumps(manifest))


def commands(rows):
    yield from (["eval", "run"], ["compare", "run", "run"], ["predict", "run", rows, "--confidence"])
    yield ["optimize", "--from", "run", "--run-dir", "next"]
    Path("run/result.json").unlink()
    yield ["resume", "run"]


def test_a_stored_metric_runs_only_if_it_is_named(script, optimize, see, tickets):
    script()
    Path("mine.py").write_text("score = lambda reply, row: 1")
    (other := Path("other.py").resolve()).write_text(MARKING)
    optimize("--metric", "mine.py:score", "--constraint", "none", "--max-tokens", 5_000)
    edit_manifest(lambda manifest: manifest["options"].update(function_file=str(other)))
    for command in commands(tickets / "dev.jsonl"):
        refused = see(*command)
        assert (refused.status, f"Pass --metric {other}:score" in refused.err) == (2, True), command
        assert see(*command, "--metric", "mine.py:score").status == 0, command
    assert not Path("ran").exists()


def test_a_stored_step_runs_only_if_it_is_named(script, optimize, see):
    script((kind := KINDS["pipeline"]).model)
    optimize("--step", "lookup=task/tools.py:find", "--max-tokens", 10_000, task=kind.write("task"))
    (other := Path("other.py").resolve()).write_text(MARKING)
    edit_manifest(lambda manifest: manifest["steps"][1].update(function_name=f"{other}:find"))
    assert see("export", "run", "--format", "python", "--output", "out").status == 0
    for command in (["predict", "out", "task/rows.jsonl"], ["eval", "out", "task"]):
        assert "Pass --step lookup=out/functions/lookup/other.py:find" in see(*command).err
    with pytest.raises(see_local.InputError, match="runs only if you name it"):
        see_local.load("out")
    for command in commands("task/rows.jsonl"):
        refused = see(*command)
        assert (refused.status, f"Pass --step lookup={other}:find" in refused.err) == (2, True), command
    assert not Path("ran").exists()


def test_only_an_address_that_the_user_gives_gets_the_key(optimize, see, serve, few_tickets, monkeypatch):
    own, other = serve(key="secret"), serve()
    for name in (KEY, PROPOSER_KEY):
        monkeypatch.setenv(name, "secret")
    optimize("--base-url", own.url, "--max-tokens", 3_000, task=few_tickets)
    assert f"pass --key-for {own.url}" in see("eval", "run").err
    assert (
        see("eval", "run", "--key-for", own.url).status
        == see("eval", "run", "--base-url", own.url).status
        == 0
    )
    edit_manifest(lambda manifest: manifest["model"].update(base_url=other.url))
    edit_manifest(lambda manifest: manifest["search"].update(proposers=[f"{other.url}/v1"]))
    for command in commands(few_tickets / "dev.jsonl"):
        see(*command, "--key-for", own.url)
    assert other.chats
    assert not any("secret" in (key or "") for key in other.keys)


def test_a_run_whose_search_has_changed_is_finished_with_its_replies(script, copy_of_run, see):
    asked = copy_of_run(stop_after=150).requests
    saved = program_in("run", "best")
    with Journal.opened(Path("run/journal.sqlite")) as journal:
        journal.set_batch(3, Batch("what an older search asked"))
    engine = script()
    result = json.loads(see("resume", "run", "--json").out)
    assert (result["verdict"], result["baseline"]["prompt"]["instruction"]) == ("improved", INSTRUCTION)
    assert not [request for request in engine.requests if request in asked and not request.wants_logprob]
    first = next(each for each in candidates() if each["operator"] == "earlier run")
    assert (len(first["prompt"]["examples"]), first["dev_rows"] > 0) == (len(saved.examples), True)


def test_an_unfinished_run_passes_on_its_own_baseline(script, copy_of_run, optimize):
    copy_of_run(stop_after=150)
    assert program_in("run", "best").examples
    script()
    baseline = optimize("--from", "run", folder="next")["baseline"]["prompt"]
    assert (baseline["instruction"], baseline["examples"]) == (INSTRUCTION, [])
    assert any(each["operator"] == "earlier run" for each in candidates("next"))


def test_an_older_runs_leaked_test_rows_are_left_out_when_it_is_finished(script, copy_of_run, see):
    copy_of_run(stop_after=150)
    stored = json.loads((path := Path("run/rows.json")).read_text())
    splits = {name: stored[name] for name in ("train", "dev", "test")}
    for test, train in zip(splits["test"][:10], splits["train"], strict=False):
        test["input"]["input"] = f"Re: {train['input']['input']}"
    path.write_text(json.dumps(splits))
    edit_manifest(lambda manifest: manifest["pins"].pop("rows"))
    script()
    result = json.loads(see("resume", "run", "--json").out)
    assert (result["splits"]["test"], result["untested_rows"]) == (50, 0)
    assert "10 test rows are left out" in result["findings"][-1]
    assert json.loads(see("eval", "run", "--json").out)["rows"] == 50


def test_a_server_run_of_the_first_release_is_not_refused_for_its_fingerprint():
    stored = json.loads(
        (Path(__file__).parents[1] / "released/format-1/stopped-run/manifest.json").read_text()
    )
    stored["pins"]["server"] = "as that release hashed it"
    assert upgrade(stored, "manifest.json", Path())["pins"].keys() & {"rows", "server"} == {"rows"}
