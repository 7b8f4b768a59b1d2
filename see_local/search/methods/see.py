"""SEE as published (Cui et al., ACL 2025): four phases that explore and exploit in turn.

Each round, operators write children from the pool. Parents and children are scored on the dev rows, and
the best stay. A phase ends when `tolerance` rounds in a row bring no gain.
"""

from see_local.search.moves import operators
from see_local.search.recipe import Method
from see_local.search.steps import rounds
from see_local.search.steps.rounds import ChooseDevRows, Evolve, MeasureSpeed, Round, SizePool

# Reword the user's instruction or, if there is none, work one out from pairs of input and output.
INITIAL = [operators.semantic_of_best, operators.lamarckian.given(only_from_scratch=True)]
FUSION = [operators.crossover, operators.eda, operators.crossover_distinct, operators.eda_index]

SEE = Method(
    phases={
        # Phase 0, global exploration: fill the pool.
        "Initialise": [
            MeasureSpeed(until=0.38),
            ChooseDevRows(programs=36),
            SizePool(15),
            Round([]),  # Scores the user's own prompt.
            Round(INITIAL),
            Round(INITIAL, when=rounds.last_round_was_empty),  # Fusion needs a second instruction.
        ],
        # Phase 1, local exploitation: correct each member's mistakes.
        "Feedback": [
            SizePool(5),
            Evolve([operators.feedback], share=0.42, tolerance=1, before=[rounds.find_mistakes]),
        ],
        # Phase 2, global exploration: combine members that make different mistakes.
        "Fusion": [Evolve(FUSION, share=0.52, tolerance=4)],
        # Phase 3, local exploitation: reword each member.
        "Semantic": [Evolve([operators.semantic], share=1, tolerance=1)],
    }
)
