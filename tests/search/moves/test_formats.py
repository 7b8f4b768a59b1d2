"""Openers, layouts, and the list of labels in an instruction."""

from collections import Counter

import pytest
from scripted import QUEUES, answer, luck, numbers_in, text_of

from see_local.program import MAIN
from see_local.search.moves import formats
from see_local.search.moves.formats import without_list
from see_local.search.steps.rounds import Round

LISTING = f"Send the ticket to {', '.join(QUEUES)}. Be brief."


def mix(prompt):
    return Counter(row.answer for row in prompt.examples)


def misled_by_the_list(request):
    """One example is as good as many."""
    *examples, row = numbers_in(request)
    return answer(request, luck(row) < 0.1 + 0.5 * bool(examples) + 0.3 * (LISTING not in text_of(request)))


def test_a_list_of_labels_that_misleads_is_taken_out(searched):
    search = searched(misled_by_the_list, lambda _: "", max_time=60, instruction=LISTING)
    assert search.winner.instruction == "Send the ticket to those in the examples. Be brief."
    prompts = (each.prompts[MAIN] for each in search.candidates)
    assert all(
        set(mix(each)) == set(QUEUES) for each in prompts if "those in the examples" in each.instruction
    )


@pytest.mark.parametrize(("shown", "is_unlisted"), [(0, False), (3, False), (4, True)])
def test_the_list_stays_unless_the_examples_show_every_label(new_search, shown, is_unlisted):
    search = new_search(instruction=LISTING, max_examples=shown).lead_with()
    Round([formats.reformat])(search)
    assert any(LISTING not in each.prompts[MAIN].instruction for each in search.candidates) == is_unlisted


def test_formats_are_compared_on_the_same_examples_and_one_message_only_without_any(new_search):
    bare, shown = (new_search(max_examples=most).lead_with().drafts(formats.reformat) for most in (0, 8))
    assert {each.program.prompts[MAIN].prefill for each in shown} == {"", "The answer is", "This is about"}
    assert [len(own) for own in {each.program.prompts[MAIN].examples for each in shown}] == [8]
    layouts = ({each.program.prompts[MAIN].layout for each in drafts} for drafts in (bare, shown))
    assert list(layouts) == [{"turns", "message"}, {"turns"}]


def test_a_format_that_helps_is_grown_past_the_reference(searched):
    def reply(request):
        *examples, row = numbers_in(request)
        return answer(request, luck(row) < len(examples) / 100 + 0.3 * (request.prefill == "This is about"))

    search = searched(reply, max_computed_tokens=12_000)
    assert (search.winner.prefill, len(search.winner.examples)) == ("This is about", 60)


def test_a_rewording_may_drop_the_list_only_where_examples_show_every_label(searched):
    search = searched(max_time=20, instruction=LISTING, max_examples=3)
    assert search.ledger.discarded["hides_a_label"]
    assert all(queue in each.prompts[MAIN].instruction for each in search.candidates for queue in QUEUES)


def test_a_prompt_that_speaks_of_its_examples_is_searched_like_any_other(searched):
    search = searched(max_time=20, instruction="Mind those in the examples.", max_examples=3)
    assert "hides_a_label" not in search.ledger.discarded
    assert search.winner.examples


@pytest.mark.parametrize(
    "listed",
    ["red, dark red, c++", "Red, C++, and dark red", "'red', 'dark red' or 'c++'", "red|c++|dark red"],
)
def test_a_bare_list_is_found_however_it_is_written(listed):
    assert (
        without_list(f"Pick {listed}. Go.", ("c++", "dark red", "red")) == "Pick those in the examples. Go."
    )


@pytest.mark.parametrize(
    "wording",
    ["Say red if hot, blue if cold, or green.", "Prefer red, blue or green to grey.", "red: hot\nblue: cold"],
)
def test_words_about_labels_stay(wording):
    assert without_list(wording, ("blue", "green", "grey", "red")) == wording


@pytest.mark.parametrize("scale", ["1, 2, 3, 4 or 5", "-1, 0 or 1", "0.5, 1.0, 1.5", "A, B, C or D"])
def test_a_scale_or_a_list_of_options_stays(scale):
    labels = tuple(scale.lower().replace(" or ", ", ").split(", "))
    assert without_list(f"Rate it {scale}.", labels) == f"Rate it {scale}."


def test_a_colon_after_one_of_goes_with_its_list():
    labels = ("red", "green", "blue")
    assert without_list("Pick one of: red, green, blue.", labels) == "Pick one of those in the examples."
    assert without_list("Pick one of: the usual.", labels) == "Pick one of: the usual."


def test_a_prompt_that_reasons_gets_its_list_of_labels_back(searched):
    search = searched(misled_by_the_list, max_time=60, instruction=LISTING)
    [reasoning] = (each.prompts[MAIN] for each in search.candidates if each.move == "reason")
    assert reasoning.instruction == LISTING
