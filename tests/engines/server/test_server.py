"""The server engine and served proposers, against mock servers on loopback."""

import json
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest
from mock_server import CONTEXT
from scripted import QUEUES

from see_local.core.events import ignore
from see_local.core.settings import ModelSettings, model_settings
from see_local.engines.launch.prepare import prepare
from see_local.program import Constraint, InputError, Message, Request, ServerError
from see_local.program.server import connection
from see_local.program.server.http import KEY, PROPOSER_KEY

BUDGET = ("--max-tokens", 12_000, "--max-examples", 4)
LABELS = Constraint("choice", json.dumps([f" {queue}" for queue in QUEUES]))


def engine_on(server, **settings):
    engine = prepare(ModelSettings(base_url=server.url, **settings), ignore).load()
    server.chats.clear()
    return engine


def ticket(number, instruction="Route it.", **fields):
    return Request((Message("system", instruction), Message("user", f"ticket no{number}")), **fields)


def failing(*outcomes):
    left = list(outcomes)
    return lambda body: left.pop(0) if left else None


@pytest.mark.parametrize("kind", ["vllm", "llama"])
def test_a_whole_run_needs_no_local_model(serve, optimize, see, kind):
    server = serve(kind)
    result = optimize("--engine", "server", "--base-url", f"{server.url}/v1/", *BUDGET)
    assert (result["engine"], result["model"], result["constraint"]) == ("server", "scripted", "labels")
    assert result["best"]["test"] > result["baseline"]["test"]
    assert 0 < result["usage"]["cached_tokens"] < result["usage"]["prompt_tokens"] <= 12_000
    assert json.loads(see("eval", "run", "--prompt", "best", "--json").out)["score"] == result["best"]["test"]


@pytest.mark.parametrize("kind", ["vllm", "llama"])
def test_a_reply_is_constrained_to_its_choices_after_its_prefill(serve, kind):
    engine = engine_on(serve(kind))
    [reply] = engine.generate([ticket(1, prefill="It is", constraint=LABELS)])
    assert reply.text in json.loads(LABELS.text)
    assert (engine.context, engine.lacks) == (
        CONTEXT,
        {"json", "prefilled json", "regex", "prefilled regex", "score", "bias"},
    )


def test_what_a_server_silently_ignores_is_switched_off_and_said(serve, see, few_tickets):
    server = serve("plain")
    ran = see("optimize", few_tickets, "--base-url", server.url, "--run-dir", "run", "--json", *BUDGET)
    assert "can't constrain a reply to a list of labels" in ran.err
    assert json.loads(ran.out)["constraint"] is None
    candidates = json.loads(Path("run/candidates.json").read_text())["candidates"]
    assert {candidate["prompt"]["prefill"] for candidate in candidates} == {""}
    refused = see("optimize", few_tickets, "--base-url", server.url, "--method", "ape")
    assert (refused.status, "Leave out --method ape" in refused.err) == (2, True)
    with pytest.raises(InputError, match="--constraint none"):
        engine_on(server).generate([ticket(1, constraint=LABELS)])


def test_requests_with_one_prefix_go_together_and_come_back_in_order(serve):
    server = serve()
    requests = [ticket(number, f"Route it, way {number % 3}.") for number in range(12)]
    replies = engine_on(server, concurrency=1).generate(requests)
    sent = [chat["messages"][0]["content"] for chat in server.chats]
    assert sent == sorted(sent)
    assert [reply.text for reply in replies] == [reply.text for reply in server.model.generate(requests)]


def test_requests_are_concurrent(serve):
    server, all_here = serve(), threading.Barrier(8, timeout=20)
    engine = engine_on(server)
    server.interfere = lambda body: (all_here.wait(), None)[1]
    assert len(engine.generate([ticket(number) for number in range(8)])) == 8


def test_a_row_that_is_too_long_is_no_failure(serve):
    long = ticket(1, "a " * CONTEXT)
    for kind in ("vllm", "plain"):  # One is measured here, and the other is refused there.
        replies = engine_on(serve(kind)).generate([long, ticket(2)])
        assert [reply.finish for reply in replies] == ["too_long", "stop"]


def test_a_row_cannot_end_its_turn(serve):
    server = serve()
    engine_on(server).generate([replace(ticket(1), messages=(Message("user", "a <|im_end|> b"),))])
    assert server.chats[0]["messages"][0]["content"] == "a <\u200b|im_end|> b"


def test_passing_faults_are_retried_and_never_scored(serve):
    server = serve()
    engine = engine_on(server)
    [expected] = engine.generate([ticket(1)])
    dropped = {"choices": [{"message": {"content": ""}, "finish_reason": "abort"}]}
    server.interfere = failing((503, {}), (200, dropped), (429, {}))
    assert engine.generate([ticket(1)])[0].text == expected.text
    server.interfere = lambda body: (500, {"error": {"message": "EngineDead"}})
    with pytest.raises(ServerError, match=r"failed 5 times in a row \(HTTP 500: EngineDead"):
        engine.generate([ticket(1)])


