"""Finds and names the rows that a server refuses, whether they are asked about or shown as examples."""

from collections.abc import Mapping

from see_local.core.events import Emit, Note
from see_local.engines.protocol import Engine
from see_local.program import Prediction, Program, Row


class Refusals:
    def __init__(self, emit: Emit) -> None:
        self.causes: dict[Row, str] = {}
        self._emit = emit

    @property
    def warnings(self) -> list[str]:
        return [
            f"The server refuses {row.source}, which is skipped or scores 0. {cause}"
            for row, cause in self.causes.items()
        ]

    def trace(self, program: Program, predictions: Mapping[Row, Prediction], engine: Engine) -> None:
        """If all of a program's rows were refused, the cause may be an example, so each is tried alone."""
        refused = {row: each for row, each in predictions.items() if each.status == "refused"}
        if len(refused) == len(predictions) and program.takes_examples:
            suspects = [row for row in (*program.examples, *list(refused)[:1]) if row not in self.causes]
            alone = program.edited(program.last, instruction="", examples=()).run(suspects, engine)
            tried = zip(suspects, alone, strict=True)
            refused = {row: each for row, each in tried if each.status == "refused"}
        known = len(self.causes)
        self.causes.update((row, each.reply.text) for row, each in refused.items())
        for warning in self.warnings[known:]:
            self._emit(Note(warning, warning=True))
