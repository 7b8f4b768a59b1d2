"""Migrations of the files in a run folder."""

from typing import Any

from see_local.data.families import packed, with_families
from see_local.program import MAIN, Decoding, Row
from see_local.scoring.metrics import metric_for

Stored = dict[str, Any]


def manifest_1(stored: Stored) -> Stored:
    """The decoding is stored whole, a program names its kind, and earlier prompts have names."""
    decoding = stored.pop("grading", None)
    if decoding:
        validity = metric_for(decoding.pop("metric")).validity._asdict()
        extraction = decoding.pop("rule")
        decoding = Decoding().to_json() | decoding | {"extraction": extraction, "validity": validity}
    stored["columns"].pop("class_names", None)
    named = (each.get("steps", {MAIN: each}) for each in stored["earlier_prompts"])
    return stored | {
        "format": 2,
        "tries": 2 if stored.get("baseline") else 1,
        "decoding": decoding,
        "earlier_prompts": [{name: prompt_1(prompt) for name, prompt in each.items()} for each in named],
        "baseline": stored.get("baseline") and program_1(stored["baseline"]),
    }


def rows_1(stored: Stored) -> Stored:
    """Rows have families, and those that were searched on have fingerprints."""
    stored = {"must_pass": [], "unlabelled": []} | stored
    entries = [each for name in ("train", "dev", "must_pass", "unlabelled", "test") for each in stored[name]]
    rows, searched = with_families(list(map(Row.from_json, entries))), len(entries) - len(stored["test"])
    for entry, row in zip(entries, rows, strict=True):
        entry["family"] = row.family
    return stored | {"seen": packed(rows[:searched], rows[searched:])}


def candidates_1(stored: Stored) -> Stored:
    candidates = [each | {"prompt": prompt_1(each["prompt"])} for each in stored["candidates"]]
    return stored | {"pool": list(map(program_1, stored["pool"])), "candidates": candidates}


def program_1(stored: Stored) -> Stored:
    kind = "adaptive" if "adaptive" in stored else "pipeline" if "steps" in stored else "static"
    return {"kind": kind} | stored | {"prompt": prompt_1(stored["prompt"])}


def prompt_1(stored: Stored) -> Stored:
    return _filled(stored, {"guide": {}, "rules": [], "reasoning": None, "descriptions": {}})


def result_1(stored: Stored) -> Stored:
    unknown = ("ship", "constant", "gain_over_constant", "classifier", "gain_over_classifier", "seconds")
    later = ("context_needed", "reference_gain")
    # The first release tested every test row, and could not reason or use unlabelled rows.
    known: Stored = {"is_estimate": False, "continues": False, "untested_rows": 0, "unlabelled": None}
    known |= {"tries": 1, "proof_level": 0.05, "is_often_unread": False}
    known |= {"reasoning": {"setting": "off", "trials": []}, "changes": []}
    tested = {name: _tested_1(stored[name]) for name in ("baseline", "best", "short", "reference")}
    usage = _filled(stored["usage"], {"budget_share": None})
    return _filled(stored, dict.fromkeys(unknown + later) | known) | tested | {"usage": usage}


def predictions_1(stored: Stored) -> Stored:
    return _filled(stored, {"rows": list(range(len(stored["best"]))), "confidences": None})


def _tested_1(stored: Stored) -> Stored:
    empty: Stored = {"output_tokens": None, "labels": {}, "scores": {}, "must_pass_misses": []}
    return _filled(program_1(stored), empty) | {"failures": _filled(stored["failures"], {"refused": 0})}


def _filled(stored: Stored, defaults: Stored) -> Stored:
    return stored | {key: value for key, value in defaults.items() if key not in stored}
