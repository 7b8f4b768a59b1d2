"""`tasks pull`, from a local copy and from a file server on loopback."""

import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from scripted import load

from see_local.data.public import pulling
from see_local.data.public.catalogue import checksums, public_sets, pulled_folder
from see_local.program.reading.extraction import extract
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.base import Case


def rows_of(name):
    task = load(name)
    return task, task.train + task.dev + task.test


@pytest.fixture
def copy(monkeypatch):
    """A made-up GSM8K in a local copy, with its checksum pinned in place of the real one."""
    problems = [{"question": f"What is {n} thousand?", "answer": f"So.\n#### {n},000"} for n in range(1, 31)]
    file = Path("copy/gsm8k/test.jsonl")
    file.parent.mkdir(parents=True)
    file.write_text("".join(json.dumps(problem) + "\n" for problem in problems))
    monkeypatch.setitem(checksums(), "gsm8k/test.jsonl", hashlib.sha256(file.read_bytes()).hexdigest())
    return file


@pytest.fixture
def server(tmp_path):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as files:
        threading.Thread(target=files.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


@pytest.mark.parametrize("place", ["copy", "copy/gsm8k", "{server}/copy/"])
def test_a_pulled_task_has_its_credit_and_is_used_by_name(see, copy, server, place):
    assert "see-local tasks pull gsm8k" in see("optimize", "gsm8k").err
    ran = see("tasks", "pull", "gsm8k", "--from", place.format(server=server))
    assert "Cobbe et al., 2021. MIT." in ran.out
    task, rows = rows_of("gsm8k")
    assert task.metric == "number"
    assert {row.answer for row in rows} == {str(1000 * n) for n in range(1, 31)}
    assert (
        json.loads(see("tasks", "list", "--json").out)[-1].items() >= {"rows": 30, "licence": "MIT"}.items()
    )


def test_with_no_copy_named_the_pinned_commit_is_asked_for(see, copy, server, monkeypatch):
    folder = Path("openai/grade-school-math", public_sets()["gsm8k"].commit, "grade_school_math/data")
    folder.mkdir(parents=True)
    copy.rename(folder / "test.jsonl")
    monkeypatch.setattr(pulling, "UPSTREAM", server)
    assert see("tasks", "pull", "gsm8k").status == 0
    assert len(rows_of("gsm8k")[1]) == 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gsm8k", "--from", "copy"], "The checksum of copy/gsm8k/test.jsonl"),
        (["gsm8k", "--from", "{server}/copy"], "The checksum of http"),
        (["gsm8k", "--from", "{server}/gone"], "File not found"),
        (["snarks", "--from", "copy"], "copy has no bbh/snarks.json"),
        (["gsm8", "--from", "copy"], "Did you mean gsm8k?"),
    ],
)
def test_a_failed_pull_names_its_cause_and_leaves_nothing(see, copy, server, arguments, message):
    copy.write_bytes(copy.read_bytes().replace(b"\n", b"\r\n"))
    ran = see("tasks", "pull", *(argument.format(server=server) for argument in arguments))
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert not list(pulled_folder().glob("*"))


def test_a_pull_that_is_stopped_while_writing_leaves_nothing(see, copy, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt)
    assert see("tasks", "pull", "gsm8k", "--from", "copy").status == 130
    assert not list(pulled_folder().iterdir())


def test_a_task_that_is_here_keeps_the_users_edits(see, copy):
    see("tasks", "pull", "gsm8k", "--from", "copy")
    with (pulled_folder() / "gsm8k" / "task.toml").open("a") as file:
        file.write('instruction = "Mine."')
    assert see("tasks", "pull", "gsm8k", "--from", "copy").status == 0
    assert rows_of("gsm8k")[0].instruction == "Mine."


def test_every_public_task_pulls_and_its_own_answers_score_1(see, public_data):
    pulled = json.loads(see("tasks", "pull", "--from", public_data, "--json").out)
    assert len(pulled) == 24 + 27 + 3
    rows = {}
    for entry in pulled:
        task, rows[entry["name"]] = rows_of(entry["name"])
        metric = metric_for(entry["metric"])
        cases = [Case(row, extract(row.answer, metric.extraction)) for row in task.test]
        assert all(grade.score == 1 for grade in metric.grade(cases, None)), task.name
    assert sum(250 - len(rows[name]) for name in ("ruin_names", "movie_recommendation")) == 3
    assert all(row.text not in row.answers for row in rows["rhymes"])
    assert {row.text.index(row.answer) < 15 for row in rows["cause_and_effect"]} == {True, False}
    assert len({row.answer for row in rows["banking77"]}) == 77


@pytest.mark.parametrize(
    ("metric", "reply", "gold", "score"),
    [
        ("exact", "Twenty-one. That is all.", "twenty one", 1),
        ("exact", "Sentence 2: It rained.\nSo.", "It rained.", 1),
        ("exact", "?", "!", 0),
        ("set", "hen and cat", "cat, hen", 1),
        ("contains", "A good rest", "rest", 1),
        ("contains", "interest", "rest", 0),
        ("f1", "they spin", "spin.", 2 / 3),
    ],
)
def test_the_induction_metrics_normalise_as_their_authors_do(metric, reply, gold, score):
    chosen = metric_for(f"induction-{metric}")
    assert chosen.match(extract(reply, chosen.extraction), gold) == pytest.approx(score)
