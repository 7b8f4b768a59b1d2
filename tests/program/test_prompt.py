"""Fields, kept passages and limits in the user's own prompt."""

from dataclasses import replace

import pytest
from scripted import text_of

from see_local.program import Prompt, Row

ROW = Row((("subject", "{{body}}"), ("Body", "It broke.")), ("returns",))


@pytest.mark.parametrize(
    ("written", "instruction"),
    [
        ("Route it.\n\nSubject: {{subject}}\n{{body}}\n\nQueue:", "Route it."),
        ("Route it.\nTicket:\n{{body}}", "Route it."),
        ("Route it.\n\n\n<ticket>\n{{body}}\n</ticket>", "Route it."),
        ("Route {{body}} to a queue.", ""),
        ('Reply as {{"queue": 1}}.\n{{body}}', 'Reply as {{"queue": 1}}.'),
    ],
)
def test_a_prompt_with_fields_is_scored_as_it_was_written(written, instruction):
    prompt = Prompt.written(written)
    filled = written.replace("{{body}}", "It broke.").replace("{{subject}}", "{{body}}")
    assert prompt.messages(ROW) == (("user", filled),)
    assert prompt.instruction == instruction


def test_examples_stand_in_the_same_frame_and_the_row_comes_last():
    prompt = replace(
        Prompt.written("Route it.\nTicket: {{body}}"), examples=(Row((("body", "Late"),), ("shipping",)),)
    )
    assert [content for _, content in prompt.messages(ROW)] == [
        "Route it.\nTicket: Late",
        "shipping",
        "Ticket: It broke.",
    ]


def test_kept_passages_keep_their_side_of_a_rewording():
    prompt = Prompt.written("<keep>You are Ada.</keep> Route it. <keep>Never guess.</keep> Be brief.")
    assert prompt.instruction == "You are Ada. Route it. Never guess. Be brief."
    assert prompt.wording == "Route it. Be brief."
    assert (
        prompt.reworded("Sort it.").reworded("File it.").instruction
        == "You are Ada.\n\nFile it.\n\nNever guess."
    )


@pytest.mark.parametrize("method", ["see", "ape"])
def test_every_prompt_that_is_scored_has_the_kept_passage_and_the_frame(script, optimize, method):
    engine = script()
    text = "Route it.\n<keep>Never promise a refund.</keep>\nTicket: <keep>{{Input}}</keep> (end)"
    result = optimize("--method", method, "--instruction", text, "--max-time", "2m", "--reasoning", "off")
    scored = [text_of(request) for request in engine.requests if not request.temperature]
    assert all(
        text.count("Never promise a refund.") == 1 and text.endswith("some help (end)") for text in scored
    )
    assert not any("keep>" in text for text in scored)
    assert not any("refund" in text_of(request) for request in engine.requests if request.temperature)
    assert "carefully" in result["best"]["prompt"]["instruction"]


def test_the_limits_bind_the_best_prompt_and_the_reference(script, optimize):
    script(write=lambda _: "")
    few, short = (
        optimize("--max-examples", 3, "--max-time", 20),
        optimize("--max-prompt-tokens", 60, "--max-time", 20, folder="short"),
    )
    for key in ("best", "reference"):
        assert 0 < len(few[key]["prompt"]["examples"]) <= 3
        assert 30 < short[key]["tokens"] <= 60


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--instruction", "Route {{body}}"], "no column 'body'. Its columns are 'input', 'output'"),
        (
            ["--instruction", "Route {{input}} to {{output}}", "--answer-column", "output"],
            "both an input and the answer",
        ),
        (["--instruction", "<keep>Route it."], "don't pair up"),
        (["--max-prompt-tokens", 3], "--max-prompt-tokens is 3"),
    ],
)
def test_a_prompt_that_cannot_serve_is_refused(script, see, tickets, flags, message):
    script()
    ran = see("optimize", tickets, *flags)
    assert (ran.status, message in ran.err) == (2, True), ran.err
