"""The ways to run see-local that the quality benchmark compares."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest import mock

from see_local.search import examples, racing, rounds, see
from see_local.search.state import Search
from see_local.settings import SearchSettings

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "a-fifth": {},  # Of the time.
    "published": {"extensions": False},
    "ape": {"method": "ape"},
    "rewording": {"max_examples": 0},
}


def _without_moves(*names: str) -> AbstractContextManager[Any]:
    def run_round(search: Search, phase: int, moves: Mapping[str, rounds.Move], *rest: Any) -> bool:
        return rounds.run_round(search, phase, {key: moves[key] for key in moves if key not in names}, *rest)

    return mock.patch.object(see, "run_round", run_round)


ABLATIONS: dict[str, list[AbstractContextManager[Any]]] = {
    "no-growth": [_without_moves("grow")],
    "no-format": [_without_moves("reformat"), mock.patch.object(examples, "openers", lambda search: [""])],
    "no-balance": [_without_moves("unlist", "rebalance")],
    "no-missed-rows": [_without_moves("add missed", "swap missed")],
    "no-remixing": [_without_moves("cross examples", "reorder", "prune")],
    "no-racing": [mock.patch.object(racing.Race, "rungs", [])],
    "no-thrift": [mock.patch.object(rounds, "DEAREST_WRITING", 1)],
}


@contextmanager
def searching(method: str, seconds: float, seed: int) -> Iterator[SearchSettings]:
    """The settings to search with. Meanwhile, an ablation's extension is switched off."""
    with ExitStack() as patches:
        for patch in ABLATIONS.get(method, ()):
            patches.enter_context(patch)
        yield SearchSettings(
            max_time=seconds / (5 if method == "a-fifth" else 1), seed=seed, **VARIANTS.get(method, {})
        )
