"""One rule ranks the baseline, the reference and the best prompt."""

import itertools
import json

import numpy as np
import pytest
from scripted import ScriptedEngine, answer, bare_program, load, luck, numbers_in, text_of, ticket

from see_local.program import MAIN
from see_local.scoring import verdict
from see_local.scoring.metrics import metric_for
from see_local.scoring.stats import interval, paired_gain
from see_local.scoring.verdict import Challenger, Contenders, level_of, recommend

ROWS = {"train": [*map(ticket, range(100, 120))], "test": [*map(ticket, range(100))]}


def pass_with(baseline, best, reference, **options):
    """Each prompt gets the first so many of 100 test rows right."""
    engine = ScriptedEngine(lambda r: answer(r, numbers_in(r)[-1] < int(text_of(r).split()[1])))
    evaluator, empty = bare_program(task := load(ROWS), engine)
    scores = {"baseline": baseline, "best": best, "reference": reference}
    one, two, three = (empty.edited(MAIN, instruction=f"{name} {scores[name]}") for name in scores)
    evaluator.run([one, two, three], task.test)
    return verdict.TestPass(evaluator, Contenders(one, two, two, three), None, "", task.test, (), **options)


def test_every_order_of_scores_gets_the_highest_proven_prompt_or_else_the_baseline():
    for baseline, best, reference in itertools.product([40, 60, 61, 65, 70, 90], repeat=3):
        scores = {"best": best, "reference": reference}
        proven = {name: score for name, score in scores.items() if score - baseline >= 6}
        expected = max(proven, key=proven.get, default="baseline")
        assert pass_with(baseline, best, reference).recommended("best", "reference") == expected, scores


def test_the_rule_holds_for_any_gains_proofs_and_must_pass_rows():
    outcomes = [(-0.2, "worse"), (0.1, "improved"), (0.3, "improved")]
    outcomes += [(gain, "no_proven_gain") for gain in (-0.1, 0, 0.2)]
    states = [(*outcome, passes) for outcome in outcomes for passes in (True, False)]
    for one, other, passes in itertools.product(states, states, (True, False)):
        both = {"best": Challenger("best", *one), "reference": Challenger("reference", *other)}
        chosen = both.get(recommend(list(both.values()), passes, is_own=True))
        if chosen:
            assert chosen.proof == "improved" or (chosen.passes > passes and chosen.proof != "worse")
            assert chosen.passes >= passes
        for each in both.values():
            if each.proof == "improved" and each.passes >= passes:
                assert (chosen.passes, chosen.gain) >= (each.passes, each.gain)


@pytest.mark.parametrize(("best", "expected"), [(64, "baseline"), (80, "best")])
def test_an_estimate_replaces_the_prompt_only_on_the_same_proof(best, expected):
    assert pass_with(60, best, 60, is_estimate=True).verdict().recommended == expected


def test_a_later_try_on_the_same_rows_takes_more_proof():
    found = [pass_with(60, 67, 60, tries=tries).verdict().recommended for tries in (1, 2)]
    assert found == ["best", "baseline"]
    assert pass_with(60, 80, 60, tries=50).verdict().recommended == "best"
    assert sum(map(level_of, range(2, 20))) < level_of(1)


@pytest.mark.parametrize("name", ["exact", "f1"])
def test_copies_of_a_row_are_no_more_evidence_than_the_row(name):
    before, after = np.zeros((40, 1)), np.repeat([[1.0]] * 3 + [[0.0]] * 7, 4, axis=0)
    after, metric, families = (
        after * (1 if name == "exact" else 0.9),
        metric_for(name),
        sorted([*range(10)] * 4),
    )
    assert paired_gain(before, after, metric).verdict == "improved"
    assert paired_gain(before, after, metric, families).verdict == "no_proven_gain"
    assert interval(after, metric, families) == pytest.approx(interval(after[::4], metric), abs=0.01)


def test_the_reference_is_recommended_where_a_small_budget_found_nothing_better(script, optimize, see):
    script(lambda r: answer(r, luck(numbers_in(r)[-1]) < 0.45 + 0.008 * len(numbers_in(r))))
    result = optimize("--max-tokens", 10_000)
    shipped = result[result["recommended"]]
    assert shipped["prompt"] == result["reference"]["prompt"]
    assert json.loads(see("eval", "run", "--json").out)["score"] == result["reference"]["test"] > 0.8
    assert see("report", "run").status == 0
