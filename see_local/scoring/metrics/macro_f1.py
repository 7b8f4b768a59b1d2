"""F1 for each label, averaged with equal weight, so that a rare label counts as much as a common one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from see_local.engines.protocol import Engine
from see_local.program import Row, normalize
from see_local.program.reading.decoding import Validity
from see_local.program.reading.extraction import FIRST_LINE, Extraction
from see_local.scoring.metrics.base import Case, Grade, Metric, Statistics, register

NO_LABEL = 0


@dataclass(frozen=True, kw_only=True)
class MacroF1(Metric):
    """The average is over the labels that occur as a right answer or as a prediction."""

    extraction: Extraction = FIRST_LINE
    validity: Validity = Validity(labels="equals")
    _numbers: dict[str, int] = field(default_factory=dict, init=False)

    def grade(self, cases: Sequence[Case], engine: Engine) -> list[Grade]:
        return [self._grade(row, normalize(answer or "")) for row, answer in cases]

    def aggregate(self, statistics: Statistics) -> float:
        right, true, given = statistics[:, 0], *statistics[:, 1:].astype(int).T
        mentions = np.bincount(np.concatenate([true, given]))[1:]
        hits = np.bincount(true, right, len(mentions) + 1)[1:]
        return float((2 * hits[mentions > 0] / mentions[mentions > 0]).mean())

    def _grade(self, row: Row, given: str) -> Grade:
        if given in map(normalize, self.accepted(row)):
            return Grade(1, tallies=(self._number(given),) * 2)
        wrong = self._number(given) if given in self.labels else NO_LABEL
        return Grade(0, tallies=(self._number(normalize(row.answer)), wrong))

    def _number(self, label: str) -> int:
        return self._numbers.setdefault(label, len(self._numbers) + 1)


register(MacroF1(name="macro-f1", spare_tokens=8, uses_labels="always", is_mean=False, part_credit=True))
