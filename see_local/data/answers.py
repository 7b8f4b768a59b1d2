"""What kind of answers a task has, and so which metric suits it."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Any

from see_local import limits
from see_local.task import Row

NUMBER = re.compile(r"-?(0|[1-9]\d{0,8})(\.\d+)?")  # A leading zero, or many digits, makes it a code.
SHORT = 5  # Words.
SAMPLE = 500  # Rows.


def are_labels(found: Sequence[tuple[str, Row]]) -> bool:
    """Whether a new row is unlikely to bring a new value. Each value comes with the row that it answers."""
    return _recur(Counter(value for value, _ in found)) and not _are_copied(found)


def _recur(counts: Counter[str]) -> bool:
    once = sum(count == 1 for count in counts.values())
    return 1 < len(counts) <= counts.total() / 3 and once <= counts.total() / 10


def _are_copied(found: Sequence[tuple[str, Row]]) -> bool:
    """Nearly every row holds its own value, as with a name or a city, and not as one in a list of most."""
    sample = [(value.casefold(), row.text.casefold()) for value, row in found[:: 1 + len(found) // SAMPLE]]
    if sum(value in text for value, text in sample) < 0.9 * len(sample):
        return False
    values = {value.casefold() for value, _ in found}
    return median(sum(value in text for value in values) for _, text in sample) < len(values) / 2


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not limits.excess_in(value) else None


def infer_metric(rows: Sequence[Row]) -> tuple[str, str]:
    """A metric's name, and the reason for it."""
    counts = Counter(row.answer for row in rows)
    # One broken object should be reported as such, and not turn the task into another kind.
    if sum(count for answer, count in counts.items() if answer.startswith("{")) > counts.total() / 2:
        return "json", "the answers are JSON objects"
    if _recur(counts):
        copied = _are_copied([(row.answer, row) for row in rows])
        return "exact", "the answers are copied from their rows" if copied else "the answers are labels"
    if all(map(NUMBER.fullmatch, counts)):
        return "number", "the answers are numbers"
    if median(len(answer.split()) for answer in counts) > SHORT:
        return "f1", "the answers are long text"
    return "exact", "the answers are short text"
