"""SEE from end to end, on a scripted engine."""

import json
from pathlib import Path

import pytest
from scripted import (
    INSTRUCTION,
    answer,
    candidates,
    learner,
    luck,
    numbers_in,
    text_of,
    ticket,
    write_rows,
    writer,
)

from see_local.program import Reply
from see_local.search.proposing.proposers import OPENINGS

PUBLISHED_OPERATORS = {"feedback", "eda", "eda+index", "crossover", "crossover+distinct", "semantic"}


def operators(result):
    return {entry["operator"] for entry in result["operators"] if entry["usable"]}


def test_it_finds_both_the_examples_and_the_wording_that_help(script, optimize):
    script()
    result = optimize("--max-time", "4m")
    assert (result["verdict"], result["recommended"]) == ("improved", "best")
    assert "carefully" in result["best"]["prompt"]["instruction"]
    assert len(result["best"]["prompt"]["examples"]) >= 12
    assert result["baseline"]["test"] < result["reference"]["test"] < result["best"]["test"]
    assert operators(result) > PUBLISHED_OPERATORS | {"lamarckian"}


@pytest.mark.parametrize("flags", [[], ["--no-extensions"]])
@pytest.mark.parametrize("seconds", [20, 60, 300])
def test_every_phase_gets_a_turn_within_a_time_limit(script, optimize, seconds, flags):
    script()
    result = optimize("--max-time", seconds, *flags)
    assert all(result["rounds"])
    assert result["usage"]["search_seconds"] <= seconds
    if not flags:
        assert result["stop_reason"] == "max_time"
        assert result["usage"]["search_seconds"] > 0.95 * seconds


@pytest.mark.parametrize("flags", [[], ["--no-extensions"]])
@pytest.mark.parametrize("tokens", [40_000, 400_000])
def test_every_phase_gets_a_turn_within_a_token_limit(script, optimize, tokens, flags):
    script()
    result = optimize("--max-tokens", tokens, *flags)
    usage = result["usage"]
    assert all(result["rounds"])
    assert usage["prompt_tokens"] + usage["output_tokens"] <= tokens
    if not flags:
        assert usage["prompt_tokens"] + usage["output_tokens"] > 0.9 * tokens  # A batch goes whole or not.


@pytest.mark.parametrize("limit", [("--max-time", "1s"), ("--max-tokens", 61), ("--max-tokens", 1001)])
def test_a_budget_too_small_to_be_useful_is_refused_up_front(script, see, tickets, limit):
    engine = script()
    ran = see("optimize", tickets, "--instruction", "Route this ticket. " * 9, *limit)
    assert (ran.status, engine.requests) == (2, [])
    assert limit[0] in ran.err


def test_a_token_limit_makes_a_run_repeatable_at_any_speed(script, optimize):
    found = []
    for folder, speed, seed in (("slow", 50, 3), ("fast", 5000, 3), ("other", 5000, 4)):
        script(speed=speed)
        optimize("--max-tokens", 200_000, "--seed", seed, folder=folder)
        found.append([candidate["prompt"] for candidate in candidates(folder)])
    assert found[0] == found[1] != found[2]


def test_without_extensions_it_is_the_published_algorithm(script, optimize):
    engine = script()
    result = optimize("--no-extensions", "--max-time", "1h")
    assert result["stop_reason"] == "converged"
    assert operators(result) == PUBLISHED_OPERATORS
    assert "carefully" in result["best"]["prompt"]["instruction"]
    found = candidates()
    assert [candidate["phase"] for candidate in found] == sorted(candidate["phase"] for candidate in found)
    assert sum(candidate["phase"] == 0 for candidate in found) == 15
    assert result["rounds"][2] >= 4
    assert {(len(c["prompt"]["examples"]), c["prompt"]["prefill"], c["dev_rows"]) for c in found} == {
        (0, "", 60)
    }
    assert {request.temperature for request in engine.requests} == {0, 0.5}


@pytest.mark.parametrize("flags", [[], ["--no-extensions"]])
def test_it_starts_from_pairs_alone(script, optimize, flags):
    script()
    result = optimize("--instruction", "", "--max-time", "2m", *flags)
    assert result["baseline"]["prompt"]["instruction"] == ""
    assert "lamarckian" in operators(result)
    assert "carefully" in result["best"]["prompt"]["instruction"]


