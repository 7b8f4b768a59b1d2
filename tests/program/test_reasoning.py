"""Reasoning is free text, and only the answer is held to the task's form."""

import json
from dataclasses import replace

import pytest
from scripted import ScriptedEngine

from see_local.program import Decoding, Prompt, Reasoning, Reply, Row, Static
from see_local.program.reading.extraction import FIRST_LINE
from see_local.program.reading.reasoning import FOLLOW_UP

ROW = Row((("input", "Is it?"),), ("yes",))
PROMPT = Prompt("Say yes or no.", reasoning=Reasoning("steps", 100))
LABELS = Decoding(extraction=FIRST_LINE, labels=("no", "yes"), choices=("no", "yes"))


def run(first, decoding=LABELS, second="no", prompt=PROMPT):
    engine = ScriptedEngine(lambda request: second if request.messages[-1].content == FOLLOW_UP else first)
    [prediction] = Static.of(prompt, decoding).run([ROW], engine)
    return prediction, engine.requests


@pytest.mark.parametrize(
    "reply",
    [
        "It is.\nAnswer: yes",
        "It is. Answer: Yes.",
        "Answer: no\nWait.\n**Answer: yes**",
        "It is.\n\n**Final answer:**\n`yes`",
        "<think>Answer: no</think>Answer: yes",
    ],
)
def test_a_valid_last_line_is_the_answer_and_takes_one_request(reply):
    prediction, [request] = run(reply)
    assert (prediction.answer, prediction.status, prediction.reply.text) == ("yes", "ok", reply)
    assert (request.constraint, request.max_tokens) == (None, 100)


@pytest.mark.parametrize(
    "reply",
    [
        "yes, I think",
        "Answer: perhaps",
        "Answer: yes or no",
        Reply("Answer: yes", "length"),
        "<think>Answer: yes",
    ],
)
def test_any_other_ending_gets_a_constrained_follow_up(reply):
    prediction, [first, second] = run(reply)
    assert (prediction.answer, prediction.status) == ("no", "ok")
    assert json.loads(second.constraint.text) == ["no", "yes"]
    assert second.messages[:2] == first.messages
    assert "<think>" not in second.messages[2].content
    assert prediction.reply.text.endswith("\nAnswer: no")


def test_a_schema_is_always_enforced():
    decoding = Decoding(json_schema={"type": "object"})
    prediction, requests = run("Answer: {}", decoding, second='{"a": 1}')
    assert (prediction.answer, requests[1].constraint.kind) == ('{"a": 1}', "json")


def test_a_refused_row_is_not_asked_again():
    prediction, requests = run(Reply(finish="refused"))
    assert (prediction.status, len(requests)) == ("refused", 1)


def test_only_the_reasoning_is_done_in_thinking_mode():
    _, requests = run("<think>Hmm", prompt=replace(PROMPT, reasoning=Reasoning("thinking", 100)))
    assert [request.thinking for request in requests] == [True, False]


def test_a_worked_example_shows_its_reasoning_and_survives_storage():
    prompt = replace(PROMPT, examples=(replace(ROW, worked="It is.\nAnswer: yes"),))
    stored = Prompt.from_json(json.loads(json.dumps(prompt.to_json())))
    _, shown, worked, asked = stored.messages(ROW)
    assert (stored, shown, worked.content) == (prompt, asked, "It is.\nAnswer: yes")
