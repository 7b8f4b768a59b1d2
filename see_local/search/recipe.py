"""What a method is made of: phases, their steps, and the moves that the steps use.

Steps, moves and conditions are plain callables. Each parameter that has no default names a part of the
`Search`, such as `pool` or `budget`, and `Search.call` passes that part.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from see_local.engines.protocol import Auxiliaries, ModelInfo
from see_local.program import Prompt
from see_local.program.requests import Ability
from see_local.scoring.evaluator import Scores
from see_local.search.filters import NO_FILTER, Filter
from see_local.search.ledger import Draft
from see_local.search.proposing.proposers import require_chat

Step = Callable[..., None]
Condition = Callable[..., bool]
Drafts = Callable[..., Iterator[Draft]]


class Stop(Exception):
    """Raised by a step to end the search. Its text is the run's `stop_reason`."""


class Move(NamedTuple):
    """A way to make new candidates from the pool. A round takes as many of its drafts as it can afford."""

    name: str
    drafts: Drafts

    def given(self, **options: Any) -> "Move":
        return Move(self.name, partial(self.drafts, **options))


def move(name: str) -> Callable[[Drafts], Move]:
    return partial(Move, name)


@dataclass(frozen=True)
class Method:
    phases: Mapping[str, Sequence[Step]]
    # With any such steps, the phases after the first repeat for as long as they find new candidates.
    between_cycles: Sequence[Step] = ()
    between_rounds: Sequence[Step] = ()
    filter: Filter = NO_FILTER  # Drops weak candidates before they are scored on all the dev rows.
    by_likelihood: bool = False  # Whether the right answer's log-probability ranks them, and not the metric.
    scores: Callable[..., Scores] = lambda evaluator: evaluator  # What ranks them otherwise.
    checks: Mapping[str, Condition] = field(default_factory=dict)  # Further reasons to discard a `program`.
    last_steps: Sequence[Step] = ()  # They run even when a limit ends the search, so they make no requests.
    edits_long_wording: bool = False  # A line at a time, and so leaves out the moves that rewrite it whole.
    # Known before the search starts:
    adaptive: bool = False  # Whether its programs have a bank.
    baseline: Callable[[str], Prompt] = Prompt.written  # From the user's text.
    chain_of_thought: bool = False  # Whether every reply has one.
    may_reason: bool = False  # Whether `--reasoning` applies.
    needs: Mapping[Ability, str] = field(default_factory=dict)  # Of the engine, each with its flag.
    check_proposers: Callable[[Sequence[ModelInfo], Auxiliaries], None] = require_chat
