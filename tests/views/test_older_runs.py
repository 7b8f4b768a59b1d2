"""A run of the first release, brought up to date as it is read."""

import json
from pathlib import Path

from see_local.runs.folder import PREDICTIONS, RESULT, RunFolder
from see_local.runs.migrations import upgrade
from see_local.views.advice import advice, warnings

RUN = Path(__file__).parents[1] / "released" / "format-1" / "finished-run"


def keeps(new, old):
    """Whether every stored value is still there."""
    return all(keeps(new[key], old[key]) for key in old) if isinstance(old, dict) else new == old


def test_no_stored_value_changes_and_a_second_upgrade_adds_nothing():
    for name in (RESULT, PREDICTIONS):
        upgraded = RunFolder(RUN).read(name)
        assert keeps(upgraded, json.loads((RUN / name).read_text()))
        assert upgrade(upgraded, name, RUN) == upgraded


def test_what_was_not_measured_is_null_or_empty():
    result, predictions = RunFolder(RUN).result(), RunFolder(RUN).read(PREDICTIONS)
    assert [result[key] for key in ("ship", "constant", "classifier", "seconds")] == [None] * 4
    assert (result["usage"]["budget_share"], result["best"]["output_tokens"]) == (None, None)
    assert (result["best"]["kind"], result["best"]["labels"], result["changes"]) == ("static", {}, [])
    assert (predictions["rows"], predictions["confidences"]) == (list(range(result["splits"]["test"])), None)


def test_its_recommendation_stands_and_no_figure_is_made_up():
    result = RunFolder(RUN).result() | {"stop_reason": "converged"}
    assert advice(result) == (True, "Ship the best prompt", "")
    assert not any("of its budget" in warning for warning in warnings(result))
