"""Splits a gain into its causes: it scores the winner with each part put back, and a biased reference."""

from dataclasses import replace
from pathlib import Path

from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines import Engine, Journal, JournaledEngine
from see_local.fitting.bias import BiasedEvaluator, ReadingLabels, can_fit_bias
from see_local.job.job import Run
from see_local.runs.folder import PREDICTIONS
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading


def scores_without(run: Path, engine: Engine) -> dict[str, float]:
    """The winner's test score with each part as the starting prompt has it."""
    job = Run(run, ModelSettings(), ignore)
    task, best, baseline = job.task, job.named("best"), job.named("baseline")
    metric, decoding = Grading.restore(task, best.decoding)
    own, start = best.prompts[best.last], baseline.prompts[best.last]
    prompts = {
        "wording": replace(own, instruction=start.instruction, guide=(), rules=()),
        "format": replace(own, prefill=start.prefill, layout=start.layout),
        "reasoning": own.with_reasoning(None),
    }
    best = replace(best, decoding=decoding)
    programs = {part: best.with_prompt(best.last, prompt) for part, prompt in prompts.items()}
    evaluator = Evaluator(engine, metric)
    evaluator.run(programs.values(), task.test)
    return {part: evaluator.score(program, task.test) for part, program in programs.items()}


def biased_reference(run: Path, engine: Engine) -> float:
    """The test score of the reference with a label bias of its own, which is fitted on all the dev rows."""
    job = Run(run, ModelSettings(), ignore)
    task, reference = job.task, job.named("reference")
    metric, decoding = Grading.restore(task, reference.decoding)
    with Journal.opened(job.folder.journal) as journal:  # It has most of the replies.
        reference, engine = replace(reference, decoding=decoding), JournaledEngine(engine, journal, ignore)
        if can_fit_bias(reference, engine, task.dev):
            (fitting := BiasedEvaluator(ReadingLabels(engine), metric)).run([reference], task.dev)
            reference = fitting.finished(reference, task.dev)
        rows = [task.tested[place] for place in job.folder.read(PREDICTIONS)["rows"]]
        (evaluator := Evaluator(engine, metric)).run([reference], rows)
    return evaluator.score(reference, rows)
