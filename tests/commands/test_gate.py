"""`eval` as a gate, `compare`, `runs`, and exports in place of a run."""

import json
from pathlib import Path

import pytest
from scripted import (
    ScriptedEngine,
    answer,
    learner,
    numbers_in,
    reasoner,
    text_of,
    ticket,
    worded_ticket,
    write_rows,
)
from test_conversations import chat
from test_pipelines import STEP, STEP_FROM_HERE, model, piped  # noqa: F401
from test_tags import knowing, tagged
from test_tool_calls import caller, logged

import see_local
from see_local.program import ToolSupport

TOKENS = "--max-tokens", 30_000
NEW = [ticket(number) | {"id": f"T-{number}"} for number in range(500, 530)]


@pytest.fixture
def new():
    return write_rows(Path("new.jsonl"), NEW)


def exported(see, form="messages", *flags):
    if form == "python":
        assert see("export", "run", "--format", form, "--output", "out", "--prompt", "best").status == 0
        return "out"
    Path(f"out.{form}").write_text(see("export", "run", "--format", form, "--prompt", "best", *flags).out)
    return f"out.{form}"


def test_the_gate_fails_under_a_score_and_on_any_must_pass_row(script, see, tickets, new):
    script(lambda request: answer(request, right=numbers_in(request)[-1] % 10))
    Path("prompt.txt").write_text("Route it.")
    ran = see("eval", "prompt.txt", tickets, "--fail-under", 0.9, "--json", "--output", "rows.csv")
    result = json.loads(ran.out)
    assert (ran.status, result["passed"], result["labels"]["billing"]["recall"]) == (0, True, 0.8)
    assert list(result["interval"].values()) == pytest.approx([0.795, 0.962], abs=1e-3)
    assert Path("rows.csv").read_text().count("\n") == 61
    assert see("eval", "prompt.txt", tickets, "--output", "rows.csv").status == 2
    assert see("eval", "prompt.txt", tickets, "--fail-under", 0.91).status == 3
    missed = see("eval", "prompt.txt", tickets, "--must-pass", new)
    assert (missed.status, "3 missed of 30" in missed.out) == (3, True)
    assert not see_local.evaluate(task=tickets, must_pass=NEW[:1])["passed"]
    assert "Only the 12 test rows of the 30" in see("eval", "prompt.txt", new).err


KINDS = {
    "static": (learner, ticket, ["--instruction", "Route \\{{input}}.\n\nTicket: {{input}}"]),
    "reasoning": (reasoner, ticket, ["--reasoning", "on"]),
    "chats": (learner, chat, []),
    "tools": (caller, logged, []),
    "tags": (knowing, tagged, ["--metric", "set-f1"]),
    "adaptive": (learner, worded_ticket, ["--adaptive", "--embedder", "none"]),
}


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        *(
            (kind, form)
            for kind in KINDS
            for form in ("messages", "python")
            if (kind, form) != ("adaptive", "messages")
        ),
        ("static", "text"),
    ],
)
def test_an_export_asks_and_scores_as_its_run_does(script, finished, see, kind, form):
    reply, row, flags = KINDS[kind]
    engine, rows = script(reply), write_rows(Path("rows.jsonl"), map(row, range(1000, 1120)))
    engine.support = ToolSupport(tools=True, calls=True)
    finished(*flags, task=rows, reply=reply, support=engine.support)
    new, outcomes = write_rows(Path("new.jsonl"), map(row, range(2000, 2030))), []
    for target in (["run", "--prompt", "best"], [exported(see, form)]):
        engine.requests = []
        ran = see("eval", *target, new, "--json")
        assert ran.status == 0, ran.err
        outcomes.append([json.loads(ran.out)[key] for key in ("score", "rows", "metric")])
        outcomes[-1] += [[each.messages if form == "text" else each for each in engine.requests]]
        outcomes[-1] += [see("predict", target[0], new, *target[1:]).out]
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][1] == 30


def test_an_exported_pipeline_runs_its_steps(script, optimize, see, piped, new):  # noqa: F811
    script(model)
    optimize(*STEP, *TOKENS, task=piped)
    assert json.loads(see("eval", exported(see, "python"), new, "--json", *STEP_FROM_HERE).out)["score"] == 1


@pytest.mark.parametrize("form", ["messages", "text", "python"])
def test_an_export_can_be_read_in_any_script(finished, see, form):
    finished("--instruction", "<keep>Überweisung, 返金</keep> Route it.")
    path = Path(exported(see, form))
    assert "Überweisung, 返金" in (path / "program.json" if path.is_dir() else path).read_text()


