"""The method for a pipeline: run it, find the step to blame, and mend that step."""

from see_local.search.filters import Race
from see_local.search.methods.extended import size_pool
from see_local.search.moves import pipelines
from see_local.search.recipe import Method, Step
from see_local.search.steps.exploration import explore
from see_local.search.steps.rounds import Evolve, Round, stop_if_perfect
from see_local.search.steps.sizes import ChooseDevRows, MeasureSpeed, find_mistakes, widen_if_perfect

choose_dev_rows = ChooseDevRows(vectors=12, example_sets=4)
TRACE: list[Step] = [find_mistakes, explore, size_pool]
FEEDBACK = [pipelines.resample, pipelines.add_rule, pipelines.reword]

PIPELINE = Method(
    phases={
        "Initialise": [MeasureSpeed(until=0.3), choose_dev_rows, size_pool, Round([])],
        # Examples come first. They fix a step's format, without which the next step can't use its output.
        "Bootstrap": [Evolve([pipelines.grow], share=0.7, tolerance=2, before=TRACE)],
        "Feedback": [Evolve(FEEDBACK, share=0.5, tolerance=1, before=TRACE)],
        "Fusion": [Evolve([pipelines.cross], share=0.5, tolerance=1, before=[size_pool])],
    },
    between_rounds=[widen_if_perfect],
    between_cycles=[stop_if_perfect, choose_dev_rows],
    filter=Race(),
)
