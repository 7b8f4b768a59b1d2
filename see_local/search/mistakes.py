"""The train rows that a candidate gets wrong. Feedback is drawn from these, and never from dev rows."""

from collections.abc import Sequence

from see_local.core.task import Row
from see_local.programs import Program
from see_local.scoring.evaluator import Cell, Evaluator
from see_local.search.ledger import Candidate


class Mistakes:
    def __init__(self, evaluator: Evaluator, train: Sequence[Row]) -> None:
        self._evaluator, self._train = evaluator, train

    def probe(self, member: Candidate) -> Program:
        """The program that is run on train rows. If nearly all are its examples, the last ones are cut."""
        most = len(self._train) - len(self._train) // 8
        return member.program.edit(examples=member.prompt.examples[:most])

    def of(self, member: Candidate) -> dict[Row, Cell]:
        """Those that are known so far."""
        cells = self._evaluator.cells[self.probe(member)]
        tried = ((row, cells[row]) for row in self._train if row in cells)
        return {
            row: cell for row, cell in tried if cell.score < 1 and cell.status not in {"too_long", "refused"}
        }
