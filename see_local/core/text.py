"""Reading and comparing the text of answers."""

import json
import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from see_local.core import limits


@lru_cache(maxsize=4096)
def normalize(text: str) -> str:
    """Drop what doesn't change an answer: case, spacing, and quotes, emphasis or a full stop around it."""
    text = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return text.lstrip(" \"'`*“‘").rstrip(" \"'`*”’.") or text


def mentions(text: str, phrase: str) -> bool:
    """Whether the text holds the phrase whole: not negated, and not as part of a longer word or number."""
    before = r"(?<![\w-])(?<!\d[.,])(?<!\bnot )(?<!n't )(?<!\bnot a )(?<!\bnot an )"
    return bool(re.search(rf"{before}{re.escape(normalize(phrase))}(?!\w|-\w|[.,]\d)", normalize(text)))


def labels_mentioned(text: str, labels: Collection[str]) -> set[str]:
    """The labels that the text names, leaving out any that is only part of a longer one."""
    found = {label for label in labels if mentions(text, label)}
    return {label for label in found if not any(label in other for other in found - {label})}


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not limits.excess_in(value) else None
