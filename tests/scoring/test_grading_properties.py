"""What must hold of any answer and reply, by the whole path from a task to a score.

Two answers differ when:

- exact, macro-f1, contains: they are two labels of one task, so their normal forms differ.
- set: their sets of items differ, and no item has "and" in it.
- f1: they don't have the same words equally often.
- number: their values differ. A reply in per cent is left out, since 50% is right for both 50 and 0.5.
- choice: they are different letters.
- json: some field has another value.
"""

import json
import time
from fractions import Fraction

import pytest
from graded import grade, task_of
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from see_local.program import InputError, normalize
from see_local.scoring.checks import refuse_unscorable

quick = settings(max_examples=50, derandomize=True, deadline=None)

PIECES = [
    "A", "b", "not ", "very ", " and ", " or ", "5", "1,200", "e", "北京", "दिल्ली", "ข้าว", "ß", "½",
    "none", "*", "**", "+", "#", "-", ".", "。", "!", ",", ";", ":", "/", "%", '"', "'", "`", "(", ")", "[",
    "]", "{", "}", " ", "\n", "\n\n", "```\n", "\n```", "Answer: ", "\noutput: ", "The answer is ",
    "\\boxed{", "\n#### ",
]  # fmt: skip
TEXT = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), min_size=1, max_size=7).map("".join)
TEXT = TEXT.map(str.strip).filter(bool)
FRAMES = st.sampled_from(
    ["@", "**@**", "Answer: @", "It is @.", "```\n@\n```", "@ or ¤", "@, ¤", "@\n¤", "@¤"]
)

NUMBERS = st.builds(Fraction, st.integers(-(10**7), 10**7), st.sampled_from([1, 2, 4, 100]))
NOTATIONS = st.sampled_from(
    [
        str,
        lambda number: f"{float(number):,.2f}",
        lambda number: f"{float(number):.10e}",
        lambda number: rf"\frac{{{number.numerator}}}{{{number.denominator}}}",
    ]
)
WORDS = st.sampled_from(["a", "a*", "a+", "a-", "c#", "5", ".5", "-5", "1,200", "北", "京", "कम", "काम"])
WORD_LISTS = st.lists(WORDS, min_size=1, max_size=3)
OBJECTS = st.dictionaries(
    st.sampled_from("ab"), WORDS | st.integers(0, 2) | st.fixed_dictionaries({"c": WORDS})
)


def pairs(values, differ, written):
    return (
        st.tuples(values, values).filter(lambda pair: differ(*pair)).map(lambda pair: [*map(written, pair)])
    )


LABELS = pairs(TEXT, lambda one, other: normalize(one) != normalize(other), str)
DIFFERENT = {
    "exact": LABELS,
    "macro-f1": LABELS,
    "contains": LABELS,
    "set": pairs(WORD_LISTS, lambda one, other: set(one) != set(other), ", ".join),
    "f1": pairs(WORD_LISTS, lambda one, other: sorted(one) != sorted(other), " ".join),
    "number": NOTATIONS.flatmap(lambda notation: pairs(NUMBERS, Fraction.__ne__, notation)),
    "choice": pairs(st.sampled_from("ABCI"), str.__ne__, "({})".format),
    "json": pairs(OBJECTS, dict.__ne__, json.dumps),
}


@pytest.mark.parametrize("metric", DIFFERENT)
@quick
@given(data=st.data())
def test_an_accepted_answer_scores_1_against_itself(metric, data):
    answers = [data.draw(TEXT), *data.draw(DIFFERENT[metric])]
    try:
        refuse_unscorable(task_of(metric, answers[0]))
    except InputError:
        del answers[0]
    for answer in answers:
        cell = grade(metric, answer, answer, labels=answers)
        assert (cell.score, cell.status) == (1, "ok")


@pytest.mark.parametrize("metric", DIFFERENT)
@quick
@given(data=st.data())
def test_two_answers_that_differ_never_both_score_1(metric, data):
    one, other = answers = data.draw(DIFFERENT[metric])
    reply = data.draw(FRAMES).replace("@", one).replace("¤", other) + data.draw(st.just("") | TEXT)
    assume(metric != "number" or "%" not in reply)
    assert min(grade(metric, reply, answer, labels=answers).score for answer in answers) < 1


@quick
@given(NUMBERS, NOTATIONS, NOTATIONS)
def test_a_number_is_the_same_in_every_notation(number, one, other):
    assert grade("number", f"So we get {one(number)} in all.", other(number)).score == 1


@pytest.mark.parametrize("metric", DIFFERENT)
def test_a_long_repetitive_reply_is_graded_quickly(metric):
    """A pattern that took quadratic time would need minutes."""
    gold = {"number": "1", "json": '{"a": 1}'}.get(metric, "A")
    for piece in (
        " ",
        "\n",
        "*",
        "`",
        "1",
        "1,",
        "1 ",
        "(",
        '{"a":',
        "\\boxed{",
        "Answer:",
        "A ",
        "so ",
        "and ",
    ):
        start = time.process_time()
        grade(metric, f"x{piece * (30_000 // len(piece))}x\nx 5", gold)
        assert time.process_time() - start < 2, piece
