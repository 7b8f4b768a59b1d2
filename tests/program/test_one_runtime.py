"""`predict` and an exported program get the same replies, and must give the same answers."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from exported import run_export
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kinds import KINDS
from scripted import QUEUES, worded_ticket, write_rows

import see_local
from see_local import program as runtime
from see_local.commands.export import export_python
from see_local.engines.launch import prepare
from see_local.program import Columns, Decoding, Prompt, Reply, Static
from see_local.program.export import Export

PIECES = [
    *(*QUEUES, "none", "bananas", "Sure, I can help with that", "3", "1,200", "She eats 3 of", "(B)", "请求"),
    *("Answer: ", "**", "not ", ", ", " ", "\n", "\n\n", ".", "<think>", "</think>", "Okay, ", "```\n"),
    *('{"queue": "billing", "count": 3}', '{"queue": "other"}', '{"queue": '),
    *('<tool_call>{"name": "route", "arguments": {"queue": "billing"}}', "<tool_call>"),
]
REPLIES = st.builds(
    Reply, st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.sampled_from(["stop", "length"])
)
FIRST = 5000  # The number of the first new row.


def replying(server, answer):
    """`answer` takes the number of a new row, and gives the server's response. It obeys no constraint."""

    def interfere(body):
        numbers = list(map(int, re.findall(r"ticket no(\d+)", json.dumps(body.get("messages")))))
        return answer(numbers[-1]) if numbers and numbers[-1] >= FIRST else None

    server.interfere = interfere


def completion(message, finish="stop"):
    return 200, {"choices": [{"message": message, "finish_reason": finish}]}


@pytest.fixture
def shipped(script, serve, optimize, see, monkeypatch):
    """Searches a kind's task with the scripted model, exports it to `out`, and returns a server for it."""

    def ship(name, *flags, server="vllm"):
        kind, server = KINDS[name], serve(server, scores=True)
        server.tools = "parsed"
        with monkeypatch.context() as scripted:
            scripted.setattr(prepare, "prepare", prepare.prepare)
            script(kind.model)
            optimize("--max-tokens", 12_000, *kind.flags, *flags, task=kind.write("task"))
        assert see("export", "run", "--format", "python", "--output", "out", "--prompt", "best").status == 0
        return server

    return ship


def obeying_every_constraint(server):
    """The mock server applies only a list of choices. This makes it pass the probes for the other kinds."""
    chat = server._chat

    def answer(body):
        is_probe = "zq7" in json.dumps(body.get("structured_outputs"))
        return completion({"content": "zq7"}) if is_probe else chat(body)

    server._chat = answer


@pytest.mark.parametrize("name", KINDS)
def test_predict_and_the_export_agree_on_any_replies(shipped, name):
    server, rows = shipped(name), [KINDS[name].row(FIRST + n) for n in range(6)]
    obeying_every_constraint(server)
    exported, statuses = runpy.run_path("out/program.py")["Program"](server.url), set()

    @settings(max_examples=12, suppress_health_check=list(HealthCheck))
    @given(st.lists(REPLIES, min_size=len(rows), max_size=len(rows)))
    def agree(replies):
        own = dict(enumerate(replies, start=FIRST))
        replying(server, lambda number: completion({"content": own[number].text}, own[number].finish))
        predicted = loaded.predict(rows)
        assert exported.predict(rows) == predicted
        statuses.update(row["prediction_status"] for row in predicted)

    functions = {"lookup": "out/functions/lookup/tools.py:find"} if name == "pipeline" else None
    with see_local.load("run", prompt="best", base_url=server.url, functions=functions) as loaded:
        agree()
    assert "ok" in statuses
    assert len(statuses) > 1 or name in {"adaptive", "tags", "pipeline"}


def test_the_export_is_a_copy_of_the_runtime(shipped):
    shipped("labels")

    def sources(folder):
        return {path.relative_to(folder): path.read_text() for path in Path(folder).rglob("*.py")}

    assert sources("out/prompt_runtime") == sources(runtime.__path__[0])


def outcomes(server, rows, *flags):
    ran = run_export("--base-url", server.url, *flags, rows=rows)
    assert ran.returncode == 0, ran.stderr
    return [(row["prediction"], row["prediction_status"]) for row in map(json.loads, ran.stdout.splitlines())]


NEW = [worded_ticket(FIRST + number) for number in range(40)]


@pytest.mark.parametrize(
    ("name", "response", "expected"),
    [
        ("numbers", completion({"content": "She eats 3 of"}, "length"), (None, "truncated")),
        ("free labels", completion({"content": "bananas"}), ("bananas", "invalid")),
        ("labels", completion({"content": "Sure, I can help"}), ("Sure, I can help", "invalid")),
        ("json", completion({"content": '{"sure": true}'}), ('{"sure": true}', "invalid")),
        ("labels", completion({"role": "assistant"}), (None, "refused")),
    ],
)
def test_a_reply_without_a_valid_answer_is_not_ok(shipped, name, response, expected):
    replying(server := shipped(name), lambda number: response)
    assert outcomes(server, NEW[:1]) == [expected]


def test_an_aborted_reply_is_asked_for_again_and_then_is_an_error(shipped):
    server, aborted = shipped("labels"), completion({"content": "billing"}, "abort")
    faults = [aborted]
    replying(server, lambda number: faults.pop() if faults else completion({"content": "returns"}))
    assert outcomes(server, NEW[:1]) == [("returns", "ok")]
    replying(server, lambda number: aborted)
    ran = run_export("--base-url", server.url, "--retries", "1", rows=NEW[:1])
    assert (ran.returncode, ran.stdout, "gave up on a request" in ran.stderr) == (1, "", True)


