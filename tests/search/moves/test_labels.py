"""The moves that even out a model's favourite labels."""

from collections import Counter

import pytest
from scripted import INSTRUCTION, QUEUES, answer, candidates, luck, numbers_in, text_of, ticket

from see_local.search.moves.labels import KEPT_TAIL, without_list

LISTING = f"Send the ticket to {', '.join(QUEUES)}. Be brief."


def mix(prompt):
    return Counter(ticket(number)["output"] for number in prompt["examples"])


def partial_to_billing(request):
    """Says billing for other tickets too, and less so the smaller billing's share of the examples is."""
    *examples, row = numbers_in(request) or [0]
    share = sum(number % len(QUEUES) == 0 for number in examples) / len(examples) if examples else 1
    return "billing" if luck(row) < 2 * share else answer(request, True)


def misled_by_the_list(request):
    """One example is as good as many."""
    *examples, row = numbers_in(request)
    return answer(request, luck(row) < 0.1 + 0.5 * bool(examples) + 0.3 * (LISTING not in text_of(request)))


def test_a_label_that_is_given_too_often_is_shown_less(script, optimize):
    script(partial_to_billing)
    result = optimize("--max-time", "1m")
    found = candidates()
    child = next(each for each in found if each["operator"] == "rebalance")
    before, after = found[child["parents"][0]]["prompt"], child["prompt"]
    assert mix(after)["billing"] <= mix(before)["billing"]
    assert all(mix(after)[queue] >= mix(before)[queue] for queue in QUEUES[1:])
    assert after["examples"][-KEPT_TAIL:] == before["examples"][-KEPT_TAIL:]
    assert result["best"]["test"] > result["reference"]["test"] + 0.15


def test_rebalancing_keeps_to_the_limit_on_examples(script, optimize):
    script(partial_to_billing)
    optimize("--max-time", "1m", "--max-examples", 8)
    sizes = {len(each["prompt"]["examples"]) for each in candidates() if each["operator"] == "rebalance"}
    assert max(sizes) == 8


@pytest.mark.parametrize(
    ("metric", "moves"), [("exact", {"rebalance"}), ("f1", {"add missed", "swap missed"})]
)
def test_mistakes_are_rebalanced_for_labels_and_shown_otherwise(script, optimize, metric, moves):
    script()
    optimize("--max-time", "1m", "--metric", metric)
    assert {each["operator"] for each in candidates()} & {"rebalance", "add missed", "swap missed"} == moves


def test_a_list_of_labels_that_misleads_is_taken_out(script, optimize):
    script(misled_by_the_list, write=lambda _: "")
    result = optimize("--max-time", "1m", "--instruction", LISTING)
    assert result["best"]["prompt"]["instruction"] == "Send the ticket to those in the examples. Be brief."


@pytest.mark.parametrize("flags", [["--max-examples", 0], ["--max-examples", 3], ["--no-extensions"]])
def test_the_list_stays_unless_the_examples_show_every_label(script, optimize, flags):
    script()
    optimize("--max-time", "1m", "--instruction", LISTING, *flags)
    assert not any(each["operator"] == "unlist" for each in candidates())


def test_no_prompt_points_to_examples_that_lack_a_label(script, optimize):
    script(misled_by_the_list, write=lambda _: "")
    optimize("--max-time", "1m", "--instruction", LISTING)
    unlisted = [c["prompt"] for c in candidates() if "those in the examples" in c["prompt"]["instruction"]]
    assert unlisted
    assert all(set(mix(prompt)) == set(QUEUES) for prompt in unlisted)


def test_a_rewording_may_drop_the_list_only_where_examples_show_every_label(script, optimize):
    script()
    result = optimize("--max-time", "1m", "--instruction", LISTING, "--max-examples", 3)
    assert result["discarded"]["hides_a_label"]
    assert all(queue in each["prompt"]["instruction"] for each in candidates() for queue in QUEUES)


def test_a_prompt_that_speaks_of_its_examples_is_searched_like_any_other(script, optimize):
    script()
    result = optimize("--max-time", "1m", "--instruction", "Mind those in the examples.", "--max-examples", 3)
    assert "hides_a_label" not in result["discarded"]
    assert len(result["best"]["prompt"]["examples"]) > 0


def test_only_a_prompt_without_examples_of_its_labels_tries_other_formats(script, optimize):
    script()
    for most in (0, 8):
        optimize("--max-tokens", 60_000, "--max-examples", most, folder=f"run-{most}")
    prefills = [{each["prompt"]["prefill"] for each in candidates(f"run-{most}")} for most in (0, 8)]
    assert ("The answer is" in prefills[0], prefills[1]) == (True, {""})


@pytest.mark.parametrize(("instruction", "rounds"), [(LISTING, 6), (INSTRUCTION, 5)])
def test_a_prompt_without_a_list_has_no_round_for_it(script, optimize, instruction, rounds):
    script()
    result = optimize(
        "--max-time", "1m", "--instruction", instruction, "--reasoning", "off", "--max-examples", 8
    )
    assert result["rounds"][0] == rounds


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
