"""Chooses a row's own examples from its nearest rows in the bank."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from see_local.retrieval.bank import Bank, Entry, Match, key_of

RIVALS = 4  # How many labels the search shares a row's neighbours out among.


@dataclass(frozen=True)
class Neighbours:
    count: int = 0
    order: Literal["nearest last", "nearest first"] = "nearest last"
    labels: int = 0  # If not 0, the examples are shared out among this many of the likeliest labels.

    def of(self, bank: Bank[Entry], match: Match, shown: set[str], count: int) -> list[Entry]:
        """At most `count` rows, in order. `shown` has the keys of the rows that the prompt shows already."""
        likeliest = np.argsort(-bank.prior(match), kind="stable")[: self.labels] if self.labels else ()
        room = Counter(dict.fromkeys(likeliest, -(-count // max(1, self.labels))))
        chosen: dict[str, Entry] = {}
        for place in match.neighbours:
            if len(chosen) == count:
                break
            key, own = key_of(bank.rows[place].text), bank.labels_of(place) if self.labels else ()
            label = next((each for each in own if room[each] > 0), None)
            if key not in shown and key not in chosen and (label is not None or not self.labels):
                chosen[key] = bank.rows[place]
                room[label] -= 1
        return list(chosen.values())[:: -1 if self.order == "nearest last" else 1]

    @property
    def counts(self) -> list[int]:
        """What to try in turn, if a request is too long or is refused."""
        return [self.count >> halvings for halvings in range(self.count.bit_length() + 1)]
