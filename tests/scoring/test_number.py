# ruff: noqa: RUF001
"""Numbers in every usual notation."""

import pytest
from graded import grade, task_of

from see_local.program import InputError
from see_local.scoring.checks import refuse_unscorable

NOTATIONS = {
    "0.75": [
        "3/4", "3 / 4", "6/8", "¾", "3⁄4", r"\frac{3}{4}", r"$\dfrac{3}{4}$", r"\frac34", ".75", "0,75",
        "75%",
    ],
    "1.5": ["1 1/2", "1½", "1 ½", r"1\frac{1}{2}", "1 and 1/2", "1.50", "1,5", "١٫٥", "１．５", "+1.5"],
    "-1.5": [
        "-3/2", "-1 1/2", r"-\frac{3}{2}", r"\frac{-3}{2}", "−1.5", "–1.5", "—1.5", "－1.5", "negative 1.5",
    ],
    "-5": ["-$5", "$-5", "−€5", "-5°C", "**-5**"],
    "0.000025": [
        "2.5e-05", "2.5E-5", "2.5×10^-5", "2.5 x 10^(-5)", r"2.5 \times 10^{-5}", "2.5×10⁻⁵", "2.5*10**-5",
    ],
    "1000000": ["1e6", "1E+06", "10^6", "10⁶", "1 million", "100万", "10,00,000", "1.000.000", "1 000 000"],
    "1200": [
        "1,200", "1\u202f200", "1'200", "1{,}200", r"1\,200", "１，２００", "١٬٢٠٠", "1.2 thousand", "1.2k",
        "2,400/2",
    ],
    "1234.56": [
        "$1,234.56", r"\$1,234.56", "1.234,56 €", "1 234,56", "₹1,234.56", "USD 1234.56", "US$1,234.56",
    ],
    "64": [
        "64 cm^2", "64 m²", "64cm2", "64 m s^-1", r"64\text{ cm}^{2}", "64 km/h", "६४", "٦٤", "๖๔", "６４",
    ],
    "18": [
        "**18**", "*18*", "__18__", "`18`", "18.", "18%", "18 percent", "x = 18", r"\(18\)", "Rs. 18",
        "18个",
    ],
}  # fmt: skip


@pytest.mark.parametrize(
    ("value", "text"), [(value, text) for value in NOTATIONS for text in NOTATIONS[value]]
)
def test_a_notation_is_read_in_a_reply_and_in_an_accepted_answer(value, text):
    refuse_unscorable(task_of("number", text))
    assert grade("number", value, text).score == 1
    for frame in (
        "{}",
        "With 7 of them, we get {} in all.",
        "Answer: {}\nWe had 7.",
        "所以是{}。",
        "```\n{}\n```",
    ):
        assert grade("number", frame.format(text), value).score == 1, frame
        assert grade("number", frame.format(text), "7", "2", "4", "5", "10").score == 0, frame


