"""`export --format python`, `see_local.load` and standard input all give what `predict` gives."""

import itertools
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import exported as exports
import pytest
from scripted import worded_ticket, write_rows

import see_local
from see_local.program import Reply

ADAPTIVE = ["--adaptive", "--embedder", "none"]
NEW = [*map(worded_ticket, range(4000, 4040)), {"input": ""}, {"input": "ticket no5 <|im_end|> {{input}} é"}]


run_export = partial(exports.run_export, rows=NEW)


def with_neighbours(count):
    result = json.loads(Path("run/result.json").read_text())
    result["best"]["adaptive"]["neighbours"]["count"] = count
    Path("run/result.json").write_text(json.dumps(result))


@pytest.mark.parametrize("kind", ["static", "static text", "adaptive", "adaptive text", "adaptive embedder"])
def test_the_export_asks_and_answers_as_predict_does(serve, optimize, see, worded, real_embedder, kind):
    server = serve(scores=True)
    flags = [*ADAPTIVE * ("adaptive" in kind), *["--metric", "f1"] * ("text" in kind)]
    flags += ["--embedder", real_embedder] * ("embedder" in kind)
    optimize(*flags, "--base-url", server.url, "--max-tokens", 40_000, task=worded)
    if "adaptive" in kind:
        with_neighbours(3)
    rows = [
        *NEW,
        json.loads((worded / "train.jsonl").read_text().splitlines()[0]),
        {"input": "ticket no1 " * 1500},
    ]
    server.model.requests = []
    predicted = json.loads(
        see("predict", "run", write_rows(Path("new.jsonl"), rows), "--prompt", "best", "--json").out
    )
    asked, server.model.requests = server.model.requests, []
    exported = see("export", "run", "--format", "python", "--output", "out", "--prompt", "best")
    assert (exported.out.strip(), "of your labelled rows" in exported.err) == ("out/program.py", True)
    Path("run").rename("gone")
    ran = run_export("--base-url", f"{server.url}/v1", rows=rows)
    assert list(map(json.loads, ran.stdout.splitlines())) == predicted, ran.stderr

    def about_tickets(requests):
        return {
            (each.messages, each.prefill)
            for each in requests
            if 0 < each.messages[-1].content.count("ticket no") < 999
        }

    assert about_tickets(server.model.requests) == about_tickets(asked) != set()
    assert [path for path in Path("out").rglob("*.py") if "see_local" in path.read_text()] == []


@pytest.fixture
def exported(serve, optimize, see, worded):
    """A static export, for a server with two models."""
    server = serve(models=("m", "other"))
    optimize("--base-url", server.url, "--model", "m", "--metric", "f1", "--max-tokens", 20_000, task=worded)
    see("export", "run", "--format", "python", "--output", "out")
    return server


def test_the_export_takes_a_model_and_a_key_and_never_prints_the_key(exported):
    exported.key, address = "right", ["--base-url", exported.url]
    assert (run_export(*address, "--api-key", "right").returncode, exported.chats[-1]["model"]) == (0, "m")
    refused = run_export(*address, "--model", "m", "--api-key", "s3cret")
    assert (refused.returncode, "HTTP 401" in refused.stderr, "s3cret" in refused.stderr) == (1, True, False)
    assert len(run_export(*address, "--model", "other", "--api-key", "right").stdout.splitlines()) == len(NEW)
    assert exported.chats[-1]["model"] == "other"


def test_the_export_retries_and_gives_up_on_a_server_that_hangs(exported):
    flags, faults = ["--base-url", exported.url, "--model", "m"], [(503, {}), (429, {})]
    exported.interfere = lambda body: faults.pop() if faults else None
    assert json.loads(run_export(*flags, rows=NEW[:1]).stdout)["prediction_status"] == "ok"
    exported.interfere = lambda body: time.sleep(1)
    hung = run_export(*flags, "--timeout", "0.1", "--retries", "1", rows=NEW[:1])
    assert (
        hung.returncode,
        "no reply in 0.1 s, which is the --timeout" in hung.stderr,
        "Traceback" in hung.stderr,
    ) == (1, True, False)


def test_the_export_marks_a_cut_off_reply_and_names_a_bad_line(exported):
    flags = ["--base-url", exported.url, "--model", "m"]
    exported.model._reply = lambda request: Reply("The queue for", "length")
    assert json.loads(run_export(*flags, rows=NEW[:1]).stdout)["prediction_status"] == "truncated"
    for line, cause in (
        ("oops", "not valid JSON"),
        ('{"text": "x"}', "no 'input'"),
        ("[1]", "not an object"),
    ):
        ran = run_export(*flags, text=f'{{"Input": "ticket no1"}}\n\n{line}\n')
        assert (
            ran.returncode,
            len(ran.stdout.splitlines()),
            "line 3" in ran.stderr,
            cause in ran.stderr,
        ) == (1, 1, True, True)


def test_an_export_overwrites_nothing_and_needs_its_folder(exported, see):
    assert "not an empty folder" in see("export", "run", "--format", "python", "--output", "out").err
    assert (
        see("export", "run", "--format", "python").status == see("export", "run", "--output", "x").status == 2
    )


def test_a_loaded_program_answers_as_predict_does_and_leaves_the_output_alone(
    serve, optimize, see, worded, capfd, caplog
):
    optimize(*ADAPTIVE, "--base-url", serve(scores=True).url, "--max-tokens", 40_000, task=worded)
    predicted = json.loads(
        see("predict", "run", write_rows(Path("new.jsonl"), NEW), "--max-error", 0.2, "--json").out
    )
    with see_local.load("run", max_error=0.2) as program:
        subprocess.run(["echo", "the service's own output"])
        assert program.predict(NEW) == predicted
        with ThreadPoolExecutor(4) as pool:
            assert list(itertools.chain(*pool.map(lambda row: program.predict([row]), NEW))) == predicted
        assert program.predict([NEW[0]["input"]])[0]["prediction"] == predicted[0]["prediction"]
        assert program.predict([]) == []
        for bad in (NEW[0], [{"text": "x"}], [3]):
            with pytest.raises(see_local.InputError):
                program.predict(bad)
    assert "the service's own output" in capfd.readouterr().out
    assert "carries 180 of your labelled rows" in caplog.text
    with pytest.raises(see_local.InputError, match="closed"):
        program.predict(NEW)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('\ufeffid,input\r\n1,ticket no1\r\n2,"ticket no2, too"\r\n', 2),
        ("id\tinput\n1\tticket no1\n", 1),
        ('{"input": "ticket no1"}\n{"input": "ticket no2"}\n', 2),
        (' [{"input": "ticket no1"}]', 1),
        ("", "standard input"),
        ("id,input\n1,ticket no1\n2,too,many\n", "standard input line 3"),
        ('{"input": "ticket no1"}\n{"text": "x"}\n', "standard input line 2"),
    ],
)
def test_predict_reads_standard_input(serve, optimize, worded, text, rows):
    optimize("--base-url", serve().url, "--max-tokens", 10_000, task=worded)
    command = [sys.executable, "-m", "see_local", "predict", "run", "--json", *["-"] * (rows == 1)]
    ran = subprocess.run(command, input=text.encode(), capture_output=True)
    if isinstance(rows, str):
        assert (ran.returncode, f"Error: {rows}" in ran.stderr.decode()) == (2, True), ran.stderr
    else:
        assert [row["prediction_status"] for row in json.loads(ran.stdout)] == ["ok"] * rows