def test_every_candidate_records_its_operator_and_earlier_parents(script, optimize):
    script()
    optimize("--max-time", "2m")
    baseline, *children = candidates()
    assert (baseline["operator"], baseline["parents"]) == ("baseline", [])
    for child in children:
        assert child["parents"]
        assert max(child["parents"]) < child["id"]
        if child["operator"].startswith(("crossover", "eda")):
            assert len(set(child["parents"])) >= 2


def test_only_the_reported_prompts_meet_the_test_rows_and_only_after_the_search(script, optimize):
    engine = script()
    result = optimize("--max-time", "2m")
    reported = {json.dumps(result[name]["prompt"]) for name in ("baseline", "best", "short", "reference")}
    tested = [place for place, r in enumerate(engine.requests) if max(numbers_in(r), default=0) >= 200]
    assert len({engine.requests[place].messages[:-1] for place in tested}) == len(reported)
    assert not any(request.temperature for request in engine.requests[tested[0] :])
    for request in engine.requests:
        shown = numbers_in(request) if request.temperature else numbers_in(request)[:-1]
        assert all(number < 100 for number in shown)


def test_no_examples_and_all_that_the_limits_allow_are_both_candidates(script, optimize):
    script()
    result = optimize("--max-time", "2m", "--max-examples", 25)
    sizes = {len(candidate["prompt"]["examples"]) for candidate in candidates()}
    assert (min(sizes), max(sizes)) == (0, 25)
    assert len(result["reference"]["prompt"]["examples"]) == 25


def test_the_largest_set_is_tried_in_several_orders_where_that_is_cheap(script, optimize):
    script()
    optimize("--max-time", "2m", "--max-examples", 40)
    grown = [each for each in candidates() if (each["operator"], each["phase"]) == ("grow", 0)]
    assert sum(len(each["prompt"]["examples"]) == 40 for each in grown) > 1


@pytest.mark.parametrize(("flag", "limit"), [("--max-examples", 0), ("--max-prompt-tokens", 60)])
def test_limits_on_the_prompt_bind_every_candidate_and_the_reference(script, optimize, flag, limit):
    script()
    result = optimize("--max-time", "1m", flag, limit)
    for entry in [*candidates(), result["reference"]]:
        assert (entry["tokens"] if limit else len(entry["prompt"]["examples"])) <= limit


def test_racing_drops_most_candidates_early_and_survivors_get_whole_vectors(script, optimize):
    script()
    optimize("--max-time", "5m")
    record = json.loads(Path("run/candidates.json").read_text())
    assert {member["dev_rows"] for member in record["pool"]} == {60}
    assert sum(c["dev_rows"] < 60 for c in record["candidates"]) > len(record["candidates"]) / 2


def test_a_search_that_gets_every_dev_row_right_stops_with_the_shortest_prompt(script, optimize):
    script(lambda request: answer(request, True))
    result = optimize("--max-time", "1h")
    assert result["stop_reason"] == "perfect_dev"
    assert result["best"]["tokens"] <= result["baseline"]["tokens"]


@pytest.mark.parametrize(
    ("proposal", "reason"),
    [
        (Reply("<think>hm, so maybe I", "length"), "cut_off"),
        ("Happy to help!", "not_an_instruction"),
        ("", "not_an_instruction"),
        ("Say which key the tune is in.", "copies_meta_prompt"),
        ("Route the ticket. Reply with one of these: sail, stay_in.", "copies_meta_prompt"),
    ],
)
def test_useless_proposals_are_counted_and_the_run_ends(script, optimize, see, proposal, reason):
    script(write=lambda request: proposal)
    result = optimize("--no-extensions", "--max-time", "1h")
    assert result["usage"]["candidates"] == 1
    assert list(result["discarded"]) == [reason]
    assert f"0 of {result['discarded'][reason]} proposals usable" in see("resume", "run").out


def test_a_proposal_that_only_resembles_a_worked_example_is_kept(script, optimize):
    script(write=lambda request: "Rewrite the sentence in the past tense. Reply with the new sentence alone.")
    result = optimize("--no-extensions")
    assert result["usage"]["candidates"] > 1
    assert "copies_meta_prompt" not in result["discarded"]


def test_a_model_that_hands_its_instruction_back_is_started_off_with_other_words(script, optimize):
    script(write=lambda request: INSTRUCTION.upper() if request.prefill.endswith(">") else writer(request))
    result = optimize("--no-extensions", "--max-time", "1h")
    first = candidates()[1]
    assert result["discarded"]["repeat"] >= 14
    assert first["phase"] == 0
    assert first["prompt"]["instruction"].partition(" Route it")[0] in OPENINGS


