"""SEE (Cui et al., ACL 2025): explore and exploit by turns, in four phases."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from see_local.events import RoundStarted
from see_local.search import balance, examples, operators, scale
from see_local.search.brevity import shorten
from see_local.search.rounds import Move, begin, run_round
from see_local.search.state import Search

PHASES = ("Initialise", "Feedback", "Fusion", "Semantic")
POOL = 5


@dataclass(frozen=True)
class Phase:
    number: int
    share: float  # Of the budget that is left when the phase begins.
    tolerance: int  # How many rounds in a row may fail to raise the best score.
    operators: Mapping[str, Move]
    extensions: Mapping[str, Move]


# Feedback on the mix of labels. It has rounds of its own, because each correction builds on the last.
BALANCE = Phase(number=1, share=0.5, tolerance=2, operators={}, extensions={"rebalance": balance.rebalance})
FEEDBACK = Phase(
    number=1,
    share=0.42,
    tolerance=1,
    operators={"feedback": operators.feedback},
    extensions={
        "add missed": examples.add_missed,
        "grow": examples.grow,
        "swap missed": examples.swap_missed,
    },
)
FUSION = Phase(
    number=2,
    share=0.52,
    tolerance=4,
    operators={
        "crossover": operators.crossover,
        "eda": operators.eda,
        "crossover+distinct": operators.crossover_distinct,
        "eda+index": operators.eda_index,
    },
    extensions={"cross examples": examples.cross, "sample examples": examples.sample},
)
SEMANTIC = Phase(
    number=3,
    share=1.0,
    tolerance=1,
    operators={"semantic": operators.semantic},
    extensions={"reorder": examples.reorder, "prune": examples.prune},
)


def see(search: Search) -> str:
    """Search until no gain is left, and say why. The pool holds the result."""
    initialise(search)
    for cycle in itertools.count(1):
        known = len(search.ledger.candidates)
        if (
            search.evaluator.grading.labels
            and search.pool.best.prompt.examples
            and search.settings.extensions
        ):
            evolve(search, BALANCE, cycle)
        for phase in (FEEDBACK, FUSION, SEMANTIC):
            evolve(search, phase, cycle)
        if search.settings.extensions:
            shorten(search, SEMANTIC.number)
        # The paper stops here. With extensions, the budget that is left buys another cycle.
        if not search.settings.extensions or len(search.ledger.candidates) == known:
            break
        if search.pool.score(search.pool.best) == 1 and len(search.pool.rows) == len(search.dev):
            return "perfect_dev"
        scale.choose_dev_rows(search)
    return "converged"


def initialise(search: Search) -> None:
    """Phase 0: fill the pool, by Semantic from the user's prompt or by Lamarckian from pairs."""
    share = 0.5 if search.settings.extensions else 0.38
    starts = begin(search, share)
    scale.measure_speed(search)
    scale.choose_dev_rows(search)
    size = scale.pool_size(search, operators.INITIAL_POOL)
    semantic, lamarckian = {"semantic": operators.semantic_of_best}, {"lamarckian": operators.lamarckian}
    if search.settings.extensions:
        # Examples and format come first. Without them every instruction may score 0, and vectors say nothing.
        run_round(search, 0, {"sample examples": examples.sample}, 0.4 * share, size, starts)
        run_round(search, 0, {"grow": examples.grow, "reformat": examples.reformat}, 0.75 * share, size)
        if any(balance.unlist(search)):
            run_round(search, 0, {"unlist": balance.unlist}, share, size)
    else:
        run_round(search, 0, {}, share, size, starts)
    published = semantic if search.pool.best.prompt.wording else lamarckian
    known = len(search.ledger.candidates)
    run_round(search, 0, semantic | lamarckian if search.settings.extensions else published, share, size)
    # Every proposal may have been unusable, and Fusion needs a second instruction.
    if len(search.ledger.candidates) == known:
        run_round(search, 0, published, share, size)


def evolve(search: Search, phase: Phase, cycle: int) -> None:
    """Phases 1 to 3: run rounds until the tolerance or the phase's share of the budget is used up."""
    until = search.budget.spent + phase.share * (1 - search.budget.spent)
    moves = _interleaved(phase.extensions, phase.operators) if search.settings.extensions else phase.operators
    failures = 0
    while failures < phase.tolerance:
        search.emit(RoundStarted(phase.number, cycle, until))
        began = search.budget.spent
        if phase is FEEDBACK:
            scale.find_mistakes(search, until - began)
        improved = run_round(search, phase.number, moves, until, scale.pool_size(search, POOL))
        failures = 0 if improved else failures + 1
        if until - search.budget.spent < (search.budget.spent - began) / 2:
            return


def _interleaved(*groups: Mapping[str, Move]) -> dict[str, Move]:
    """One from each group in turn. Untried moves go in this order, so a short round has both kinds."""
    return dict(
        move
        for moves in itertools.zip_longest(*(group.items() for group in groups))
        for move in moves
        if move
    )
