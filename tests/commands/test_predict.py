"""A run's prompt on new rows: `predict` and `eval`."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import mishaps
import pytest
from scripted import answer, ticket, write_rows

from see_local.program import EngineError


@pytest.fixture
def engine(script, finished):
    """A model that is always right, after a run on another."""
    finished()
    return script(lambda request: answer(request, right=True))


def table(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_predictions_are_those_of_the_test_pass(script, finished, see):
    script()
    finished()
    predicted = json.loads(see("predict", "run", "tickets/test.jsonl", "--json").out)
    tested = json.loads(Path("run/predictions.json").read_text())["best"]
    assert [row["prediction"] for row in predicted] == [cell["answer"] for cell in tested]


def test_other_columns_are_kept_and_no_cell_runs_as_a_formula(engine, see):
    Path("new.csv").write_text(
        "Ref;INPUT;=note;Prediction\n007;ticket no1;=1+1;-5\n008;;@home;\n009;-ticket no2; +x;a\n"
    )
    ran = see("predict", "run", "new.csv")
    assert table(ran.out) == [
        ["Ref", "INPUT", "'=note", "Prediction", "new_prediction", "new_prediction_status"],
        ["007", "ticket no1", "'=1+1", "-5", "shipping", "ok"],
        ["008", "", "'@home", "", "", "no_input"],
        ["009", "'-ticket no2", "' +x", "a", "returns", "ok"],
    ]
    assert all(part in ran.err for part in ("2 of 3 rows", "1 row with no input: new.csv line 3", "5 cells"))
    see("predict", "run", "new.csv", "-o", "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])["=note"] == "=1+1"


def test_a_file_may_hold_the_input_alone_or_under_another_name(engine, see):
    Path("new.csv").write_text('Body\nticket no1; late, too\n"ticket no2, ""lost"""\n')
    assert "no column 'input'" in see("predict", "run", "new.csv").err
    assert table(see("predict", "run", "new.csv", "--input-column", "body").out)[1:] == [
        ["ticket no1; late, too", "shipping", "ok"],
        ['ticket no2, "lost"', "returns", "ok"],
    ]


@pytest.mark.parametrize("output", ["tickets/test.jsonl", "out.xlsx", "gone/out.csv"])
def test_an_output_that_cannot_serve_is_refused_before_any_work(engine, see, output):
    ran = see("predict", "run", "tickets/test.jsonl", "-o", output)
    assert (ran.status, "--output" in ran.err, engine.requests) == (2, True, [])


def read(path):
    text = Path(path).read_text()
    if path.endswith(".json"):
        return json.loads(text)
    return table(text)[1:] if path.endswith(".csv") else [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def many():
    return write_rows(Path("new.jsonl"), map(ticket, range(600)))


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl", "out.json"])
@pytest.mark.parametrize(
    ("after", "error", "status"), [(300, EngineError("It broke."), 1), (100, KeyboardInterrupt(), 130)]
)
def test_a_stopped_job_keeps_its_rows_and_goes_on_without_repeating_any(
    engine, see, many, output, after, error, status
):
    see("predict", "run", many, "-o", f"whole-{output}")
    engine.requests.clear()
    engine.fail_after(after, error)
    ran, written = see("predict", "run", many, "-o", output), after // 256 * 256
    assert (ran.status, f"Labelled {written} of 600 rows" in ran.err, "same command" in ran.err) == (
        status,
        True,
        True,
    )
    assert (read(output) if written else []) == read(f"whole-{output}")[:written]
    engine.before_step = lambda: None
    assert "Labelled 600 of 600 rows" in see("predict", "run", many, "-o", output).err
    assert Path(output).read_bytes() == Path(f"whole-{output}").read_bytes()
    assert (len(engine.requests), list(Path().glob("*unfinished*"))) == (600, [])


def test_text_that_a_kill_left_half_written_is_replaced(engine, see, many):
    engine.fail_after(300, KeyboardInterrupt())
    see("predict", "run", many, "-o", "out.csv")
    with Path("out.csv").open("a") as file:
        file.write("ticket no256 needs so")
    engine.before_step = lambda: None
    see("predict", "run", many, "-o", "out.csv")
    assert [row[0] for row in read("out.csv")] == [ticket(number)["input"] for number in range(600)]


@pytest.mark.parametrize("change", ["rows", "prompt"])
def test_a_job_never_goes_on_in_another_jobs_file(engine, see, many, change):
    engine.fail_after(300, KeyboardInterrupt())
    see("predict", "run", many, "-o", "out.csv")
    before = Path("out.csv").read_bytes()
    if change == "rows":
        write_rows(many, map(ticket, range(1, 601)))
    ran = see(
        "predict", "run", many, "-o", "out.csv", *(["--prompt", "baseline"] if change == "prompt" else [])
    )
    assert (ran.status, "unfinished job with other" in ran.err, Path("out.csv").read_bytes()) == (
        2,
        True,
        before,
    )


def test_two_jobs_cannot_write_one_file(engine, see, many):
    attempts = []

    def intrude():
        if not attempts:
            command = [sys.executable, "-m", "see_local", "predict", "run", many, "-o", "out.csv"]
            attempts.append(subprocess.run(command, capture_output=True, text=True))

    engine.before_step = intrude
    assert see("predict", "run", many, "-o", "out.csv").status == 0
    assert (attempts[0].returncode, "Another see-local is writing" in attempts[0].stderr) == (2, True)
    assert len(read("out.csv")) == 600


@pytest.mark.parametrize(("mishap", "status"), [("SIGKILL", -9), ("SIGHUP", 130), ("full disk", 1)])
def test_a_job_goes_on_after_a_signal_or_a_full_disk(engine, see, many, mishap, status):
    program = f"import mishaps; mishaps.after_requests(400, {mishap!r})"
    command = [sys.executable, "-c", program, "predict", "run", many, "-o", "out.csv"]
    paths = os.pathsep.join(filter(None, [str(Path(mishaps.__file__).parent), os.getenv("PYTHONPATH")]))
    stopped = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert (stopped.returncode, len(read("out.csv")), "Traceback" in stopped.stderr) == (status, 256, False)
    assert see("predict", "run", many, "-o", "out.csv").status == 0
    assert (len(read("out.csv")), len(engine.requests)) == (600, 200)


def test_standard_output_gets_each_batch_as_it_is_done_with_the_rate(engine, see, many):
    engine.fail_after(300, KeyboardInterrupt())
    ran = see("predict", "run", many, "--json")
    assert (ran.status, len(json.loads(ran.out)), "Labelled 256 of 600 rows" in ran.err) == (130, 256, True)
    assert re.search(r"8 of 600 rows, [\d,.]+ rows/s, \d+:\d\d left", ran.err)


def test_eval_scores_every_row_of_a_new_file_that_the_search_has_not_seen(engine, see):
    rows = [{"body": row["input"], "queue": row["output"]} for row in map(ticket, range(150, 170))]
    ran = see("eval", "run", write_rows(Path("new.jsonl"), rows), "--json")
    assert json.loads(ran.out).items() >= {"rows": 10, "score": 1}.items()
    assert "10 of these 20 rows" in ran.err
