"""The moves that even out a model's favourite labels."""

from collections import Counter

import pytest
from scripted import INSTRUCTION, QUEUES, answer, luck, numbers_in, text_of

from see_local.program import MAIN
from see_local.search.moves import examples
from see_local.search.moves.examples import KEPT_TAIL, without_list
from see_local.search.steps.rounds import Round

LISTING = f"Send the ticket to {', '.join(QUEUES)}. Be brief."


def mix(prompt):
    return Counter(row.answer for row in prompt.examples)


def partial_to_billing(request):
    """Says billing for other tickets too, and less so the smaller billing's share of the examples is."""
    *examples, row = numbers_in(request) or [0]
    share = sum(number % len(QUEUES) == 0 for number in examples) / len(examples) if examples else 1
    return "billing" if luck(row) < 2 * share else answer(request, True)


def misled_by_the_list(request):
    """One example is as good as many."""
    *examples, row = numbers_in(request)
    return answer(request, luck(row) < 0.1 + 0.5 * bool(examples) + 0.3 * (LISTING not in text_of(request)))


def test_a_label_that_is_given_too_often_is_shown_less(searched):
    search = searched(partial_to_billing, max_time=60)
    child = next(each for each in search.candidates if each.move == "rebalance")
    before, after = search.candidates[child.parents[0]].prompts[MAIN], child.prompts[MAIN]
    assert mix(after)["billing"] <= mix(before)["billing"]
    assert all(mix(after)[queue] >= mix(before)[queue] for queue in QUEUES[1:])
    assert after.examples[-KEPT_TAIL:] == before.examples[-KEPT_TAIL:]
    assert search.test_score() > search.test_score("reference") + 0.15


def test_rebalancing_keeps_to_the_limit_on_examples(new_search):
    search = new_search(partial_to_billing, max_examples=8)
    search.lead_with(examples=search.task.train[:8])
    drafts = [draft for _ in range(5) for draft in search.drafts(examples.rebalance)]
    assert max(len(draft.program.examples) for draft in drafts) == 8


@pytest.mark.parametrize(
    ("metric", "moves"), [("exact", {"rebalance"}), ("f1", {"add missed", "swap missed"})]
)
def test_mistakes_are_rebalanced_for_labels_and_shown_otherwise(searched, metric, moves):
    assert searched(max_time=30, metric=metric).moves & {"rebalance", "add missed", "swap missed"} == moves


def test_a_list_of_labels_that_misleads_is_taken_out(searched):
    search = searched(misled_by_the_list, lambda _: "", max_time=60, instruction=LISTING)
    assert search.winner.instruction == "Send the ticket to those in the examples. Be brief."
    prompts = (each.prompts[MAIN] for each in search.candidates)
    assert all(
        set(mix(each)) == set(QUEUES) for each in prompts if "those in the examples" in each.instruction
    )


@pytest.mark.parametrize(("shown", "is_unlisted"), [(0, False), (3, False), (4, True)])
def test_the_list_stays_unless_the_examples_show_every_label(new_search, shown, is_unlisted):
    search = new_search(instruction=LISTING)
    search.lead_with(examples=search.task.train[:shown])
    Round([examples.unlist], when=examples.lists_labels)(search)
    assert ("unlist" in search.moves) == is_unlisted


def test_the_published_method_leaves_the_list(searched):
    assert "unlist" not in searched(max_time=20, instruction=LISTING, extensions=False).moves


def test_a_rewording_may_drop_the_list_only_where_examples_show_every_label(searched):
    search = searched(max_time=20, instruction=LISTING, max_examples=3)
    assert search.ledger.discarded["hides_a_label"]
    assert all(queue in each.prompts[MAIN].instruction for each in search.candidates for queue in QUEUES)


def test_a_prompt_that_speaks_of_its_examples_is_searched_like_any_other(searched):
    search = searched(max_time=20, instruction="Mind those in the examples.", max_examples=3)
    assert "hides_a_label" not in search.ledger.discarded
    assert search.winner.examples


def test_only_a_prompt_without_examples_of_its_labels_tries_other_formats(searched):
    searches = (searched(max_tokens=30_000, max_examples=most) for most in (0, 8))
    bare, shown = ({each.prompts[MAIN].prefill for each in search.candidates} for search in searches)
    assert ("The answer is" in bare, shown) == (True, {""})


@pytest.mark.parametrize(("instruction", "rounds"), [(LISTING, 6), (INSTRUCTION, 5)])
def test_a_prompt_without_a_list_has_no_round_for_it(new_search, instruction, rounds):
    search = new_search(max_time=60, instruction=instruction, reasoning="off", max_examples=8)
    search.take(search.method.phases["Initialise"])
    assert search.ledger.rounds[0] == rounds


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
