"""Migrations of a run's result and predictions. What the run did not measure is null or empty."""

from see_local.runs.migrations.runs import Stored, program_1


def result_1(stored: Stored) -> Stored:
    unknown = ("ship", "constant", "gain_over_constant", "classifier", "gain_over_classifier", "seconds")
    # The first release tested every test row, and could not reason or use unlabelled rows.
    known: Stored = {
        "is_estimate": False,
        "continues": False,
        "untested_rows": 0,
        "unlabelled": None,
        "reasoning": {"setting": "off", "trials": []},
    }
    tested = {name: _tested_1(stored[name]) for name in ("baseline", "best", "short", "reference")}
    usage = _filled(stored["usage"], {"budget_share": None})
    return _filled(stored, dict.fromkeys(unknown) | known | {"changes": []}) | tested | {"usage": usage}


def predictions_1(stored: Stored) -> Stored:
    return _filled(stored, {"rows": list(range(len(stored["best"]))), "confidences": None})


def _tested_1(stored: Stored) -> Stored:
    empty: Stored = {"output_tokens": None, "labels": {}, "scores": {}, "must_pass_misses": []}
    return _filled(program_1(stored), empty) | {"failures": _filled(stored["failures"], {"refused": 0})}


def _filled(stored: Stored, defaults: Stored) -> Stored:
    return stored | {key: value for key, value in defaults.items() if key not in stored}
