"""A search on a handful of labelled rows, and on rows that a larger model labels."""

import csv
import json
from pathlib import Path

import pytest
from scripted import QUEUES, answer, learner, numbers_in, ticket, worded_ticket, write_rows

import see_local
from see_local.engines.protocol import ModelInfo

TOKENS = "--max-tokens", 20_000


@pytest.fixture
def few():
    return write_rows(Path("few.jsonl"), map(ticket, range(12)))


def test_twelve_rows_get_an_estimate_and_no_verdict(script, optimize, see, few):
    script(lambda request: answer(request, right=len(numbers_in(request)) > 1))
    result = optimize(*TOKENS, "--instruction", "Route it.", task=few)
    assert (result["is_estimate"], result["verdict"], result["recommended"]) == (
        True,
        "no_proven_gain",
        "best",
    )
    assert (result["baseline"]["test"], result["best"]["test"], result["splits"]["test"]) == (0, 1, 12)
    for text in (see("resume", "run").out, Path(see("report", "run").out.strip()).read_text()):
        assert ("Estimated by cross-validation" in text, "Improved" in text) == (True, False)
    assert ("no test rows" in see("eval", "run").err, see("predict", "run", few).status) == (True, 0)


def test_no_row_is_scored_by_a_prompt_that_shows_it(script, optimize, few):
    script(lambda request: answer(request, right=numbers_in(request).count(numbers_in(request)[-1]) > 1))
    result = optimize(*TOKENS, task=few)
    assert [result[name]["test"] for name in ("best", "short", "reference")] == [0, 0, 0]


def test_a_cross_validation_that_was_stopped_ends_the_same(script, optimize, see, few):
    engine = script()
    whole = optimize(*TOKENS, task=few, folder="whole")
    script().fail_after(len(engine.requests) - 40, KeyboardInterrupt())
    assert see("optimize", few, "--run-dir", "run", *TOKENS).status == 130
    script()
    assert json.loads(see("resume", "run", "--json").out)["best"] == whole["best"]


def test_more_rows_are_cross_validated_only_on_request(script, see):
    script()
    rows = write_rows(Path("rows.jsonl"), map(ticket, range(30)))
    usual = see("optimize", rows, *TOKENS, "--json")
    assert (json.loads(usual.out)["splits"]["test"], "--cross-validate would" in usual.err) == (12, True)
    asked = json.loads(see("optimize", rows, *TOKENS, "--cross-validate", "--json", "--run-dir", "all").out)
    assert (asked["is_estimate"], asked["splits"]) == (True, {"train": 15, "dev": 15, "test": 30})


def test_a_task_with_its_own_test_rows_is_not_cross_validated():
    splits = {"train": list(map(ticket, range(20))), "test": list(map(ticket, range(20, 30)))}
    with pytest.raises(see_local.InputError, match="its own test rows"):
        see_local.optimize(splits, cross_validate=True)


def test_nine_rows_are_too_few(see):
    ran = see("check", write_rows(Path("few.jsonl"), map(ticket, range(9))))
    assert (ran.status, "needs 10" in ran.err) == (2, True)


def test_the_rows_to_label_cover_what_the_labelled_ones_do_not(script, optimize):
    script()
    others = [{"input": f"ticket no{n} fraud stolen thief", "note": "=1+1"} for n in range(600, 640)]
    rows = [{"input": worded_ticket(number)["input"], "note": ""} for number in range(100)] + others
    labelled = write_rows(Path("few.jsonl"), map(worded_ticket, range(24)))
    result = optimize(*TOKENS, "--unlabelled", write_rows(Path("more.jsonl"), rows), task=labelled)
    chosen = list(csv.DictReader(Path("run/to-label.csv").read_text().splitlines()))
    assert (len(chosen), "fraud" in chosen[0]["input"], chosen[0]["note"], chosen[0]["output"]) == (
        50,
        True,
        "'=1+1",
        "",
    )
    assert result["unlabelled"] == {"rows": 116, "model_labelled": 0, "agreement": None}


def test_a_larger_proposer_labels_rows_for_the_search_and_none_is_tested(script, optimize, see):
    engine = script(lambda request: answer(request, right=True) if request.model else learner(request))
    engine.auxiliaries = {"llama3-8b": ModelInfo("llama3-8b", 4096)}
    more = write_rows(Path("more.jsonl"), ({"input": ticket(number)["input"]} for number in range(100)))
    labelled = write_rows(Path("few.jsonl"), map(ticket, range(20)))
    result = optimize("--max-tokens", 40_000, "--unlabelled", more, "--proposer", "llama3-8b", task=labelled)
    assert (result["unlabelled"], result["splits"]["test"]) == (
        {"rows": 80, "model_labelled": 80, "agreement": 1},
        8,
    )
    examples = result["best"]["prompt"]["examples"]
    marked = [
        int(each["input"]["input"].split()[1][2:]) for each in examples if each.get("is_model_labelled")
    ]
    assert min(marked) >= 20
    written = list(csv.DictReader(Path("run/model-labelled.csv").read_text().splitlines()))
    assert ({row["prediction_status"] for row in written}, {row["prediction"] for row in written}) == (
        {"model-labelled"},
        {*QUEUES},
    )
    assert "80 model-labelled rows" in " ".join(see("resume", "run").out.split())