def test_an_edited_export_is_used_as_edited(script, finished, see, new):
    engine = script()
    finished()
    path = Path(exported(see))
    stored = json.loads(path.read_text())
    stored["messages"] = [
        {"role": "system", "content": "Do it carefully, {{inptu}}."},
        stored["messages"][-1],
    ]
    path.write_text(json.dumps(stored))
    with see_local.load(path) as program:
        assert program.predict(["ticket no7"])[0]["prediction_status"] == "ok"
    assert text_of(engine.requests[-1]) == "Do it carefully, {{inptu}}.\nticket no7"
    assert "{{inptu}} is not among" in see("eval", path, new).err
    path.write_text(json.dumps(stored | {"messages": [{"role": "user", "content": "Route it."}]}))
    assert "has no {{input}}, so the model won't see" in see("eval", path, new).err
    for old, broken, message in (
        ('"system"', '"sytem"', "not a role"),
        ('"messages"', '"mesages"', "has no"),
        ("}]", "},]", "line 1"),
    ):
        path.write_text(json.dumps(stored).replace(old, broken))
        ran = see("eval", path, new)
        assert (ran.status, message in ran.err) == (2, True)


def test_compare_leaves_out_the_rows_that_either_run_searched(script, optimize, see):
    script()
    rows = write_rows(Path("rows.jsonl"), (ticket(number) | {"id": f"T-{number}"} for number in range(200)))
    optimize(*TOKENS, task=rows, folder="a")
    optimize(*TOKENS, "--split-seed", 1, task=rows, folder="b")
    tests = [
        {row["source"] for row in json.loads(Path(run, "rows.json").read_text())["test"]} for run in "ab"
    ]
    result = json.loads(see("compare", "a", "b", rows, "--prompt-a", "baseline", "--json").out)
    assert (result["rows"], result["left_out"]) == (len(tests[0] & tests[1]), 200 - len(tests[0] & tests[1]))
    assert (len(result["fixed"]) - len(result["broken"])) / result["rows"] == pytest.approx(
        result["gain"]["mean"]
    )
    assert (result["verdict"], result["fixed"][0]["id"][:2]) == ("improved", "T-")
    assert result["a"]["cost"]["prompt_tokens"] < result["b"]["cost"]["prompt_tokens"]
    assert see_local.compare("a", "b")["rows"] == result["rows"]
    assert "B is worse" in see("compare", "a", "a", "--prompt-b", "baseline").out
    assert ", id T-" in Path(see("report", "a").out.strip()).read_text()


def test_compare_says_when_it_is_given_one_prompt_twice(script, finished, see):
    script()
    finished()
    ran = see("compare", "run", "run", "--json")
    result = json.loads(ran.out)
    assert "A and B are the same prompt" in ran.err
    assert result["a"]["seconds"] == result["b"]["seconds"]


def test_compare_names_the_side_and_the_flag_that_a_note_is_about(script, optimize, see):
    def model(request):
        """Examples fix too few rows to prove a gain."""
        *examples, row = numbers_in(request) or [0]
        return answer(request, right=examples or row % 15)

    script(model)
    optimize(*TOKENS, "--instruction", "Route it.")
    stored = json.loads(Path("run/result.json").read_text())
    assert stored["recommended"] == "baseline" and stored["best"]["prompt"] != stored["baseline"]["prompt"]
    notes = see("compare", "run", "run", "--prompt-a", "best").err
    assert "B: No gain was proven, so this is the starting prompt. --prompt-b best gives" in notes


def test_compare_takes_prompt_files_and_two_models(serve, optimize, see, new):
    server = serve(models=("m", "n"))
    server.model = ScriptedEngine(
        lambda r: answer(r, "carefully" in text_of(r)) if numbers_in(r) else "Hi", context=2048
    )
    Path("a.txt").write_text("Route it.")
    Path("b.txt").write_text("Route it carefully.")
    flags = "--base-url", server.url, "--model", "m", "--json"
    result = json.loads(see("compare", "a.txt", "b.txt", new, *flags, "--model-b", "n").out)
    assert [(result[side]["model"], result[side]["score"]) for side in "ab"] == [("m", 0), ("n", 1)]
    assert result["rows"] == 30
    assert "Name a TASK" in see("compare", "a.txt", "b.txt", *flags).err
    rows = write_rows(Path("rows.jsonl"), map(ticket, range(30)))
    optimize("--max-tokens", 4_000, "--base-url", server.url, "--model", "m", "--no-extensions", task=rows)
    assert (
        json.loads(see("compare", "run", "b.txt", "--prompt-a", "baseline", "--json").out)["gain"]["mean"]
        == 1
    )


def test_runs_are_listed_and_latest_is_the_newest(script, optimize, see):
    assert ("no runs" in see("runs").out, see("report", "latest").status) == (True, 2)
    script()
    results = [optimize(*TOKENS, "--seed", seed, folder=f"see-runs/{name}") for seed, name in enumerate("ba")]
    Path("see-runs/broken").mkdir()
    Path("see-runs/broken/manifest.json").write_text("{")
    broken, *listed = json.loads(see("runs", "--json").out)
    assert [(run["run_dir"], run["score"]) for run in listed] == [
        (r["run_dir"], r[r["recommended"]]["test"]) for r in results[::-1]
    ]
    assert "damaged" in broken["error"]
    assert "Improved" in see("runs").out
    Path("see-runs/broken/manifest.json").unlink()
    assert see("report", "latest").out == "see-runs/a/report.html\n"
    assert json.loads(see("resume", "latest", "--json").out)["seed"] == 1
    assert see("eval", "latest").status == see("export", "see-runs/latest").status == 0
