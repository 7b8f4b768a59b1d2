"""Splits a gain into wording, format and reasoning, by scoring the winner with each put back."""

from dataclasses import replace
from pathlib import Path

from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.protocol import Engine
from see_local.job.job import Run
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
