"""The flags that only APE takes, and which of them go together."""

from typing import Any

import click

from see_local.cli.options import NATURAL, POSITIVE, one_of, option, together
from see_local.core.settings import ApeSettings, FilterName, ScoreName, settings_from
from see_local.program import InputError

PER_CENT = click.FloatRange(0, 100, min_open=True)
NOT_FOR_OPENERS = {"templates", "score", "threshold", "resample_rounds", "resampler"}

flags = together(
    option(
        "--template T",
        "APE: forward, reverse, operation or a file. [default: reverse and operation]",
        name="templates",
        multiple=True,
    ),
    option("--proposals N", "APE: most instructions to propose. [default: 64]", POSITIVE),
    option("--score", "APE: what ranks the candidates. [default: accuracy]", one_of(ScoreName)),
    option("--filter", "APE: how weak candidates are dropped. [default: staged]", one_of(FilterName)),
    option("--keep K", "APE: per cent that pass each stage of the staged filter. [default: 50]", PER_CENT),
    option("--threshold S", "APE: filter by this score.", float),
    option("--resample-rounds N", "APE: most rounds of rewording. [default: while they help]", NATURAL),
    option("--resampler M", "APE: the model that rewords. [default: a proposer]"),
    option("--chain-of-thought", "APE: search for words that open the model's reasoning."),
)


def settings(given: dict[str, Any]) -> ApeSettings:
    from see_local.search.proposing.templates import read_template

    named = {name for name in ApeSettings.model_fields if given[name] not in (None, ())}
    if named and given["method"] != "ape":
        raise InputError(f"Only APE takes {_as_flags(named)}. Add --method ape, or leave that out.")
    if given["chain_of_thought"] and (clash := named & NOT_FOR_OPENERS):
        raise InputError(f"--chain-of-thought searches no instruction, so leave out {_as_flags(clash)}.")
    threshold, by_logprob = given["threshold"], given["score"] == "logprob"
    kind = given["filter"] or ("staged" if threshold is None else "threshold")
    if (kind == "threshold") != (threshold is not None):
        raise InputError("--threshold and --filter threshold go together. Give only --threshold SCORE.")
    if "keep" in named and kind != "staged":
        raise InputError(f"--keep is for the staged filter, and this one is {kind}. Leave it out.")
    if threshold is not None and (threshold >= 0 if by_logprob else threshold > 1):
        scale = "a log-probability is below 0" if by_logprob else "accuracy runs from 0 to 1"
        raise InputError(f"Nothing can pass --threshold {threshold:g}, since {scale}. Lower it.")
    templates = tuple(map(read_template, given["templates"]))
    return settings_from(ApeSettings, given | {"filter": kind, "templates": templates})


def _as_flags(names: set[str]) -> str:
    flags = (name.replace("templates", "template").replace("_", "-") for name in sorted(names))
    return " and ".join(f"--{flag}" for flag in flags)
