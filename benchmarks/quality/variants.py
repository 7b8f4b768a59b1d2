"""The ways to run see-local that the quality benchmark compares. An ablation is a recipe like any other."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from see_local.core.settings import DataSettings, SearchSettings
from see_local.search.filters import NO_FILTER
from see_local.search.methods import RECIPES
from see_local.search.methods.extended import EXTENDED
from see_local.search.moves import examples, formats, guides, rules
from see_local.search.recipe import Method, Move
from see_local.search.steps.rounds import Round

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "adaptive": {"adaptive": True},
    "published": {"extensions": False},
    "ape": {"method": "ape"},
    "rewording": {"max_examples": 0},
    "last-step": {},
}


def _with_rounds(edit: Callable[[Round], Round]) -> Method:
    phases = {
        name: [edit(step) if isinstance(step, Round) else step for step in steps]
        for name, steps in EXTENDED.phases.items()
    }
    return replace(EXTENDED, phases=phases)


def _without(*moves: Move[[]]) -> Method:
    def edit(step: Round) -> Round:
        kept = (each for each in step.moves if each.name not in {move.name for move in moves})
        return replace(step, moves=list(kept))

    return _with_rounds(edit)


ABLATIONS = {
    "no-bias": replace(EXTENDED, fits_bias=False),
    "no-format": _without(formats.reformat),
    "no-growth": _without(examples.grow),
    "no-guide": _without(guides.write),
    "no-rules": _without(rules.add, rules.revise),
    "no-racing": replace(EXTENDED, filter=NO_FILTER),
}


def data_for(method: str, data: DataSettings) -> DataSettings:
    """`last-step` searches a pipeline with all its earlier steps frozen."""
    if method != "last-step":
        return data
    return data.edit(steps=(*(step.edit(frozen=True) for step in data.steps[:-1]), data.steps[-1]))


def settings_for(method: str, tokens: int, seed: int) -> SearchSettings:
    if method in ABLATIONS:
        RECIPES[method] = lambda settings: ABLATIONS[method]
    return SearchSettings(seed=seed, max_computed_tokens=tokens, **VARIANTS.get(method, {"method": method}))
