"""What a method is made of: phases, their steps, and the moves that the steps use.

Steps, moves and conditions are plain functions of the `Search`. A move also gets the name of a prompt.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Concatenate, Generic, ParamSpec

from see_local.core.task import Task, starting_program
from see_local.engines import Auxiliaries, ModelInfo
from see_local.program import Decoding, Program, Prompt
from see_local.program.requests import Ability
from see_local.program.retrieval.bank import Bank
from see_local.search.filters import NO_FILTER, Filter
from see_local.search.ledger import Draft

if TYPE_CHECKING:
    from see_local.search.state import Search

Options = ParamSpec("Options")
Step = Callable[["Search"], None]
Condition = Callable[["Search"], bool]
PromptNames = Callable[["Search"], Iterable[str]]
Drafts = Callable[Concatenate["Search", str, Options], Iterator[Draft]]


class Stop(Exception):
    """Raised by a step to end the search. Its text is the run's `stop_reason`."""


def least_tried(search: "Search") -> list[str]:
    """Every free prompt. The order lets each have a turn, even if a round affords only one draft."""
    return sorted(search.baseline.free, key=search.ledger.changed.__getitem__)


def answering(search: "Search") -> list[str]:
    """The free prompt that turns a row into its answer, and so can learn from labelled rows."""
    return [name for name in search.baseline.free if name == search.last and search.baseline.takes_examples]


@dataclass(frozen=True)
class Move(Generic[Options]):
    """A way to make new candidates from the pool. A round takes as many of its drafts as it can afford."""

    name: str
    drafts: Drafts[Options]
    prompts: PromptNames  # Those that it is offered for.

    def given(self, *args: Options.args, **options: Options.kwargs) -> "Move[[]]":
        return Move(self.name, lambda search, name: self.drafts(search, name, *args, **options), self.prompts)


Moves = Sequence[Move[[]]]  # Each has all the options that it needs.


def move(name: str, prompts: PromptNames = least_tried) -> Callable[[Drafts[Options]], Move[Options]]:
    return lambda drafts: Move(name, drafts, prompts)


def as_written(task: Task, decoding: Decoding) -> Program:
    return starting_program(task, Prompt.written(task.instruction), decoding)


def require_chat(proposers: Sequence[ModelInfo], auxiliaries: Auxiliaries) -> None:
    for proposer in proposers:
        proposer.require_chat("this method")


@dataclass(frozen=True)
class Method:
    phases: Mapping[str, Sequence[Step]]
    # With any such steps, the phases after the first repeat for as long as they find new candidates.
    between_cycles: Sequence[Step] = ()
    between_rounds: Sequence[Step] = ()
    last_steps: Sequence[Step] = ()  # They run even when a limit has ended the search.
    filter: Filter = NO_FILTER  # Drops weak candidates before they are scored on all the dev rows.
    by_likelihood: bool = False  # Whether the right answer's log-probability ranks them, and not the metric.
    # Further reasons to discard a program:
    checks: Mapping[str, Callable[["Search", Program], bool]] = field(default_factory=dict)
    edits_long_wording: bool = False  # A line at a time, and so leaves out the moves that rewrite it whole.
    edits_need_evidence: bool = False  # Whether a new text joins the pool only if it beats its parent.
    fits_bias: bool = False  # Whether each program gets a label bias, where the task and engine allow one.
    recent_parents: int = 0  # How many of the latest candidates outside the pool may be fused with members.
    # Known before the search starts:
    program: Callable[[Task, Decoding], Program] = as_written  # The baseline.
    with_bank: Callable[["Search", Bank], Program] | None = None  # What it starts from in its place.
    chain_of_thought: bool = False  # Whether every reply has one.
    may_reason: bool = False  # Whether `--reasoning` applies.
    needs_answers: bool = False
    needs: Mapping[Ability, str] = field(default_factory=dict)  # Of the engine, each with its flag.
    check_proposers: Callable[[Sequence[ModelInfo], Auxiliaries], None] = require_chat
