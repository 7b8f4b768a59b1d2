"""What surrounds an answer: code fences, markers, prose and thinking."""

import json

import pytest
from graded import grade

from see_local.program import Reply

ANSWERS = {"exact": "SELECT 1", "macro-f1": "billing", "contains": "Oslo", "set": "a, b", "f1": "the cat"}
ANSWERS |= {"number": "12", "choice": "B", "json": '{"n": 2}'}


@pytest.mark.parametrize("metric", ANSWERS)
@pytest.mark.parametrize(
    "frame",
    [
        "```\n@\n```", "```python3\n@\n```\n", "~~~\n@\n~~~", "```c++\r\n@\r\n```", "```@```", "```\n@",
        "Answer:\n```\n@\n```",
    ],
)  # fmt: skip
def test_any_answer_may_be_in_a_code_block(metric, frame):
    cell = grade(metric, frame.replace("@", ANSWERS[metric]), ANSWERS[metric])
    assert (cell.score, cell.status) == (1, "ok")


@pytest.mark.parametrize("metric", sorted(ANSWERS.keys() - {"f1"}))
@pytest.mark.parametrize(
    "frame", ["Here it is:\n\n```\n@\n```", "Sure, I can help.\n```text\n@\n```\nThat is all."]
)
def test_prose_may_surround_a_code_block(metric, frame):
    assert grade(metric, frame.replace("@", ANSWERS[metric]), ANSWERS[metric]).score == 1


@pytest.mark.parametrize(
    ("reply", "gold", "score"),
    [
        ("Here:\n```sql\nSELECT 1\nFROM t\n```\nDone.", "SELECT 1\nFROM t", 1),
        ("```sql\nSELECT 1\nFROM t\n```", "SELECT 1", 0),
        ("SELECT 1\nFROM t", "```sql\nSELECT 1\nFROM t\n```", 1),
        ("Run:\n```\nls\n```", "Try:\n```\nls\n```", 0),
        ("billing\n```\nlog\n```", "billing", 1),
        ("name: other\noutput: dist", "dist", 0),
        ("billing\nInput: more\nOutput: shipping", "billing", 1),
        ("answer: dist\nname: a", "output: dist\nname: a", 0),
        ("dist\nname: a", "output: dist\nname: a", 0),
        ("Question: b\nAnswer: yes", "Question: a\nAnswer: yes", 0),
        ("yes", "Question: a\nAnswer: yes", 0),
        ("It is a parcel.\nAnswer: shipping", "shipping", 1),
        ("It is a parcel.\n**Final answer:** shipping\nThat is all.", "shipping", 1),
        ("Let me see.\nAnswer: one\ntwo", "one\ntwo", 1),
    ],
)
def test_only_what_is_outside_the_answer_is_dropped(reply, gold, score):
    assert grade("exact", reply, gold).score == score


@pytest.mark.parametrize("metric", ["exact", "macro-f1", "contains", "set", "f1"])
@pytest.mark.parametrize("gold", ["Output: 3", "Hello!", "name: a\noutput: b", "q: a\nanswer: b"])
def test_an_answer_that_only_a_test_row_has_scores_against_itself(metric, gold):
    assert grade(metric, gold, gold, known=["one\ntwo"]).score == 1


OBJECT = json.dumps({"n": 2, "note": 'a } and a "{"', "inner": {"list": [{"x": 1}]}})


@pytest.mark.parametrize(
    "frame",
    [
        "@\nUse {name} as needed.",
        "For {name} and {}, it is @.",
        "An open { brace, then @ and a closing } one",
        'The form is {"n": <number>}, so: @',
        'The form is {"n": ...}. @ is mine.',
        'Unlike {"n": 1}:\n```json\n@\n```',
        'Unlike {"n": 1}.\nAnswer: @',
        '@\nAnother would be:\n```json\n{"n": 1}\n```',
        '@, "as asked".',
    ],
)
def test_json_is_found_in_prose_that_has_braces(frame):
    assert grade("json", frame.replace("@", OBJECT), OBJECT).score == 1


@pytest.mark.parametrize(
    "reply", ['{"n": 2}\n{"n": 3}', '[{"n": 2}, {"n": 3}]', '{"a": {"n": 2}', '{a: {"n": 2}}']
)
def test_a_part_of_some_json_is_not_the_answer(reply):
    assert grade("json", reply, '{"n": 2}').status == "invalid"


@pytest.mark.parametrize("gold", ["{}", '{"a": ' * 30 + "1" + "}" * 30])
def test_an_object_may_be_empty_or_deep(gold):
    assert grade("json", f"Here: {gold}", gold).score == 1


@pytest.mark.parametrize(
    ("metric", "reply", "labels"),
    [
        ("exact", "Okay, the user wants a queue.\nIt could", ()),
        ("exact", "billing\nWait, it might be", ()),
        ("exact", "Hmm.\nAnswer: billing\nThat", ()),
        ("exact", "This is about a card.\nIt", ("billing", "shipping")),
        ("exact", "billing\nor shipping, as", ("billing", "shipping")),
        ("macro-f1", "billing\nLet me check", ("billing", "shipping")),
        ("set", "We need to list them.\n\nThe", ()),
        ("contains", "It could be billing.\nOr", ()),
        ("json", 'We need to write {"n": 2} or', ()),
    ],
)
def test_thinking_with_no_tag_that_was_cut_off_is_truncated(metric, reply, labels):
    cell = grade(metric, Reply(reply, "length"), '{"n": 2}' if metric == "json" else "billing", labels=labels)
    assert (cell.score, cell.status) == (0, "truncated")


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("maybe\nThe premise is", "maybe"),
        ("Hmm, no?</think>yes\nLet me explain", "yes"),
        ("```\nyes\n```\nIt", "yes"),
    ],
)
def test_a_label_that_was_settled_before_the_cut_counts(reply, gold):
    assert grade("exact", Reply(reply, "length"), gold, labels=("yes", "no", "maybe")).score == 1
