"""The flags that only APE takes, and which of them go together."""

from typing import Any, get_args

import click

from see_local.cli.options import NATURAL, POSITIVE, together
from see_local.core.errors import InputError
from see_local.core.settings import ApeSettings, FilterName, ScoreName, settings_from

NOT_FOR_OPENERS = {"templates", "score", "threshold", "resample_rounds", "resampler"}

flags = together(
    click.option(
        "--template",
        "templates",
        multiple=True,
        metavar="T",
        help="APE: forward, reverse or a file. Repeatable. [default: reverse]",
    ),
    click.option(
        "--proposals", type=POSITIVE, metavar="N", help="APE: most instructions to propose. [default: 64]"
    ),
    click.option(
        "--score", type=click.Choice(get_args(ScoreName)), help="APE: what selects. [default: accuracy]"
    ),
    click.option("--filter", type=click.Choice(get_args(FilterName)), help="APE: [default: staged]"),
    click.option(
        "--keep",
        type=click.FloatRange(0, 100, min_open=True),
        metavar="K",
        help="APE: per cent that pass each stage of the staged filter. [default: 50]",
    ),
    click.option("--threshold", type=float, metavar="S", help="APE: filter by this score."),
    click.option(
        "--resample-rounds",
        type=NATURAL,
        metavar="N",
        help="APE: most rounds of rewording. [default: while they help]",
    ),
    click.option("--resampler", metavar="M", help="APE: the model that rewords. [default: a proposer]"),
    click.option(
        "--chain-of-thought",
        is_flag=True,
        default=None,
        help="APE: search for words that open the model's reasoning.",
    ),
)


def settings(given: dict[str, Any]) -> ApeSettings:
    from see_local.search.proposing.templates import read_template

    named = {name for name in ApeSettings.model_fields if given[name] not in (None, ())}
    if named and given["method"] != "ape":
        raise InputError(f"Only APE takes {_spelt(named)}. Add --method ape, or leave that out.")
    if given["chain_of_thought"] and (clash := named & NOT_FOR_OPENERS):
        raise InputError(f"--chain-of-thought searches no instruction, so leave out {_spelt(clash)}.")
    threshold, by_logprob = given["threshold"], given["score"] == "logprob"
    kind = given["filter"] or ("staged" if threshold is None else "threshold")
    if (kind == "threshold") != (threshold is not None):
        raise InputError(
            "--threshold and --filter threshold go together. Give the score alone: --threshold 0.5."
        )
    if "keep" in named and kind != "staged":
        raise InputError(f"--keep is for the staged filter, and this one is {kind}. Leave it out.")
    if threshold is not None and (threshold >= 0 if by_logprob else threshold > 1):
        scale = "a log-probability is below 0" if by_logprob else "accuracy runs from 0 to 1"
        raise InputError(f"Nothing can pass --threshold {threshold:g}, since {scale}. Lower it.")
    return settings_from(
        ApeSettings, given | {"filter": kind, "templates": tuple(map(read_template, given["templates"]))}
    )


def _spelt(names: set[str]) -> str:
    return " and ".join(
        "--" + name.replace("templates", "template").replace("_", "-") for name in sorted(names)
    )
