"""Migrations of a run's manifest, rows and candidates."""

from typing import Any

from see_local.program import MAIN, Decoding, Prompt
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
        "decoding": decoding,
        "earlier_prompts": [{name: prompt_1(prompt) for name, prompt in each.items()} for each in named],
        "baseline": stored.get("baseline") and program_1(stored["baseline"]),
    }


def rows_1(stored: Stored) -> Stored:
    return {"must_pass": [], "unlabelled": []} | stored


def candidates_1(stored: Stored) -> Stored:
    candidates = [each | {"prompt": prompt_1(each["prompt"])} for each in stored["candidates"]]
    return stored | {"pool": list(map(program_1, stored["pool"])), "candidates": candidates}


def program_1(stored: Stored) -> Stored:
    kind = "adaptive" if "adaptive" in stored else "pipeline" if "steps" in stored else "static"
    return {"kind": kind} | stored | {"prompt": prompt_1(stored["prompt"])}


def prompt_1(stored: Stored) -> Stored:
    empty = Prompt().to_json()
    return stored | {
        key: empty[key] for key in ("guide", "rules", "reasoning", "descriptions") if key not in stored
    }
