"""What kind of answers a task has, and so which metric suits it."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from statistics import median
from typing import Any

from see_local import limits
from see_local.task import Row

NUMBER = re.compile(r"-?(0|[1-9]\d{0,8})(\.\d+)?")  # A leading zero, or many digits, makes it a code.
SHORT = 5  # Words.


def are_labels(counts: Counter[str]) -> bool:
    """Values recur, and so few come only once that a new row is unlikely to bring a new one."""
    once = sum(count == 1 for count in counts.values())
    return 1 < len(counts) <= counts.total() / 3 and once <= counts.total() / 10


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not limits.excess_in(value) else None


def infer_metric(rows: Iterable[Row]) -> tuple[str, str]:
    """A metric's name, and the reason for it."""
    counts = Counter(row.answer for row in rows)
    # One broken object should be reported as such, and not turn the task into another kind.
    if sum(count for answer, count in counts.items() if answer.startswith("{")) > counts.total() / 2:
        return "json", "the answers are JSON objects"
    if are_labels(counts):
        return "exact", "the answers are labels"
    if all(map(NUMBER.fullmatch, counts)):
        return "number", "the answers are numbers"
    if median(len(answer.split()) for answer in counts) > SHORT:
        return "f1", "the answers are long text"
    return "exact", "the answers are short text"
