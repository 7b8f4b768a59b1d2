"""One definition of "the same row"."""

import json
import random

import pytest
from scripted import QUEUES, load, ticket, write_rows

from see_local.data.families import apart_from, family_numbers, packed, unseen, with_families
from see_local.program import InputError, Row

WORDS = [f"{first}{last}" for first in ("ba", "ke", "lo", "mu", "ni", "ro") for last in "bcdfghjklmnp"]
COPIES = {
    "a reply": "Re: {}".format,
    "a forward of a reply": "FW: RE[2]: {}".format,
    "a mail gateway's mark": "[EXTERNAL] Re: {}".format,
    "a sign-off on the same line": lambda text: f"{text} Cheers, B{len(text)}{text[-2:]}",
    "capitals": lambda text: f"{text.upper()}!!",
    "a sign-off": lambda text: f"{text}\n\nBest regards,\nAgent {len(text)}{text[:2]}",
    "a phone's signature": "{} Sent from my phone".format,
    "a signature with no sign-off": "{} Jo Reed | Acme Ltd | 555 0100".format,
    "a greeting": "Hello team, {} Please help.".format,
    "a quote": "Any news?\n\n> {}".format,
    "a quote under a signature": "Any news?\n\nThanks,\nSam\n\n> {}".format,
    "an address": lambda text: f"{text} {text[:3]}@example.org",
}


def texts(count, words=8):
    return [" ".join(random.Random(number).sample(WORDS, words)) for number in range(count)]


def rows_of(texts, answer="billing"):
    return [Row((("input", text),), (answer,)) for text in texts]


def numbers(rows):
    return family_numbers(with_families(rows))


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize(
    "own", [texts(50), [ticket(n)["input"] for n in range(50)]], ids=["free", "template"]
)
def test_a_copy_joins_its_own_row_and_no_other(own, copy):
    rows, copies = rows_of(own), rows_of(map(COPIES[copy], own))
    assert numbers(rows + copies) == [*range(50)] * 2
    assert unseen(with_families(copies), packed(rows[:20], rows[20:])) == tuple(copies[20:])


def test_copies_are_joined_without_their_original():
    own = texts(40)
    forms = ("a reply", "capitals", "a sign-off")
    assert numbers(rows_of(COPIES[form](text) for form in forms for text in own)) == [*range(40)] * 3


def test_one_changed_word_makes_a_near_copy_unless_the_answer_changes_too():
    own = texts(30, words=14)
    typos = [text.replace(" ", " x", 1) for text in own]
    assert numbers(rows_of(own) + rows_of(typos)) == [*range(30)] * 2
    assert numbers(rows_of(own) + rows_of(typos, "returns")) == [*range(60)]


def test_text_without_spaces_is_compared_by_its_characters():
    own = ["".join(chr(0x4E00 + each) for each in random.Random(n).sample(range(500), 20)) for n in range(30)]
    assert numbers(rows_of([*own, *(f"你好{text}谢谢" for text in own)])) == [*range(30)] * 2


@pytest.mark.parametrize(
    "form",
    [
        "Where is order {n}?",
        "{n} + 2",
        "Please update the address of the customer user{n}@example.org",
        "The parcel is late.\n\nThanks,\nCustomer {n}",
        "Read the long notice that every one of these rows starts with, and then say whether {n} is even.",
    ],
)
@pytest.mark.parametrize("count", [10, 200])
def test_rows_that_only_share_a_template_stay_apart(form, count):
    assert numbers(rows_of(form.format(n=n) for n in range(count))) == [*range(count)]


def test_questions_about_one_passage_stay_apart():
    pairs = [(passage, f"What of {word}?") for passage in texts(20, words=40) for word in WORDS[:3]]
    rows = [Row((("passage", passage), ("question", asked)), ("yes",)) for passage, asked in pairs]
    assert numbers(rows) == [*range(60)]


@pytest.mark.parametrize("name", ["boolean_expressions", "object_counting", "navigate", "web_of_lies"])
def test_public_rows_that_share_a_template_stay_apart(public_data, name):
    examples = json.loads((public_data / "bbh" / f"{name}.json").read_text())["examples"]
    rows = [Row((("input", each["input"]),), (each["target"],)) for each in examples]
    assert len(set(numbers(rows))) == len({row.input_key for row in rows})


