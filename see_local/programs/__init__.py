"""Programs turn rows into predictions. A program is what is searched, tested, stored and exported."""

from collections.abc import Callable
from typing import Any

from see_local.core.prompt import Prompt
from see_local.core.task import Row, Task
from see_local.programs.adaptive import Adaptive
from see_local.programs.base import Program, run_together
from see_local.programs.decoding import Decoding, Prediction
from see_local.programs.pipeline import Pipeline
from see_local.programs.static import Static
from see_local.programs.tagger import Tagger
from see_local.retrieval.bank import Bank

__all__ = ["Adaptive", "Decoding", "Pipeline", "Prediction", "Program", "Static", "Tagger", "run_together"]


def adaptive_type(bank: Bank[Row]) -> type[Adaptive]:
    return Tagger if bank.has_tags else Adaptive


def starting_program(task: Task, prompt: Prompt, decoding: Decoding) -> Program:
    """`prompt` is the task's own, unless it has steps."""
    return Pipeline.written(task.steps, decoding) if task.steps else Static(prompt, decoding)


def program_from_json(stored: dict[str, Any], decoding: Decoding, bank: Callable[[], Bank[Row]]) -> Program:
    """The bank is opened only for a program that has one."""
    if stored.get("adaptive"):
        return adaptive_type(bank()).from_json(stored, decoding, bank())
    if stored.get("steps"):
        return Pipeline.from_json(stored, decoding)
    return Static(Prompt.from_json(stored["prompt"]), decoding)
