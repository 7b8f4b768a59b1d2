"""Whether a task's answers are labels."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from see_local.program import Row

SAMPLE = 500  # Rows.


def are_labels(found: Sequence[tuple[str, Row]]) -> bool:
    """Whether a new row is unlikely to bring a new value. Each value comes with the row that it answers."""
    return recur(Counter(value for value, _ in found)) and not are_copied(found)


def recur(counts: Counter[str]) -> bool:
    once = sum(count == 1 for count in counts.values())
    return 1 < len(counts) <= counts.total() / 3 and once <= counts.total() / 10


def are_copied(found: Sequence[tuple[str, Row]]) -> bool:
    """Whether nearly every row contains its own value, such as a name, and doesn't just list all values."""
    sample = [(value.casefold(), row.text.casefold()) for value, row in found[:: 1 + len(found) // SAMPLE]]
    if sum(value in text for value, text in sample) < 0.9 * len(sample):
        return False
    values = {value.casefold() for value, _ in found}
    return median(sum(value in text for value in values) for _, text in sample) < len(values) / 2
