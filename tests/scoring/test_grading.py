"""From a reply to a score."""

import json
from pathlib import Path

import pytest
from graded import grade, task_of
from scripted import ScriptedEngine, bare_program

from see_local.program import InputError, Reply
from see_local.scoring.checks import refuse_unscorable

CASES = (Path(__file__).parents[1] / "cases" / "grading.jsonl").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("case", [json.loads(line) for line in CASES])
def test_the_recorded_cases_hold(case):
    gold = case["answer"] if isinstance(case["answer"], str) else json.dumps(case["answer"])
    refuse_unscorable(task_of(case["metric"], gold))
    score = grade(case["metric"], case["reply"], gold).score
    assert 0 < score < 1 if case["score"] == "part" else score == case["score"]


@pytest.mark.parametrize(
    ("metric", "reply", "gold"),
    [
        ("exact", " Billing.\n", "billing"),
        ("exact", '**"card_arrival"**', "card_arrival"),
        ("exact", "Answer: shipping", "shipping"),
        ("exact", "shipping\n\nThat is because of the parcel.", "shipping"),
        ("exact", "maybe billing...</think>shipping", "shipping"),
        ("exact", "cafe\u0301", "Café"),
        ("exact", "one\ntwo", "one\ntwo"),
        ("exact", "Output: 3", "Output: 3"),
        ("exact", "...", "..."),
        ("contains", "This one is urgent, I think.", "urgent"),
        ("contains", "It comes to 7.", "7"),
        ("set", "B-2 and a-1", "A-1, B-2"),
        ("set", "- dog\n- cat", "cat, dog"),
        ("set", '["dog", "cat"]', "cat, dog"),
        ("f1", "The cat sat.", "the cat sat"),
        ("number", "3 x 4 = 12, so the total is $1,200.50.", "1200.5"),
        ("number", "The answer is 12, from 3 boxes of 4", "12"),
        ("number", "It falls to −1.5", "-1.5"),
        ("number", "It is -$5", "-5"),
        ("number", ".5", "0.5"),
        ("number", "18", "Half of 36 is 18.\n#### 18"),
        ("choice", "(B) Tuesday", "(B)"),
        ("choice", "b", "B"),
        ("choice", "Not (A). The answer is C.", "(C)"),
        ("choice", "A day later is Friday, which is (D).", "(D)"),
    ],
)
def test_right(metric, reply, gold):
    cell = grade(metric, reply, gold)
    assert (cell.score, cell.status) == (1, "ok")


@pytest.mark.parametrize("metric", ["exact", "contains", "set"])
@pytest.mark.parametrize(
    ("reply", "gold"),
    [("not urgent", "urgent"), ("17", "7"), ("15", "-1.5"), ("1.5", "-1.5"), ("-7", "7"), ("7.5", "7")],
)
def test_a_substring_earns_no_credit(metric, reply, gold):
    assert grade(metric, reply, gold).score == 0


@pytest.mark.parametrize(
    ("metric", "reply", "gold"),
    [
        ("exact", "C", "C++"),
        ("exact", "5", ".5"),
        ("exact", "shipping...</think>billing", "shipping"),
        ("contains", "non-urgent", "urgent"),
        ("contains", "It isn't urgent", "urgent"),
        ("set", "cat", "cat, dog"),
        ("set", "cat, dog, hen", "cat, dog"),
        ("number", "17", "7"),
        ("number", "15", "-1.5"),
        ("number", "1.5", "-1.5"),
        ("number", "12345678901234567891", "12345678901234567890"),
        ("number", "no idea", "0"),
        ("choice", "A good question", "(A)"),
        ("choice", "I think so", "(I)"),
    ],
)
def test_wrong(metric, reply, gold):
    assert grade(metric, reply, gold).score == 0


def test_f1_gives_part_credit_for_shared_tokens():
    assert grade("f1", "the cat", "the cat sat down").score == pytest.approx(2 / 3)


def test_the_best_of_several_accepted_answers_counts():
    assert grade("exact", "auto", "car", "auto").score == 1


@pytest.mark.parametrize(("metric", "reply"), [("exact", "no idea"), ("contains", "billing or shipping")])
def test_a_reply_outside_the_label_set_is_invalid_and_not_mapped(metric, reply):
    cell = grade(metric, reply, "billing", labels=("billing", "shipping"))
    assert (cell.score, cell.status) == (0, "invalid")


def test_a_label_that_is_part_of_another_is_not_a_second_answer():
    assert grade("contains", "It is not urgent", "not urgent", labels=("urgent", "not urgent")).score == 1


@pytest.mark.parametrize(
    ("metric", "reply", "gold"),
    [
        ("exact", "<think>could be billing or", "billing"),
        ("exact", "billing", "billing"),
        ("number", "First 12 and", "12"),
        ("choice", "It is not (A), since", "(A)"),
    ],
)
def test_a_reply_that_was_cut_off_is_truncated(metric, reply, gold):
    cell = grade(metric, Reply(reply, "length"), gold)
    assert (cell.score, cell.status) == (0, "truncated")


def test_an_answer_that_was_whole_before_the_cut_counts():
    assert grade("exact", Reply("billing\nThat is because", "length"), "billing").score == 1


def test_failed_rows_stay_in_the_denominator_and_are_reported():
    replies = iter(["yes", "", Reply("", "too_long"), Reply("ye", "length")])
    engine, task = ScriptedEngine(lambda request: next(replies)), task_of("exact", *["yes"] * 4)
    evaluator, program = bare_program(task, engine)
    evaluator.run([program], task.dev)
    assert evaluator.score(program, task.dev) == 0.25
    failures = {status: count for status, count in evaluator.failures(program, task.dev).items() if count}
    assert failures == {"truncated": 1, "invalid": 1, "too_long": 1}


def test_an_unscored_cell_is_never_read_as_zero():
    engine, task = ScriptedEngine(lambda request: "yes"), task_of("exact", "yes", "no")
    evaluator, program = bare_program(task, engine)
    evaluator.run([program], task.dev[:1])
    with pytest.raises(KeyError):
        evaluator.score(program, task.dev)


@pytest.mark.parametrize("metric", ["number", "choice", "json"])
def test_answers_that_the_metric_cannot_read_are_refused(metric):
    with pytest.raises(InputError, match=r"line 0: the answer 'billing' is not .*--metric"):
        refuse_unscorable(task_of(metric, "billing"))
