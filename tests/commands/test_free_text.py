"""Rows with no answers, which a judge or the user's function scores."""

import json
from pathlib import Path

import pytest
from scripted import INSTRUCTION, numbers_in, text_of, ticket, write_rows

import see_local

METRIC = """
def score(reply, row):
    is_short = len(reply.split()) <= row["columns"]["most words"]
    return {"short": is_short, "polite": "please" in reply, "feedback": "" if is_short else "Too long."}
"""


def speaker(request):
    """Its own polite replies, shown as examples, make it polite on every ticket."""
    text = text_of(request)
    if request.purpose == "judge":
        is_polite = "please</reply>" in text
        return (
            (" It says <b>please</b>." if is_polite else " It is rude.")
            if "Why?" in text
            else " yes"
            if is_polite
            else " no"
        )
    return (
        f"no{numbers_in(request)[-1]} please"
        if "please" in text or numbers_in(request)[-1] % 2
        else "Just wait there"
    )


@pytest.fixture
def questions():
    Path("rubric.txt").write_text("It is polite.")
    Path("questions.csv").write_text(
        "\n".join(["question", *(ticket(number)["input"] for number in range(90))])
    )
    return "questions.csv"


def test_a_judge_needs_only_inputs_and_its_reasons_are_kept(script, optimize, see, questions):
    engine = script(speaker)
    flags = (
        "--metric",
        "judge",
        "--rubric",
        "rubric.txt",
        "--instruction",
        INSTRUCTION,
        "--max-tokens",
        60_000,
    )
    result = optimize(*flags, task=questions)
    assert (result["best"]["test"], result["verdict"], result["ship"], result["warnings"]) == (
        1,
        "improved",
        True,
        [],
    )
    cells = json.loads(Path("run/predictions.json").read_text())["baseline"]
    assert {(cell["score"], cell["feedback"]) for cell in cells} == {
        (1, "It says <b>please</b>."),
        (0, "It is rude."),
    }
    assert "It says &lt;b&gt;please" in Path(see("report", "run").out.strip()).read_text()
    assert not any("model_answer" in text_of(request) for request in engine.requests)
    assert json.loads(see("eval", "run", "--json").out)["score"] == 1
    assert "(none)" in see("check", questions, *flags[:4]).out


def test_a_function_reads_hidden_columns_and_returns_named_scores(script, optimize, see):
    engine = script(speaker)
    Path("metric.py").write_text(METRIC)
    rows = write_rows(Path("rows.jsonl"), ({"input": ticket(n)["input"], "most words": 2} for n in range(90)))
    result = optimize(
        "--metric", "metric.py:score", "--answer-column", "none", "--max-tokens", 60_000, task=rows
    )
    assert result["best"]["scores"] == {"short": 1, "polite": 1}
    assert result["baseline"]["scores"]["short"] == result["baseline"]["test"] < 1
    assert not any("most words" in text_of(request) for request in engine.requests)
    assert "polite" in see("resume", "run").out
    new = write_rows(Path("new.jsonl"), [{"input": "ticket no500", "most words": 1}])
    scored = json.loads(see("eval", "run", new, "--metric", "metric.py:score", "--json").out)
    assert scored["scores"] == {"short": 0, "polite": 1}


def test_the_key_score_decides_where_there_is_one(script, questions):
    script(speaker)
    scored = see_local.evaluate(task=questions, metric=lambda reply, row: {"score": 0.25, "tone": 1})
    assert (scored["score"], scored["scores"]) == (0.25, {"tone": 1})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "only one column"),
        (["--method", "ape"], "learns from answers"),
        (["--adaptive"], "learns from answers"),
    ],
)
def test_what_needs_answers_says_so(script, see, questions, flags, message):
    script(speaker)
    ran = see(
        "optimize", questions, *flags, *(["--metric", "judge", "--rubric", "rubric.txt"] if flags else [])
    )
    assert (ran.status, message in ran.err) == (2, True)