def test_near_copies_share_a_split_and_check_counts_them(see, tmp_path):
    own = dict(zip(texts(150), QUEUES * 40, strict=False))
    forms = (str, COPIES["a reply"], COPIES["a sign-off"], COPIES["capitals"])
    rows = [{"input": form(text), "output": own[text]} for text in own for form in forms]
    splits = {row.text: name for name, each in load(rows).splits.items() for row in each}
    assert all(len({splits[form(text)] for form in forms}) == 1 for text in own)
    file = write_rows(tmp_path / "rows.jsonl", rows)
    assert json.loads(see("check", file, "--json").out)["joined_rows"] == 450
    assert "450, as near copies" in see("check", file).out


@pytest.mark.parametrize("greeting", [[], ["Hi", "How can I help?"]])
def test_a_chat_and_its_continuations_share_a_split(greeting):
    def logged(chat, turn):
        said = [*greeting, *(text for each in range(turn + 1) for text in (f"case {chat} {each}", "go on"))]
        roles = ["user", "assistant"] * len(said)
        return {
            "messages": [{"role": role, "content": text} for role, text in zip(roles, said, strict=False)]
        }

    task = load([logged(chat, turn) for chat in range(30) for turn in range(15)])
    found = {(dict(row.inputs)["input.user"].split()[1], row.family) for row in task.rows}
    assert len(found) == len({family for _, family in found}) == 30
    assert sum(len({row.family for row in rows}) for rows in task.splits.values()) == 30


def test_the_users_own_splits_lose_the_rows_that_they_share():
    rows = [{"input": text, "output": queue} for text, queue in zip(texts(60), QUEUES * 15, strict=True)]
    copies = [row | {"input": f"Re: {row['input']}"} for row in rows]
    task = load({"train": rows[:20], "dev": rows[20:40] + copies[:3], "test": rows[40:] + copies[15:25]})
    assert (task.sizes, len(task.leaked)) == ({"train": 20, "dev": 20, "test": 20}, 13)
    with pytest.raises(InputError, match="Every test row is the same"):
        load({"train": rows, "test": copies})


def test_rows_are_kept_apart_from_others_whichever_holds_the_other():
    rows, longer = rows_of(texts(30)), rows_of(map(COPIES["a quote"], texts(30)))
    assert apart_from(longer[:5], rows, ()) == rows[5:]
    assert apart_from(rows[:5], longer, ()) == longer[5:]


def test_damaged_hashes_are_reported():
    with pytest.raises(InputError, match="hashes under `seen` are damaged"):
        unseen(rows_of(texts(3)), "not hashes")


@pytest.mark.parametrize("is_one_field", [True, False])
def test_a_chat_that_is_logged_as_text_is_one_family(is_one_field):
    def logged(chat, turn):
        history = "".join(f"Customer: case {chat} {each}\nAgent: go on\n" for each in range(turn))
        fields = {"history": history, "message": f"case {chat} {turn}"}
        fields = {"log": f"{history}Customer: {fields['message']}"} if is_one_field else fields
        return Row(tuple(fields.items()), (QUEUES[turn % 4],))

    assert numbers([logged(chat, turn) for chat in range(20) for turn in range(12)]) == sorted(
        [*range(20)] * 12
    )


@pytest.mark.parametrize(("count", "copies"), [(40, 15), (25, 60)])
def test_many_copies_that_each_add_other_words_are_one_family(count, copies):
    own = [f"{text} (ref {number})" for number, text in enumerate(texts(count) * copies)]
    assert numbers(rows_of(own)) == [*range(count)] * copies


def test_copies_that_differ_in_a_shorter_field_are_joined_if_it_never_changes_the_answer():
    def tickets(answer):
        cells = ((f"Case {n}", body, answer(n)) for n, body in enumerate(texts(40) * 3))
        return [Row((("subject", subject), ("body", body)), (own,)) for subject, body, own in cells]

    copies = tickets(lambda number: QUEUES[number % 4])
    assert numbers(copies) == [*range(40)] * 3
    assert unseen(with_families(copies[80:]), packed(copies[:20], copies[20:])) == tuple(copies[100:])
    assert numbers(tickets(lambda number: random.Random(number).choice(QUEUES))) == [*range(120)]


@pytest.mark.parametrize("form", ["{} Jo Reed | Acme Ltd | 555 0100", "Sent through the web form: {}"])
@pytest.mark.parametrize("words", [1, 2, 3])
def test_a_very_short_text_joins_its_copy_with_a_footer_or_a_header(form, words):
    own = [" ".join(WORDS[number : number + words]) for number in range(0, 72, 3)]
    assert numbers(rows_of(own) + rows_of(map(form.format, own))) == [*range(24)] * 2
    assert numbers(rows_of(own) + rows_of(map(form.format, own), "returns")) == [*range(48)]