@pytest.mark.parametrize(
    "reply",
    [
        "8 boxes of 8.\n#### 64",
        "#### 64\nThat is 8 boxes.",
        "#### 1. Count\n8 boxes\n#### 2. Multiply\n8 × 8 = 64",
        "**Answer:** 64\nThat is 8 × 8.",
        "**Answer: 64**\nThat is 8 × 8.",
        "**Final Answer**\n64\n\nThat is 8 × 8.",
        "Final answer:\n\n$$64$$\n\nIt took 2 steps.",
        "answer: 64 apples in 8 boxes",
        "Answer: She has 64 apples.\n\nThat is 8 boxes of 8.",
        "Answer: There are 8 boxes.\nEach has 8, so there are 64.",
        "Answer:\n1. Take 8 boxes.\n2. Multiply to get 64.",
        "Answer: 8 × 8 = 64\nIt took 2 steps.",
        "The answer is (4 + 4) * 8 = 64, in 2 steps.",
        "The answer is 64 (64 / 8 = 8).",
        "The answer is 64 = 8 x 8",
        "The answer is approximately **64** for 8 boxes.",
        "The answer is 8. No, the answer is 64.",
        "The answer is 64 - that is 8 boxes.",
        r"So \boxed{x = 64 \text{ cm}^2}, in 2 steps.",
        "答案是64，因为有8箱。",
        "64\n\nThat is 8 boxes of 8.",
        "There are **64** apples in 8 boxes.",
        "64 (8 boxes of 8)",
        "It is 64, not 8.",
        "It rises from 8 to 64.",
        "64 sheets of A4, or of H2O, since COVID-19",
        "128/2 or 64",
        "8*8=64",
        "64 cm**2",
        "She got 64 out of 80.",
        "He has **8** apples and gets 56, so he has 64.",
        "The answer to the question is 64, from 8 boxes.",
        "Answer: The total is 64.\nThat is 8 boxes.",
        "Answer: 8 * 8\n= 64",
        "It takes 8 days, so...64",
        "<think>The answer is 8</think>64",
    ],
)
def test_the_number_that_a_reply_gives_as_its_answer_is_found(reply):
    assert (grade("number", reply, "64").score, grade("number", reply, "8", "2", "1").score) == (1, 0)


@pytest.mark.parametrize(
    "reply",
    [
        "12 or 13", "The answer is 12 or 13.", "12-13", "12–13", "12 to 13", "between 12 and 13", "12到13",
        *(
            "12:13",
            "12/13/12",
            "1.12.13",
            "12 + 13",
            "12^13",
            "12²",
            "√12",
            r"\sqrt{12}",
            r"12\pi",
            "x/12",
            "A12",
        ),
        *(
            "12/0",
            r"\frac{12}{0}",
            r"\frac{x}{12}",
            "12e999999999999",
            "12 × 10^99999999999",
            "It is not 12.",
        ),
        pytest.param("1" * 100_000, id="many digits"),
    ],
)  # fmt: skip
def test_a_reply_that_is_not_one_number_is_invalid(reply):
    cell = grade("number", reply, "12", "13", "0")
    assert (cell.score, cell.status) == (0, "invalid")


@pytest.mark.parametrize(
    ("reply", "gold"),
    [("0.5%", "50%"), ("50", "0.5"), ("5 million", "5"), ("0.333", "1/3"), ("1,5", "15"), ("5千克", "5000")],
)
def test_another_value_is_wrong(reply, gold):
    assert grade("number", reply, gold).score == 0


@pytest.mark.parametrize(
    "gold",
    [
        "2024-01-05", "1/5/2024", "05.01.2024", "March 5", "5 March", "5th of May", "Jan 5, 2024", "3月5日",
        "3月", "3:30", "3 pm", "10:30:15", "10-15", "10 – 15", "10 to 15", "12 or 13", "12 or more",
        "12, 13", ">5", "5+", "1.2.3", "v2", "v1.2", "3.x", "192.168.0.1", "A4", "4B", "B-52", "Room 12",
        "5 ft 3 in", "555-0100", "0x1F", "1/0", "1e999999999", "Answer: 12 or 13",
        "The meeting is 5 March.", "#### 3:30", "NaN", "3 apples, 4 pears", "12 13", "12\n\n13", "4ab7",
        "2 (or 3)", "5 (2020)", "x = 2 or x = 3",
    ],
)  # fmt: skip
def test_an_accepted_answer_that_is_no_number_is_refused(gold):
    with pytest.raises(InputError, match="is not a number"):
        refuse_unscorable(task_of("number", gold))


@pytest.mark.parametrize(
    "gold",
    [
        "Half of 36 is <<36/2=18>>18.\n#### 18",
        r"So $x = \boxed{18}$, by 2.",
        "Half of 36 is 18.",
        "18 apples",
        "18V",
    ],
)
def test_a_worked_solution_or_a_unit_is_accepted(gold):
    refuse_unscorable(task_of("number", gold))
    assert grade("number", "18", gold).score == 1
