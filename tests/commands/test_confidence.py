"""`predict --confidence` and `--max-error`."""

import json
import shutil
from pathlib import Path
from statistics import fmean

import pytest
from scripted import answer, luck, numbers_in, worded_ticket, write_rows, write_worded_tickets

import see_local

KINDS = {"static": ["--max-examples", 8], "adaptive": ["--adaptive", "--embedder", "none"]}


def fair(request):
    return (
        answer(request, luck(numbers_in(request)[-1]) < 0.7)
        if "ticket no" in request.messages[-1].content
        else "billing"
    )


@pytest.fixture
def run_of(script, finished):
    """A run of that kind. Returns the engine that is then installed."""

    def copy(kind, task):
        finished(*KINDS[kind], "--max-tokens", 50_000, task=task, reply=fair)
        return script(fair)

    return copy


@pytest.fixture
def predict(see):
    def run(rows, *flags, folder="run"):
        ran = see("predict", folder, write_rows(Path("new.jsonl"), rows), "--json", *flags)
        assert ran.status == 0, ran.err
        return json.loads(ran.out), ran.err

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_confidence_changes_no_answer_and_tracks_the_share_that_is_right(run_of, predict, worded, kind):
    run_of(kind, worded)
    rows = list(map(worded_ticket, range(4000, 4300)))
    (plain, _), (rated, _) = predict(rows), predict(rows, "--confidence")
    assert [{key: row[key] for key in plain[0]} for row in rated] == plain
    right, wrong = (
        [row["confidence"] for row in rated if (row["prediction"] == row["output"]) == is_right]
        for is_right in (True, False)
    )
    assert 0 <= min(wrong) < fmean(wrong) + 0.2 < fmean(right) < max(right) <= 1
    assert fmean(right + wrong) == pytest.approx(len(right) / len(rows), abs=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_an_error_rate_is_kept_and_a_message_that_fits_no_label_is_unsure(run_of, predict, kind):
    run_of(kind, write_worded_tickets(Path("many"), 200))
    rows = [{"input": "Thanks, that is all"}, {"input": " "}, *map(worded_ticket, range(4000, 4300))]
    (thanks, empty, *rest), messages = predict(rows, "--max-error", 0.05)
    answered = [row["prediction"] == row["output"] for row in rest if row["prediction_status"] == "ok"]
    assert (thanks["prediction_status"], empty["prediction_status"]) == ("unsure", "no_input")
    assert (100 < len(answered) < 300, fmean(answered) >= 0.95) == (True, True)
    assert "With 95% confidence, at most 5%" in messages
    assert f"{301 - len(answered)} rows unsure" in messages


def test_too_few_rows_prove_nothing_and_the_message_says_how_many_would(run_of, predict, worded):
    run_of("adaptive", worded)
    rows, messages = predict([worded_ticket(4001)], "--max-error", 0.005)
    assert (rows[0]["prediction_status"], "more labelled rows" in messages) == ("unsure", True)


def test_the_fit_uses_no_test_row_or_example_and_is_kept_for_next_time(run_of, predict, worded):
    engine = run_of("static", worded)
    first, _ = predict([worded_ticket(4001)], "--confidence", "--prompt", "reference")
    *fitted, _ = map(numbers_in, engine.requests)
    assert (len(fitted), all(row < 3000 and row not in examples for *examples, row in fitted)) == (172, True)
    engine.requests = []
    assert (
        predict([worded_ticket(4001)], "--confidence", "--prompt", "reference")[0],
        len(engine.requests),
    ) == (first, 1)
    Path("run/confidence.json").write_text("{")
    assert predict([worded_ticket(4001)], "--confidence", "--prompt", "reference")[0] == first


@pytest.mark.parametrize("flags", [("--quantization", "int8"), ("--dtype", "float16")])
def test_the_fit_is_made_again_for_another_precision(run_of, predict, worded, flags):
    engine = run_of("static", worded)
    predict([worded_ticket(4001)], "--confidence")
    first = len(engine.requests)
    predict([worded_ticket(4001)], "--confidence", *flags)
    assert len(engine.requests) == 2 * first > 2


def test_a_column_named_confidence_is_kept(run_of, predict, worded):
    run_of("static", worded)
    [row], _ = predict([worded_ticket(4001) | {"confidence": "mine"}], "--confidence")
    assert (row["confidence"], list(row)[-3:]) == (
        "mine",
        ["new_prediction", "new_prediction_status", "new_confidence"],
    )


def test_a_format_1_run_gets_confidence_too(script, predict):
    script()
    run = shutil.copytree(Path(__file__).parents[1] / "released" / "format-1" / "finished-run", "old")
    [row], _ = predict([{"ticket": "ticket no7 needs some help"}], "--confidence", folder=run)
    assert 0 <= row["confidence"] <= 1


@pytest.mark.parametrize("scores", [True, False])
def test_free_text_needs_a_server_that_gives_log_probabilities(serve, optimize, see, scores):
    worded = write_worded_tickets(Path("worded"), 30)
    optimize("--base-url", serve(scores=scores).url, "--metric", "f1", "--max-tokens", 5_000, task=worded)
    ran = see("predict", "run", worded / "test.jsonl", "--confidence")
    assert (ran.status, "gives no log-probabilities" in ran.err) == ((0, False) if scores else (2, True))
    assert (
        "Error against the share answered" in Path(see("report", "run").out.strip()).read_text()
    ) == scores


def test_a_metric_that_is_a_function_is_needed_only_without_labels(script, worded):
    script(fair)
    for folder, constraint in (("labels", "auto"), ("text", "none")):
        options = {"metric": lambda reply, row: 1, "constraint": constraint, "max_tokens": 10_000}
        see_local.optimize(worded, run_dir=folder, **options)
    with see_local.load("labels", confidence=True) as program:
        assert 0 < program.predict([worded_ticket(4001)])[0]["confidence"] < 1
    with pytest.raises(see_local.InputError, match="can't store a function"):
        see_local.load("text", confidence=True)


@pytest.mark.parametrize("rate", ["0", "1", "5%", "nan"])
def test_an_error_rate_is_a_share(see, rate):
    assert see("predict", "run", "rows.csv", "--max-error", rate).status == 2
