"""What a program takes from its bank for each row: examples, and the classifier's view."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from ..reading.decoding import Prediction
from ..reading.tags import tags_in
from ..rows.row import Row
from .bank import NO_FAMILY, Bank, key_of
from .calibration import Calibration, TagCalibration
from .index import Floats

RIVALS = 4  # How many labels the search shares a row's neighbours out among.


@dataclass(frozen=True)
class Neighbours:
    count: int = 0
    order: Literal["nearest last", "nearest first"] = "nearest last"
    labels: int = 0  # If not 0, the examples are shared out among this many of the likeliest labels.


@dataclass(frozen=True)
class Lookup:
    bank: Bank
    neighbours: Neighbours = field(default_factory=Neighbours)
    calibration: Calibration | None = None

    def with_neighbours(self, **changes: Any) -> Self:
        return replace(self, neighbours=replace(self.neighbours, **changes))

    def prior(self, row: Row) -> Floats:
        return self.bank.prior(self.bank.match(row))

    def named_tags(self, prediction: Prediction) -> Floats:
        """For each tag, 1 if the model's own reply named it."""
        return np.array(tags_in("".join(output for _, output in prediction.trace), self.bank.labels), float)

    def examples(self, row: Row, shared: tuple[Row, ...], count: int) -> tuple[Row, ...]:
        """The shared examples outside the row's family, which are cached, and then `count` neighbours."""
        bank, match, rivals = self.bank, self.bank.match(row), self.neighbours.labels
        if match.family != NO_FAMILY:
            shared = tuple(example for example in shared if bank.family(example) != match.family)
        if not count:
            return shared
        likeliest = np.argsort(-bank.prior(match), kind="stable")[:rivals] if rivals else ()
        room = Counter(dict.fromkeys(likeliest, -(-count // max(1, rivals))))
        shown, chosen = {key_of(example.text) for example in shared}, dict[str, Row]()
        for place in match.neighbours:
            if len(chosen) == count:
                break
            key, own = key_of(bank.rows[place].text), bank.labels_of(place) if rivals else ()
            label = next((each for each in own if room[each] > 0), None)
            if key not in shown and key not in chosen and (label is not None or not rivals):
                chosen[key] = bank.rows[place]
                room[label] -= 1
        return (*shared, *list(chosen.values())[:: -1 if self.neighbours.order == "nearest last" else 1])

    def to_json(self) -> dict[str, Any]:
        calibration = self.calibration and asdict(self.calibration)
        return {"neighbours": asdict(self.neighbours), "calibration": calibration}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], bank: Bank) -> Self:
        kind, fitted = TagCalibration if bank.has_tags else Calibration, stored["calibration"]
        calibration = fitted and kind(**fitted | {"bias": tuple(fitted["bias"])})
        return cls(bank, Neighbours(**stored["neighbours"]), calibration)
