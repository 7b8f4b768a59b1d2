"""A server that refuses some rows, or that stops answering properly."""

import csv
import io
import json
import re
import socket
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from scripted import ticket, write_rows, write_tickets

from see_local.program import ServerError
from see_local.program.server.connection import Connection
from see_local.program.server.http import KEY

ROWS = 30  # In each split of a task that is searched on a server.


def completion(content, finish="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish}]}


REFUSALS = {
    "HTTP 400": (400, {"error": {"message": "Not allowed."}}),
    "content_filter": completion(None, "content_filter"),
    "null content": completion(None),
}


def refusing(*numbers, how="HTTP 400"):
    return lambda body: REFUSALS[how] if any(f"no{number} " in str(body) for number in numbers) else None


@pytest.fixture
def task():
    return write_tickets(Path("task"), ROWS)


@pytest.fixture
def search(see, task):
    def run(server, tokens):
        return see(
            "optimize", task, "--base-url", server.url, "--run-dir", "run", "--json", "--max-tokens", tokens
        )

    return run


@pytest.mark.parametrize(
    ("number", "source", "how"),
    [
        (7, "train.jsonl line 8", "HTTP 400"),
        (101, "dev.jsonl line 2", "content_filter"),
        (207, "test.jsonl line 8", "null content"),
    ],
)
def test_one_refused_row_is_named_and_spoils_nothing(serve, see, search, task, number, source, how):
    write_rows(task / "dev.jsonl", map(ticket, range(100, 108)))  # So few that the search uses them all.
    server = serve()
    server.interfere = refusing(number, how=how)
    ran = search(server, 40_000)
    result = json.loads(ran.out)
    assert [source in warning for warning in result["warnings"] if "refuses" in warning] == [True]
    assert {result[name]["failures"]["refused"] for name in ("baseline", "best", "reference")} == {
        int(number > 200)
    }
    assert len(result["reference"]["prompt"]["examples"]) == ROWS - (number < 100)
    assert result["verdict"] == "improved"
    Path("run/result.json").unlink()
    server.chats.clear()
    assert json.loads(see("resume", "run", "--json").out)["warnings"] == result["warnings"]
    assert not any("ticket no" in str(chat) for chat in server.chats)


def test_predict_and_eval_name_a_refused_row_and_go_on(serve, see, finished):
    server = serve()
    finished()
    server.interfere = refusing(203)
    ran = see("predict", "run", "tickets/test.jsonl", "--base-url", server.url)
    statuses = [row["prediction_status"] for row in csv.DictReader(io.StringIO(ran.out))]
    assert (ran.status, statuses.count("ok"), statuses[3]) == (0, 59, "refused")
    assert "1 row that the server refused: tickets/test.jsonl line 4." in ran.err
    ran = see("eval", "run", "--json", "--base-url", server.url)
    assert (json.loads(ran.out)["failures"]["refused"], "test.jsonl line 4" in ran.err) == (1, True)


def test_many_refused_rows_stop_the_run_and_none_is_stored(serve, see, search):
    server = serve()
    server.interfere = refusing(*range(200, 220))
    ran = search(server, 5_000)
    assert (ran.status, "too many to skip" in ran.err, "Not allowed." in ran.err) == (1, True, True)
    server.interfere = refusing()
    assert json.loads(see("resume", "run", "--json").out)["reference"]["failures"]["refused"] == 0


def test_a_server_that_starts_to_send_no_content_stops_the_run_and_lowers_no_score(serve, see, search):
    server, tested = serve(), []

    def interfere(body):
        tested.append(bool(re.search(r"no2\d\d ", str(body))))
        return completion(None) if sum(tested) > 1.5 * ROWS else None  # While the second prompt is tested.

    server.interfere = interfere
    ran = search(server, 5_000)
    assert (ran.status, "no content" in ran.err, "any request" in ran.err) == (1, True, True)
    server.interfere = refusing()
    result = json.loads(see("resume", "run", "--json").out)
    assert result["baseline"]["test"] > 0
    assert {sum(result[name]["failures"].values()) for name in ("baseline", "best", "reference")} == {0}


def test_half_of_a_character_in_a_reply_is_replaced(serve, see, finished):
    server = serve()
    finished("--constraint", "none")
    server.interfere = lambda body: completion("bill\ud83d") if "no203 " in str(body) else None
    assert (
        see("predict", "run", "tickets/test.jsonl", "-o", "out.jsonl", "--base-url", server.url).status == 0
    )
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert (len(rows), rows[3]["prediction"]) == (60, "bill?")


def test_only_the_rows_that_prompts_show_are_sent_to_the_tokenizer(serve, optimize, tickets):
    server = serve()
    write_rows(tickets / "train.jsonl", map(ticket, range(1000, 1880)))
    optimize("--base-url", server.url, "--max-time", 5, "--max-examples", 0)
    assert sum(text.startswith("ticket no") for text in server.tokenized) < 30


def test_the_timeout_bounds_a_reply_that_comes_a_byte_at_a_time():
    done = threading.Event()

    def dribble(client):
        with client, suppress(OSError):
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n")
            while not done.wait(0.02):
                client.sendall(b" ")

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=dribble, args=[server.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        with pytest.raises(ServerError, match=r"no reply in 0\.2 s"):
            Connection(f"http://127.0.0.1:{server.getsockname()[1]}", KEY, 0.2).ask("/v1/models")
        done.set()
