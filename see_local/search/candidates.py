"""The record of a search: each candidate with its parents and operator, and what each operator yields."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from see_local.engines.protocol import Request
from see_local.events import Yield
from see_local.prompt import Prompt


@dataclass(frozen=True)
class Candidate:
    id: int
    prompt: Prompt
    tokens: int
    operator: str
    parents: tuple[int, ...]
    phase: int
    seconds: float  # When it was proposed, by the search's clock.


@dataclass(frozen=True)
class Draft:
    """A candidate to be. With a request, the model has yet to write its instruction.

    With `then` as well, the first reply is advice, and the request made from it gives the instruction.
    """

    prompt: Prompt
    parents: tuple[Candidate, ...] = ()
    request: Request | None = None
    then: Callable[[str], Request] | None = None
    part: Literal["wording", "prefill"] = "wording"  # Which of them the reply replaces.

    def completed(self, text: str) -> "Draft":
        if self.part == "prefill":
            return Draft(replace(self.prompt, prefill=text), self.parents)
        return Draft(self.prompt.reworded(text), self.parents)


@dataclass(frozen=True)
class Standing:
    """Who led when a round ended."""

    seconds: float
    phase: int
    best: int
    score: float
    dev_rows: int


class Ledger:
    def __init__(self) -> None:
        self.candidates: dict[Prompt, Candidate] = {}
        self.proposed: Counter[str] = Counter()
        self.survived: Counter[str] = Counter()
        self.improved: Counter[str] = Counter()
        self.discarded: Counter[str] = Counter()  # By reason.
        self.rounds: Counter[int] = Counter()  # Finished, by phase.
        self.settled = 0  # How many candidates there were when the last round ended.
        self.history: list[Standing] = []
        self.echoed: set[str] = set()  # Instructions that an operator handed back unchanged.
        self.warnings: list[str] = []  # For the summary.

    def add(self, draft: Draft, tokens: int, operator: str, phase: int, seconds: float) -> Candidate:
        parents = tuple(parent.id for parent in draft.parents)
        candidate = Candidate(len(self.candidates), draft.prompt, tokens, operator, parents, phase, seconds)
        self.candidates[draft.prompt] = candidate
        return candidate

    def promise(self, operator: str) -> float:
        """What one more proposal is expected to yield. It falls with each that brings nothing."""
        return (1 + self.survived[operator] + 2 * self.improved[operator]) / (1 + self.proposed[operator])

    def yields(self) -> tuple[Yield, ...]:
        usable = Counter(candidate.operator for candidate in self.candidates.values())
        return tuple(
            Yield(operator, proposed, usable[operator], self.survived[operator], self.improved[operator])
            for operator, proposed in self.proposed.items()
        )