@pytest.mark.parametrize("refuses_any_request", [False, True])
def test_a_server_that_refuses_every_row_is_an_error_with_its_reason(shipped, refuses_any_request):
    server, refusal = shipped("labels"), (400, {"error": {"message": "No such adapter."}})
    replying(server, lambda number: refusal)
    if refuses_any_request:
        server.interfere = lambda body: refusal
    ran = run_export("--base-url", server.url, rows=NEW)
    assert (ran.returncode, "No such adapter." in ran.stderr, "Traceback" in ran.stderr) == (1, True, False)


def test_a_constraint_is_sent_in_the_form_that_the_server_obeys(shipped):
    server = shipped("labels", server="llama")
    server.model._reply = lambda request: "Sure, I can help with that"
    [(answer, status)] = outcomes(server, NEW[:1])
    assert (answer in QUEUES, status, "grammar" in server.chats[-1]) == (True, "ok", True)


def test_a_server_that_obeys_no_constraint_has_its_answers_checked(shipped):
    server = shipped("labels", "--metric", "contains", "--no-extensions", server="plain")
    server.model._reply = lambda request: "Sure, I can help with that"
    ran = run_export("--base-url", server.url, rows=NEW[:1])
    assert (json.loads(ran.stdout)["prediction_status"], "can't constrain" in ran.stderr) == ("invalid", True)


def test_a_rows_own_columns_and_numbers_stay_as_they_were_written(shipped):
    server = shipped("labels")
    cells = '"price": 19.90, "id": 12345678901234567.89, "huge": 1e400, "prediction": "mine"'
    lines = f'\ufeff{{"input": "ticket no1 é", {cells}}}\r\n{{"input": 19.90}}\n'
    first, second = run_export("--base-url", server.url, text=lines).stdout.splitlines()
    assert first.startswith(f'{{"input": "ticket no1 é", {cells}, "new_prediction": ')
    assert (json.loads(first)["new_prediction_status"], second.startswith('{"input": 19.90,')) == ("ok", True)
    assert {"role": "user", "content": "19.90"} in [
        turn for chat in server.chats for turn in chat["messages"]
    ]


def test_the_runs_own_chats_are_read_and_a_turn_may_lack_its_content(shipped):
    server, chat = shipped("chats"), KINDS["chats"].row(1)
    rows = [chat, {"messages": [{"role": "system"}, {"role": "user", "content": "ticket no2"}]}]
    assert [status for _, status in outcomes(server, rows)] == ["ok", "ok"]
    asked = ["|".join(turn["content"] for turn in each["messages"]) for each in server.chats]
    assert any("|".join(turn["value"] for turn in chat["conversations"][:3]) in each for each in asked)


def test_an_export_carries_no_column_that_only_the_metric_read(shipped):
    Path("own.py").write_text("def score(reply, row):\n    return float(reply == row['answers'][0])\n")
    secret = KINDS["labels"]._replace(row=lambda number: worded_ticket(number) | {"salary": "SECRET"})
    with patch.dict(KINDS, secret=secret):
        shipped("secret", "--metric", "own.py:score", "--input-column", "input")
    assert "SECRET" in Path("run/result.json").read_text()
    assert "SECRET" not in Path("out/program.json").read_text()


def test_the_vllm_client_gives_a_one_line_error_for_a_row_that_lacks_a_field(shipped, see):
    server = shipped("labels")
    Path("client.py").write_text(see("export", "run", "--format", "vllm").out)

    def ask(row):
        return subprocess.run([sys.executable, "client.py", row, server.url], capture_output=True, text=True)

    assert ask(json.dumps(NEW[0])).stdout.strip() in QUEUES
    refused = ask('{"text": "x"}')
    assert (refused.returncode, refused.stderr) == (
        1,
        "Error: The row has no 'input'. Add it, or delete the row.\n",
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda stored: stored["prompt"].update(instruction=5), "must be text"),
        (lambda stored: stored["prompt"].update(layout="table"), "'table' is not a layout"),
        (lambda stored: stored["decoding"].update(extraction=[["(", True]]), "unterminated"),
        (lambda stored: stored.update(kind="oracle"), "'oracle'"),
        (lambda stored: stored.pop("columns"), "it has no 'columns'"),
    ],
)
def test_a_mistake_in_an_edited_export_is_named_by_both(see, edit, cause):
    export_python(
        Export(Static.of(Prompt("Route it."), Decoding()), Columns(("input",), "")), Path(), None, Path("out")
    )
    edit(stored := json.loads(Path("out/program.json").read_text()))
    Path("out/program.json").write_text(json.dumps(stored))
    ran, predicted = run_export(rows=NEW), see("predict", "out", write_rows(Path("new.jsonl"), NEW))
    assert (ran.returncode, cause in ran.stderr, "Traceback" in ran.stderr) == (1, True, False)
    assert (predicted.status, cause in predicted.err) == (2, True)


def test_no_code_outside_the_runtime_asks_which_kind_a_program_is():
    asking = re.compile(r"isinstance\(.*\b(Static|Adaptive|Pipeline)\b|\[.kind.\] *[=!]=")
    sources = Path(see_local.__file__).parent.rglob("*.py")
    assert [path for path in sources if "program" not in path.parts and asking.search(path.read_text())] == []
