"""Splits a gain into wording, format and reasoning, by scoring the winner with each put back."""

from dataclasses import replace
from pathlib import Path

from see_local.engines.protocol import Engine
from see_local.runs.folder import RunFolder
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading


def scores_without(run: Path, engine: Engine) -> dict[str, float]:
    """The winner's test score with each part as the starting prompt has it."""
    folder = RunFolder.existing(run)
    task, best, start = folder.task(), folder.program("best"), folder.program("baseline").prompt
    metric, decoding = Grading.restore(task, best.decoding)
    prompts = {
        "wording": replace(best.prompt, instruction=start.instruction, guide=(), rules=()),
        "format": replace(best.prompt, prefill=start.prefill, layout=start.layout),
        "reasoning": best.prompt.with_reasoning(None),
    }
    programs = {part: replace(best, prompt=prompt, decoding=decoding) for part, prompt in prompts.items()}
    evaluator = Evaluator(engine, metric)
    evaluator.run(programs.values(), task.test)
    return {part: evaluator.score(program, task.test) for part, program in programs.items()}
