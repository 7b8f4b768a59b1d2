"""The record of a search: each candidate with its parents and its move, and what each move has yielded."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from see_local.core.events import Yield
from see_local.program import Program, Prompt, ReasoningMode, Request, Row

NextTurn = Callable[[str], Request]


@dataclass(frozen=True)
class Candidate:
    id: int
    program: Program
    tokens: int
    move: str
    parents: tuple[int, ...]
    phase: int
    seconds: float  # When it was proposed, by the search's clock.

    @property
    def prompts(self) -> Mapping[str, Prompt]:
        return self.program.prompts

    def with_prompt(self, name: str, prompt: Prompt, *other_parents: "Candidate") -> "Draft":
        return Draft(self.program.with_prompt(name, prompt), (self, *other_parents), name)

    def with_examples(self, name: str, rows: Iterable[Row], *other_parents: "Candidate") -> "Draft":
        prompt = replace(self.prompts[name], examples=tuple(dict.fromkeys(rows)))
        return self.with_prompt(name, prompt, *other_parents)

    def with_edits(self, name: str, *edits: "Edit") -> "Draft":
        return Draft(self.program, (self,), name, edits)


@dataclass(frozen=True)
class Edit:
    """A text that a proposer has yet to write, and its place in a prompt.

    With `then`, the first reply is advice, and `then` turns that into the final request.
    """

    request: Request
    then: NextTurn | None = None
    part: Literal["wording", "prefill", "line", "description"] = "wording"
    inherited: tuple[str, ...] = ()  # The texts that it is written from.
    put: Callable[[Prompt, str], Prompt] = Prompt.reworded


@dataclass(frozen=True)
class Draft:
    """A proposed candidate: its program, once the edits are made."""

    program: Program
    parents: tuple[Candidate, ...] = ()
    name: str = ""  # Of the prompt that it changes, if that is one.
    edits: tuple[Edit, ...] = ()
    move: str = ""
    shown: tuple[Row, ...] = ()  # The train rows that go with its edits.

    def asking(self, **changes: Any) -> Self:
        """With these changes to each edit's request."""
        edits = (replace(edit, request=replace(edit.request, **changes)) for edit in self.edits)
        return replace(self, edits=tuple(edits))


@dataclass(frozen=True)
class ReasoningTrial:
    """A prompt with and without reasoning, on the same dev rows."""

    mode: ReasoningMode
    outcome: Literal["chosen", "no_gain", "no_room_to_gain", "too_expensive"]
    rows: int = 0
    fixed: int = 0
    broken: int = 0
    output_tokens: float = 0  # For a row.
    output_tokens_before: float = 0


@dataclass(frozen=True)
class Standing:
    """The leader at the end of a round."""

    seconds: float
    phase: int
    best: int
    score: float
    dev_rows: int


def lineage_of(candidate: int, parents: Mapping[int, Sequence[int]]) -> set[int]:
    """The ids of a candidate and all its ancestors. `parents` has every candidate, oldest first."""
    lineage = {candidate}
    for each in reversed(list(parents)):
        if each in lineage:
            lineage.update(parents[each])
    return lineage


class Ledger:
    def __init__(self, tokens: Callable[[Program], int], clock: Callable[[], float]) -> None:
        self._tokens, self._clock = tokens, clock
        self._settled = 0  # How many candidates there were when the last round ended.
        self.phase = 0
        self.candidates: dict[Program, Candidate] = {}
        self.proposed: Counter[str] = Counter()  # This and the next three are by move.
        self.spent: dict[str, float] = defaultdict(float)  # As a share of the budget.
        self.survived: Counter[str] = Counter()
        self.improved: Counter[str] = Counter()
        self.changed: Counter[str] = Counter()  # Drafts in rounds, by the name of their prompt.
        self.discarded: Counter[str] = Counter()  # By reason.
        self.rounds: Counter[int] = Counter()  # Finished, by phase.
        self.last_round: list[Candidate] = []
        self.history: list[Standing] = []
        self.trials: list[ReasoningTrial] = []
        self.has_run_short = False  # Whether a draft has been turned down for its price.
        self.warnings: list[str] = []  # For the summary.

    @property
    def waiting(self) -> list[Candidate]:
        """The candidates that were added since the last round ended."""
        return list(self.candidates.values())[self._settled :]

    def latest(self, count: int) -> list[Candidate]:
        return list(self.candidates.values())[-count:] if count else []

    def plan(self, draft: Draft, price: float) -> None:
        self.proposed[draft.move] += 1
        self.spent[draft.move] += price
        self.changed[draft.name] += 1

    def add(self, draft: Draft) -> Candidate:
        number, tokens, seconds = len(self.candidates), self._tokens(draft.program), self._clock()
        parents = tuple(parent.id for parent in draft.parents)
        candidate = Candidate(number, draft.program, tokens, draft.move, parents, self.phase, seconds)
        self.candidates[draft.program] = candidate
        return candidate

    def withdraw_baseline(self) -> None:
        """It no longer waits for a round, so it can't win one that is cut off."""
        self._settled = max(1, self._settled)

    def end_round(self, survivors: Iterable[Candidate]) -> None:
        self.survived.update(survivor.move for survivor in survivors)
        self.rounds[self.phase] += 1
        self.last_round, self._settled = self.waiting, len(self.candidates)

    def record_leader(self, leader: Candidate, score: float, dev_rows: int) -> None:
        self.history.append(Standing(self._clock(), self.phase, leader.id, score, dev_rows))

    def cost_of_a_gain(self, move: str) -> tuple[float, int]:
        """Each move starts with one gain to its credit. Where work has no price, its drafts are counted."""
        return self.spent[move] / (1 + self.improved[move]), self.proposed[move]

    def yields(self) -> tuple[Yield, ...]:
        usable = Counter(candidate.move for candidate in self.candidates.values())
        return tuple(
            Yield(move, proposed, usable[move], self.survived[move], self.improved[move])
            for move, proposed in self.proposed.items()
        )