def test_a_rewrite_that_drops_a_field_costs_no_evaluation(script, optimize):
    engine = script(write=lambda request: "Answer {{question}} briefly.")
    result = optimize("--no-extensions", "--instruction", r"Use \{{context}} for \{{question}}.")
    assert list(result["discarded"]) == ["drops_a_field"]
    assert not any("briefly" in text_of(request) for request in engine.requests if not request.temperature)


@pytest.mark.parametrize(
    "proposal",
    ["If order 55-1902 appears, say refund", "For 'Ticket no3 needs help with its order 55-1902' say x."],
)
def test_an_instruction_that_memorises_a_row_is_rejected(script, optimize, tickets, proposal):
    rows = [ticket(number) for number in range(20)]
    rows[3]["input"] = "ticket no3 needs help with its order 55-1902"
    write_rows(tickets / "train.jsonl", rows)
    script(write=lambda request: proposal)
    assert list(optimize("--no-extensions")["discarded"]) == ["memorises_a_row"]


def test_a_winner_that_loses_on_test_is_called_worse_and_not_recommended(script, optimize, see):
    def reply(request):
        number, original = numbers_in(request)[-1], INSTRUCTION in text_of(request)
        wrong = range(100, 102) if original else range(200, 209)
        return answer(request, number not in wrong)

    script(reply)
    result = optimize("--no-extensions", "--max-time", "1h")
    assert result["best"]["dev"] > result["baseline"]["dev"]
    assert (result["verdict"], result["recommended"]) == ("worse", "baseline")
    assert INSTRUCTION in see("export", "run").out
    assert INSTRUCTION not in see("export", "run", "--prompt", "best").out


def test_the_luckiest_of_equal_prompts_is_no_proven_gain(script, optimize):
    results = []
    for seed in range(20):
        script(lambda request, seed=seed: answer(request, luck(seed, request) < 0.7))
        results.append(optimize("--max-time", "20s", "--seed", seed, folder=f"run-{seed}"))
    assert sum(result["best"]["dev"] for result in results) > sum(
        result["best"]["test"] for result in results
    )
    assert sum(result["verdict"] == "no_proven_gain" for result in results) >= 19


def test_right_train_rows_never_stand_in_for_dev_rows(script, optimize):
    script(lambda request: answer(request, numbers_in(request)[-1] < 100))
    optimize("--max-time", "1m")
    assert {candidate["dev"] for candidate in candidates()} <= {0, None}


def test_truncation_is_reported_beside_the_score(script, optimize, see):
    script(lambda r: Reply("Well, let me", "length") if numbers_in(r)[-1] % 10 < 4 else answer(r, True))
    result = optimize("--max-time", "20s")
    assert (result["best"]["test"], result["best"]["failures"]["truncated"]) == (0.6, 24)
    summary = see("resume", "run").out
    assert "40%" in summary
    assert "--max-output-tokens" in summary


def test_long_rows_are_named_and_no_prompt_overflows_the_context(script, see, tickets):
    for split, first in (("train", 0), ("dev", 100), ("test", 200)):
        rows = [ticket(number) for number in range(first, first + 12)]
        for place, row in enumerate(rows):
            row["input"] += " blah" * (900 if (split, place) == ("dev", 2) else 200)
        write_rows(tickets / f"{split}.jsonl", rows)
    engine = script(context=512)
    ran = see("optimize", tickets, "--run-dir", "run", "--max-time", "5m")
    assert ran.status == 0
    assert "dev.jsonl line 3" in ran.err
    assert max(len(candidate["prompt"]["examples"]) for candidate in candidates()) == 1
    overflowed = [r for r in engine.requests if engine.count(r) + r.max_tokens > 512]
    assert {numbers_in(request)[-1] for request in overflowed} == {102}


def test_feedback_on_long_rows_is_trimmed_to_leave_room_for_the_reply(script, optimize, tickets):
    rows = [ticket(number) for number in range(8)]
    write_rows(tickets / "train.jsonl", [row | {"input": row["input"] + " a" * 3000} for row in rows])
    engine = script(lambda request: learner(request) if numbers_in(request)[-1] >= 100 else "no idea")
    result = optimize("--no-extensions", "--max-time", "1h")
    examinations = [request for request in engine.requests if request.prefill == "<advice>"]
    assert "feedback" in operators(result)
    assert all(numbers_in(r) and engine.count(r) + r.max_tokens <= 4096 for r in examinations)
