"""The ways to run see-local that the quality benchmark compares."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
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
MOVES = (
    "grow",
    "reformat",
    "unlist",
    "rebalance",
    "add missed",
    "swap missed",
    "cross examples",
    "reorder",
    "prune",
)


def _without_move(name: str) -> AbstractContextManager[Any]:
    def run_round(search: Search, phase: int, moves: Mapping[str, rounds.Move], *rest: Any) -> bool:
        return rounds.run_round(search, phase, {key: moves[key] for key in moves if key != name}, *rest)

    return mock.patch.object(see, "run_round", run_round)


ABLATIONS = {
    **{f"no-{name.replace(' ', '-')}": _without_move(name) for name in MOVES},
    "no-openers": mock.patch.object(examples, "openers", lambda search: [""]),
    "no-racing": mock.patch.object(racing.Race, "rungs", []),
    "no-thrift": mock.patch.object(rounds, "DEAREST_WRITING", 1),
    "no-shorten": mock.patch.object(see, "shorten", lambda *_: None),
}


@contextmanager
def searching(method: str, seconds: float, seed: int) -> Iterator[SearchSettings]:
    """The settings to search with. Meanwhile, an ablation's extension is switched off."""
    with ABLATIONS.get(method, nullcontext()):
        yield SearchSettings(
            max_time=seconds / (5 if method == "a-fifth" else 1), seed=seed, **VARIANTS.get(method, {})
        )
