# ruff: noqa: RUF001
"""A choice, stated in any usual way."""

import pytest
from graded import grade, task_of

from see_local.program import InputError
from see_local.scoring.checks import refuse_unscorable

# In each reply, @ is the picked letter and ¤ is another.
PICKS = [
    "@", "@.", "(@)", "[@]", "@)", "**@**", "*@*", "`@`", '"@"', "$@$", "（@）", "@。", "```\n@\n```",
    "```text\n@\n```", "@. Paris", "@) Paris", "(@) Paris", "@: Paris", "@ - Paris", "**@. Paris**",
    "**@)** Paris", "@. False", "@. Not enough information", "@, because it floats", "@ because it floats",
    "@ (Paris)", "@、北京", "- @", "Option @", "option @.", "Option @: Paris", "Choice @", "Option (@)",
    "Output: @", "Choice: @", "### @", "Answer: @", "answer:@", "**Answer:** @", "**Answer**: @",
    "**Answer: @**", "Answer - @", "Answer:\n\n@) Paris", "Correct answer: @", "Correct option: @",
    "Final Answer: (@)", "ANSWER: @", "My choice is @", '{"answer": "@"}', "The answer is @.",
    "The answer is: @", "The answer is option @.", "The answer is @ because it floats.",
    "The correct answer is **(@) Paris**.", "The best option is @.", "The answer would be @",
    "<answer>@</answer>", "I think the answer is @, as a rule.", "The answer is clearly @.",
    "The answer is most likely @.", "I choose @", "I'd go with @.", "I would pick option @.",
    "I'll say (@)", "I think it's @.", "It is @.", "@ is correct.", "@ is the correct answer.",
    "Option @ is the best choice.", "I think @ is right.", r"\boxed{@}", r"$\boxed{\text{@}}$",
    r"\boxed{(@)}", r"\boxed{\textbf{(@) } 12}", "The answer is $@$.", "答案是@", "答案：@",
    "正确答案为@。", "我选@", "故选@。", "选项@正确", "答えは@です", "정답은 @입니다", "La respuesta es @.",
    "La respuesta correcta es la @.", "La réponse est @", "Ответ: @", "Die Antwort ist @.",
    "The answer is @, not (¤).", "The answer is @, not ¤.", "Not (¤). It is (@).", "@, not ¤",
    "Not ¤, but @.", "The answer is not ¤. The answer is @.", "The answer is not ¤, it is @.",
    "¤ is wrong and @ is correct.", "The answer is @, and ¤ is wrong.",
    "The answer is @. Option ¤ is a city.", "Answer: @\n(¤) is too small.",
    "The answer is ¤. Wait, no, the answer is @.", "You might think the answer is ¤, but it is @.",
    "(¤) is about cats. (@) is about dogs. So it is (@).", "(¤) cats\n(@) dogs\n\nThe answer is @.",
    "@\n\n¤) is too small.", "@) Paris\n\n¤) is wrong.", "It floats, unlike (¤).\n\n@", "Therefore, @.",
    "The capital is (@) Paris.", "Paris (@)", "The option that does not belong is (@).",
    "The answer is @, I think.", "The answer is @, a city.", "The answer is @ and I am sure.",
    "<think>The answer is ¤</think>@", "The answer is @. If the answer is ¤, it would sink.",
    "(@) Paris, not (¤) Rome", "**Final Answer**\n@", "Based on the passage, @.", "Sure! @",
    "Definitely @.", "I'm choosing @", "Let's go with @", "Answer @", "@选项",
    "The answer is @; ¤ and C are wrong.", "Option @ fits best.", "Between ¤ and @, I choose @.",
]  # fmt: skip
NO_PICKS = [
    "@ or ¤", "@ and ¤", "@, ¤", "@/¤", "(@) or (¤)", "(@) (¤)", "@\n¤", "@ ¤", "@¤", "Either @ or ¤.",
    "答案是@或¤", "The answer is @ or ¤.", "The answer is either (@) or (¤).", "Answer: @, ¤",
    "The answer is @. Or maybe ¤.", "Both @ and ¤ are correct.", "@ or ¤ is correct.",
    "Neither @ nor ¤ is correct.", r"\boxed{@, ¤}", "(@) cats or (¤) dogs", "@. cats\n¤. dogs",
    "(@) cats (¤) dogs", "@ is correct. ¤ is also correct.", "The options are:\n@) cats\n¤) dogs",
    "The first is (@), and the second is (¤).", "Options @ and ¤", "Not @", "Not (@).", "It is not (@).",
    "It isn't @.", "The answer is not @.", "(@) is wrong.", "不是@", "不选@", "Option @ is incorrect.",
    "@ is not the answer.", "I would not choose @.", "I don't think the answer is @.",
    "I don't think it is (@).", "The wrong answer is @.", "If the answer is @, it sinks.", "Is it @?",
    "@ can't be right.", "Option @ mentions cats.", "Look at (@).", "I considered (@) for a while.",
    "Vitamin @ is good for you.", "A good question", "I think so", "I'm not sure.", "I don't know.",
    "The answer is a mystery.", "e.g. cats", "Answer: I am not sure.", "Answer: A dog would.",
    "The answer is C++.", "B cells make antibodies.", "N/A", "The answer is a **big** one.",
    "The answer is X-rays.", "U.S. law applies.", "I, for one, do not know.", "The answer cannot be @",
    "It can't be (@).", "It is probably not @.", "答案不是@", "Take vitamins C, @.",
]  # fmt: skip


def letters_credited(reply):
    return [letter for letter in "ABCEINUX" if grade("choice", reply, letter).score]


@pytest.mark.parametrize("reply", PICKS)
def test_the_picked_letter_scores_and_no_other(reply):
    for picked, other in ("AB", "BA"):
        assert letters_credited(reply.replace("@", picked).replace("¤", other)) == [picked]


@pytest.mark.parametrize("reply", NO_PICKS)
def test_a_reply_that_picks_two_letters_or_none_gets_no_credit(reply):
    for first, second in ("AB", "BA"):
        assert letters_credited(reply.replace("@", first).replace("¤", second)) == []


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        *(
            ("b", "B"),
            ("(b) Paris", "B"),
            ("the answer is b because it floats", "B"),
            ("the answer is a.", "A"),
        ),
        ("option a", "A"), ("Ｂ", "B"), ("I", "I"), ("The answer is I.", "I"), ("I choose (I)", "I"),
    ],
)  # fmt: skip
def test_a_letter_may_be_in_lower_case_or_full_width_or_look_like_a_word(reply, letter):
    assert letters_credited(reply) == [letter]


@pytest.mark.parametrize("gold", ["A or B", "A, C", "AB", "A dog", "2"])
def test_an_accepted_answer_that_is_not_one_letter_is_refused(gold):
    with pytest.raises(InputError, match="is not a letter"):
        refuse_unscorable(task_of("choice", gold))
