"""A gate, an answer or a piece of advice that would be wrong is made right, or refused."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from exported import run_export
from scripted import (
    INSTRUCTION,
    QUEUES,
    answer,
    learner,
    load,
    numbers_in,
    ticket,
    write_rows,
    write_tickets,
)

from see_local.job import job
from see_local.models import embedders
from see_local.program import Usage

METRIC = "def score(reply, row):\n    return 0"


@pytest.mark.parametrize("form", ["messages", "python"])
def test_a_gate_on_an_export_never_swaps_the_users_metric(script, optimize, see, tickets, form):
    script(lambda request: answer(request, right=True))
    Path("mine.py").write_text(METRIC)
    optimize("--metric", "mine.py:score", "--max-tokens", 5_000)
    if form == "python":
        see("export", "run", "--format", form, "--output", "out")
    else:
        Path("out").write_text(see("export", "run", "--format", form).out)
    (tickets / "task.toml").write_text('metric = "f1"')
    refused = see("eval", "out", tickets, "--fail-under", 0.8)
    assert (refused.status, "Pass --metric mine.py:score" in refused.err) == (2, True)
    Path("prompt.txt").write_text(INSTRUCTION)
    assert see("compare", "out", "prompt.txt", tickets / "test.jsonl").status == 2
    assert see("eval", "out", tickets, "--fail-under", 0.8, "--metric", "mine.py:score").status == 3


def test_an_older_export_with_an_unnamed_metric_is_refused_too(script, finished, see, tickets):
    script()
    finished()
    stored = json.loads(see("export", "run", "--format", "messages").out)
    Path("old.json").write_text(json.dumps(stored | {"metric": None}))
    assert "Pass --metric FILE.py:NAME" in see("eval", "old.json", tickets).err
    assert see("predict", "old.json", tickets / "test.jsonl").status == 0


def test_an_export_uses_its_own_model_and_no_other_unless_it_is_named(finished, see, serve, tickets):
    finished()
    see("export", "run", "--format", "python", "--output", "out")
    other, both = serve(models=("other",)), serve(models=("other", "scripted"))
    for entry in ("run", "out"):
        refused = see("eval", entry, tickets, "--base-url", other.url)
        assert (refused.status, "has no model 'scripted'" in refused.err, other.chats) == (1, True, [])
        assert (
            json.loads(see("eval", entry, tickets, "--base-url", both.url, "--json").out)["model"]
            == "scripted"
        )
    assert "has no model 'scripted'" in run_export("--base-url", other.url, rows=[ticket(1)]).stderr
    assert run_export("--base-url", both.url, rows=[ticket(1)]).returncode == 0
    assert {chat["model"] for chat in both.chats} == {"scripted"}
    assert see("eval", "out", tickets, "--base-url", other.url, "--model", "other").status == 0


def test_a_server_knows_an_alias_by_its_hub_id(finished, see, serve, tickets):
    finished()
    (manifest := Path("run/manifest.json")).write_text(
        manifest.read_text().replace('"scripted"', '"smollm2-135m"')
    )
    server = serve(models=("other", "HuggingFaceTB/SmolLM2-135M-Instruct"))
    see("export", "run", "--format", "python", "--output", "out")
    assert see("eval", "out", tickets, "--base-url", server.url).status == 0
    assert run_export("--base-url", server.url, rows=[ticket(1)]).returncode == 0
    assert {chat["model"] for chat in server.chats} == {server.models[1]}


def test_latest_is_the_newest_finished_run_and_for_resume_the_newest_unfinished(script, see, tickets):
    for name, requests in (("stopped", 100), ("good", 10**6), ("down", 0)):
        script().fail_after(requests, KeyboardInterrupt())
        see("optimize", tickets, "--run-dir", f"see-runs/{name}", "--max-tokens", 20_000)
        if name == "stopped":
            assert "No run in see-runs/ has finished" in see("export", "latest").err
    assert (
        see("export", "latest").out
        == see("export", "see-runs/good").out
        != see("export", "see-runs/down").out
    )
    script()
    resumed = [json.loads(see("resume", "latest", "--json").out)["run_dir"] for _ in range(3)]
    assert resumed == ["see-runs/down", "see-runs/stopped", "see-runs/down"]


def test_a_system_turn_that_nearly_all_rows_share_is_the_baseline():
    def chat(number):
        turns = {"system": INSTRUCTION + "!" * (number == 7), "user": ticket(number)["input"]}
        turns["assistant"] = ticket(number)["output"]
        return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}

    columns = [ticket(n) | {"system": INSTRUCTION + "!" * (n == 7)} for n in range(60)]
    for rows in (list(map(chat, range(60))), columns):
        task = load(rows, (notes := []).append)
        assert (task.instruction, task.columns) == (INSTRUCTION, ("input",))
        assert any(note.warning and "1 of the 60 rows" in note.text for note in notes)


def test_a_proposer_that_writes_nothing_is_named_as_the_cause(script, optimize):
    script(lambda request: answer(request, numbers_in(request)[-1] % 2), lambda request: "")
    result = optimize("--max-examples", 1, "--max-time", "10h", task=write_tickets(Path("few"), 8))
    assert (result["stop_reason"], result["usage"]["candidates"] > 1) == ("no_usable_proposal", True)


@pytest.mark.parametrize(
    ("prompt", "is_closed"),
    [
        ("Read the payment.", False),
        ("The currency is USD or EUR.", True),
        ('"currency": "EUR" | "USD"', True),
        ("currency (one of `USD`, `EUR`), and the amount", True),
        ("The currency is a code such as USD or EUR.", False),
        ("The currency (e.g. USD, EUR)", False),
        ("The currency is USD, EUR or CHF.", False),
        ("The currency is CHF, USD or EUR.", False),
        ("The currency: USD, EUR, etc.", False),
        ("Give EUR for euros. Dollars are USD.", False),
    ],
)
def test_a_field_is_closed_only_where_the_prompt_lists_its_values(prompt, is_closed):
    rows = [{"input": f"paid {n}", "output": {"currency": ("USD", "EUR")[n % 2]}} for n in range(60)]
    field = load(rows, instruction=prompt).answers.schema["properties"]["currency"]
    assert field.get("enum") == (["EUR", "USD"] if is_closed else None)


@pytest.mark.parametrize(("long", "ship"), [(15, False), (1, True)])
def test_a_prompt_that_many_rows_do_not_fit_is_not_shipped(script, optimize, see, tickets, long, ship):
    script(lambda request: answer(request, right=True), context=400)
    rows = [
        ticket(n) | {"input": ticket(n)["input"] + " more" * 500 * (n < 200 + long)} for n in range(200, 260)
    ]
    write_rows(tickets / "test.jsonl", rows)
    result = optimize("--max-tokens", 10_000)
    assert (result["ship"], 510 < result["context_needed"] < 540) == (ship, True)
    summary = " ".join(see("resume", "run").out.split())
    advice = f"{long} of the 60 test rows don't fit the model's context. They need {result['context_needed']}"
    assert ("Don't ship this" in summary, advice in summary) == (not ship, not ship)


@pytest.mark.parametrize("is_cached", [True, False])
def test_the_test_pass_keeps_to_its_time_on_a_server_that_is_slow_for_each_request(
    script, optimize, is_cached
):
    engine = script(speed=10**9)
    answered = engine._answer

    def slowly(request):
        engine.now, reply = engine.now + 0.02, answered(request)
        tokens = reply.usage.prompt_tokens
        return replace(reply, usage=Usage(tokens, tokens, 0) if is_cached else Usage(tokens, 0, 1))

    engine._answer = slowly
    result = optimize(
        "--max-tokens", 20_000, "--max-test-time", "8s", task=write_tickets(Path("many"), 100, 600)
    )
    assert (20 <= result["splits"]["test"] < 150, result["seconds"]["test"] <= 8) == (True, True)


def test_a_run_loads_one_embedder_and_names_it_first(script, see, tickets, real_embedder, monkeypatch):
    script(learner)
    monkeypatch.setattr(
        embedders, "local_weights", lambda model: real_embedder if "MiniLM-L6" in model.hub_id else None
    )
    loads, load_it = [], job.LoadedEmbedder
    monkeypatch.setattr(job, "LoadedEmbedder", lambda *given: loads.append(given) or load_it(*given))
    new = write_rows(Path("new.jsonl"), map(ticket, range(300, 320)))
    ran = see("optimize", tickets, "--max-tokens", 5_000, "--unlabelled", new)
    assert len(loads) == 1
    assert ran.err.index("Embedder: all-minilm-l6-v2") < ran.err.index("Loading all-minilm-l6-v2")


def test_a_tag_in_brackets_is_a_tag_like_any_other(script, optimize):
    def tags(number):
        return [QUEUES[number % 3], "[urgent]"][number % 5 == 0 : 1 + (number % 5 < 2)]

    script(lambda request: ", ".join(tags(numbers_in(request)[-1])))
    rows = write_rows(Path("rows.jsonl"), (ticket(n) | {"output": tags(n)} for n in range(150)))
    result = optimize("--max-tokens", 10_000, task=rows)
    assert (result["constraint"], result["best"]["test"], bool(result["classifier"])) == ("labels", 1, True)
    assert result["best"]["labels"]["[urgent]"]["recall"] == 1
