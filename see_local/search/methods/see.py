"""SEE as published (Cui et al., ACL 2025): four phases that explore and exploit in turn.

Each round, operators write children from the pool. Parents and children are scored on the dev rows, and
the best stay. An operator is used until `tolerance` rounds in a row bring less than the minimum gain.
"""

from collections.abc import Iterator
from dataclasses import replace

from see_local.search.ledger import Draft
from see_local.search.moves import operators
from see_local.search.recipe import Method, Move, Moves, Step
from see_local.search.state import Search
from see_local.search.steps.rounds import Evolve, Round
from see_local.search.steps.rows import ChooseDevRows, MeasureSpeed, find_mistakes

EDA: Moves = [operators.eda, operators.eda_index]
CROSSOVER: Moves = [operators.crossover, operators.crossover_distinct]


def with_examples(*moves: Move[[]]) -> Moves:
    """Examples are searched with the instruction: a child draws on its parents', and adds the rows shown."""

    def mixed(move: Move[[]]) -> Move[[]]:
        def drafts(search: Search, name: str) -> Iterator[Draft]:
            for draft in move.drafts(search, name):
                inherited = (row for parent in draft.parents for row in parent.prompts[name].examples)
                kept = [row for row in inherited if search.rng.random() * len(draft.parents) < 1]
                rows = list(dict.fromkeys([*kept, *draft.shown]))
                yield replace(draft, program=search.sizer.filled(draft.program, name, rows))

        return replace(move, drafts=drafts)

    return list(map(mixed, moves))


def keep(size: int) -> Step:
    return lambda search: setattr(search.pool, "size", size)


# Reword the user's instruction or, if there is none, work one out from pairs of input and output.
INITIAL = with_examples(operators.semantic_of_best, operators.lamarckian.given(only_from_scratch=True))

SEE = Method(
    phases={
        # Phase 0, global exploration: fill the pool.
        "Initialise": [
            MeasureSpeed(example_sets=1),
            ChooseDevRows(programs=36, example_sets=1),
            keep(operators.INITIAL_POOL),
            Round([]),  # Scores the user's own prompt.
            Round(INITIAL, share=0.35),
            # Fusion needs a second instruction.
            Round(INITIAL, share=0.35, when=lambda search: not search.ledger.last_round),
        ],
        # Phase 1, local exploitation: correct each member's mistakes.
        "Feedback": [
            keep(5),
            Evolve(with_examples(operators.feedback), share=0.35, tolerance=1, before=[find_mistakes]),
        ],
        # Phase 2, global exploration: combine members that make different mistakes.
        "Fusion": [
            Evolve(with_examples(*EDA), share=0.3, tolerance=4),
            Evolve(with_examples(*CROSSOVER), share=0.4, tolerance=4),
        ],
        # Phase 3, local exploitation: reword each member.
        "Semantic": [Evolve([operators.semantic], tolerance=1)],
    }
)
