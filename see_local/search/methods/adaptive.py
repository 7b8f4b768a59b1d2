"""The method of `--adaptive`: the default one, with moves on each row's neighbours, and calibration.

For labels, calibration takes the place of the moves that correct a model's bias.
"""

from see_local.search.filters import Race
from see_local.search.methods import extended
from see_local.search.methods.extended import choose_dev_rows, size_pool
from see_local.search.moves import examples, neighbours, operators, rules
from see_local.search.recipe import Method
from see_local.search.steps import calibration
from see_local.search.steps.calibration import leaves_enough
from see_local.search.steps.rounds import Evolve, Round, stop_if_perfect
from see_local.search.steps.sizes import find_mistakes, widen_if_perfect

FEEDBACK = [*extended.FEEDBACK, rules.add, rules.revise]

ADAPTIVE = Method(
    phases={
        "Initialise": [
            calibration.measure_speed,
            choose_dev_rows,
            size_pool,
            Round([], when=neighbours.are_at_the_start),
            # Shared examples come first. They are cached, and tell the model what the classifier doesn't.
            Round([examples.sample], until=0.25, when=leaves_enough),
            Round([examples.reformat, examples.grow], until=0.4, when=leaves_enough),
            Round([examples.reference.given(most=0.1)], when=leaves_enough),
            Round([neighbours.vary], when=leaves_enough),
            Round([operators.semantic_of_best, operators.lamarckian], when=leaves_enough),
        ],
        "Adapt": [
            calibration.score_best,
            Evolve([neighbours.vary, examples.sample], share=0.3, tolerance=2, before=[size_pool]),
        ],
        "Feedback": [Evolve(FEEDBACK, share=0.42, tolerance=1, before=[find_mistakes, size_pool])],
        "Fusion": [Evolve(extended.FUSION, share=0.52, tolerance=4, before=[size_pool])],
        "Semantic": [Evolve(extended.SEMANTIC, share=1, tolerance=1, before=[size_pool])],
    },
    between_rounds=[widen_if_perfect],
    between_cycles=[stop_if_perfect, choose_dev_rows],
    filter=Race(bonus=0.25),
    scores=calibration.scores,
    last_steps=[calibration.calibrate_best],
    edits_long_wording=True,
    adaptive=True,
)
