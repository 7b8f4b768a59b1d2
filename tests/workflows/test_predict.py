"""A run's prompt on new rows: `predict` and `eval`."""

import csv
import io
import json
from pathlib import Path

import pytest
from scripted import answer, ticket, write_rows

from see_local.core.errors import EngineError


@pytest.fixture
def engine(script, optimize):
    """A model that is always right, after a run on another."""
    script()
    optimize("--max-time", "30s")
    return script(lambda request: answer(request, right=True))


def table(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_predictions_are_those_of_the_test_pass(script, optimize, see):
    script()
    optimize("--max-time", "30s")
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
    assert all(part in ran.err for part in ("2 of 3 rows", "1 row with no input", "5 cells"))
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


def test_a_failure_keeps_the_batches_that_were_done(engine, see):
    engine.fail_after(300, EngineError("It broke."))
    ran = see("predict", "run", write_rows(Path("new.jsonl"), map(ticket, range(600))), "-o", "out.csv")
    assert (ran.status, "up to new.jsonl line 256" in ran.err) == (1, True)
    assert len(table(Path("out.csv").read_text())) == 257


def test_eval_scores_every_row_of_a_new_file_that_the_search_has_not_seen(engine, see):
    rows = [{"body": row["input"], "queue": row["output"]} for row in map(ticket, range(150, 170))]
    ran = see("eval", "run", write_rows(Path("new.jsonl"), rows), "--json")
    assert json.loads(ran.out).items() >= {"rows": 10, "score": 1}.items()
    assert "10 of these 20 rows" in ran.err
