"""Programs turn rows into predictions. A program is what is searched, tested, stored and exported."""

from typing import Any

from see_local.core.prompt import Prompt
from see_local.programs.base import Program, run_together
from see_local.programs.decoding import Decoding, Prediction
from see_local.programs.static import Static

__all__ = ["Decoding", "Prediction", "Program", "Static", "program_from_json", "run_together"]


def program_from_json(stored: dict[str, Any], decoding: Decoding) -> Program:
    return Static(Prompt.from_json(stored["prompt"]), decoding)