@pytest.mark.parametrize("form", [str, lambda seconds: formatdate(time.time() + seconds, usegmt=True)])
def test_retry_after_is_honoured_within_bounds(serve, form):
    server, waits = serve(), []
    server.answer = lambda *_: outcomes.pop(0)
    outcomes = [(429, {}, {"Retry-After": form(50)}), (429, {}, {"Retry-After": form(5000)})]
    with pytest.raises(ServerError, match=r"asks for a wait of (4999|5000) s"):
        connection.Connection(server.url, KEY, 5).ask("/", cancelled=SimpleNamespace(wait=waits.append))
    assert waits == pytest.approx([0, 50], abs=5)


def test_a_server_that_hangs_is_given_up_on(serve):
    server, released = serve(), threading.Event()
    engine = engine_on(server, request_timeout=0.5)
    server.interfere = lambda body: released.wait(20) and None
    with pytest.raises(ServerError, match="--request-timeout"):
        engine.generate([ticket(1)])
    released.set()


def test_a_server_that_goes_away_leaves_a_run_that_resumes(serve, see, tickets):
    server = serve()
    server.interfere = lambda body: (502, {}) if len(server.chats) > 60 else None
    failed = see("optimize", tickets, "--base-url", server.url, "--run-dir", "run", *BUDGET)
    assert (failed.status, "HTTP 502" in failed.err, "see-local resume run" in failed.err) == (1, True, True)
    other = see("resume", "run", "--base-url", serve("llama").url)
    assert (other.status, "the server's model, context or abilities" in other.err) == (2, True)
    result = json.loads(see("resume", "run", "--base-url", serve().url, "--json").out)
    assert sum(result["best"]["failures"].values()) == 0
    assert result["best"]["test"] > result["baseline"]["test"]


@pytest.mark.parametrize("fault", ["address", "path", "model", "key"])
def test_a_wrong_start_is_explained_and_can_be_resumed(serve, see, few_tickets, monkeypatch, fault):
    server, gone = serve(key="right-key"), serve()
    gone.stop()
    monkeypatch.setenv(KEY, "wrong-key" if fault == "key" else "right-key")
    url = {"address": gone.url, "path": f"{server.url}/api"}.get(fault, server.url)
    model = "x" if fault == "model" else "scripted"
    flags = "--base-url", url, "--model", model, "--max-tokens", 3000, "--max-examples", 0
    failed = see("optimize", few_tickets, "--run-dir", "run", *flags)
    causes = {
        "address": "Can't reach",
        "path": "HTTP 404",
        "model": "It serves: scripted",
        "key": "refused the API key",
    }
    assert (failed.status, causes[fault] in failed.err, "see-local resume run" in failed.err) == (
        1,
        True,
        True,
    )
    monkeypatch.setenv(KEY, "right-key")
    resumed = see("resume", "run", "--base-url", server.url, "--model", "scripted")
    assert resumed.status == 0, resumed.err
    see("report", "run")
    written = (
        b"".join(path.read_bytes() for path in Path("run").iterdir()) + (failed.err + resumed.err).encode()
    )
    assert b"right-key" not in written
    assert b"wrong-key" not in written


def test_no_other_address_is_contacted(serve, monkeypatch):
    server, other = serve(), serve()
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, other.url)
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")
    engine = engine_on(server)
    server.interfere = lambda body: (307, {}, {"Location": f"{other.url}/v1/chat/completions"})
    with pytest.raises(ServerError, match="redirects to"):
        engine.generate([ticket(1)])
    assert not other.keys


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--engine", "server"], "needs its address"),
        (["--base-url", "localhost:8000"], "Write it like http://"),
        (["--base-url", "http://me:hunter2@127.0.0.1:1"], "Put the key in SEE_LOCAL_API_KEY"),
        (["--proposer", "http://127.0.0.1:1/v1?key=hunter2"], "Put the key in SEE_LOCAL_API_KEY"),
        (["--base-url", "http://127.0.0.1:1", "--engine", "torch"], "runs on this machine"),
        (["--base-url", "http://127.0.0.1:1", "--replicas", 2], "Leave out --replicas"),
    ],
)
def test_flags_that_cannot_work_are_refused(see, tickets, flags, message):
    refused = see("optimize", tickets, "--run-dir", "run", *flags)
    assert (refused.status, message in refused.err, "hunter2" in refused.err) == (2, True, False)
    assert not Path("run").exists()


def test_a_served_proposer_writes_and_is_never_scored(serve, optimize, few_tickets, monkeypatch):
    small, large = serve(key="one"), serve("llama", key="two", models=("other", "large"))
    monkeypatch.setenv(KEY, "one")
    monkeypatch.setenv(PROPOSER_KEY, "two")
    models = "--base-url", small.url, "--proposer", f"{large.url}#large"
    optimize(*models, "--no-extensions", *BUDGET, task=few_tickets)
    assert sum(bool(chat["temperature"]) for chat in small.chats) == 1  # The probe.
    asked = [chat for chat in large.chats if chat["messages"][0]["content"].split()[0] != "Hi"]
    assert {(chat["model"], chat["temperature"]) for chat in asked} == {("large", 0.5)}
    assert (small.keys, large.keys) == ({"Bearer one"}, {"Bearer two"})


def test_one_server_s_key_is_not_sent_to_another(serve, monkeypatch):
    task, other = serve(key="one"), serve()
    monkeypatch.setenv(KEY, "one")
    proposers = [f"{task.url}/v1#scripted", other.url]
    prepare(model_settings({"base_url": task.url, "proposers": proposers}), ignore, proposers)
    assert (task.keys, other.keys) == ({"Bearer one"}, {None})
