"""The methods, as a run sees them."""

from collections.abc import Callable
from dataclasses import dataclass

from see_local.engines.meter import LimitReached
from see_local.search import ape, openers, see
from see_local.search.salvage import salvage
from see_local.search.state import Search
from see_local.settings import SearchSettings


@dataclass(frozen=True)
class Method:
    phases: tuple[str, ...]
    algorithm: Callable[[Search], str]

    def run(self, search: Search) -> str:
        """Search until the algorithm ends or a limit is reached, and say which."""
        try:
            return self.algorithm(search)
        except LimitReached as limit:
            salvage(search)
            return str(limit)


def method_of(settings: SearchSettings) -> Method:
    if settings.method == "see":
        return Method(see.PHASES, see.see)
    if settings.ape.chain_of_thought:
        return Method(openers.PHASES, openers.find_opener)
    return Method(ape.phases(settings), ape.ape)
