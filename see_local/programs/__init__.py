"""Programs turn rows into predictions. A program is what is searched, tested, stored and exported."""

from collections.abc import Callable
from typing import Any

from see_local.core.prompt import Prompt
from see_local.core.task import Row
from see_local.programs.adaptive import Adaptive
from see_local.programs.base import Program, run_together
from see_local.programs.decoding import Decoding, Prediction
from see_local.programs.static import Static
from see_local.retrieval.bank import Bank

__all__ = ["Adaptive", "Decoding", "Prediction", "Program", "Static", "program_from_json", "run_together"]


def program_from_json(stored: dict[str, Any], decoding: Decoding, bank: Callable[[], Bank[Row]]) -> Program:
    """The bank is opened only for a program that has one."""
    if stored.get("adaptive"):
        return Adaptive.from_json(stored, decoding, bank())
    return Static(Prompt.from_json(stored["prompt"]), decoding)
