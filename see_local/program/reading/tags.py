"""Answers that list tags from a vocabulary."""

import itertools
import re
from collections.abc import Sequence

from .text import normalize

NONE = "none"  # The answer of a row that has no tags, or nothing to find.


def tags_in(answer: str, vocabulary: Sequence[str]) -> list[bool]:
    """For each tag of the vocabulary, whether the answer has it. A tag may have a comma of its own."""
    parts = {normalize(part) for part in answer.split(";")}
    known = list(map(normalize, vocabulary))
    named = parts | {
        normalize(piece) for part in parts.difference(known) for piece in re.split("[,\n]", part)
    }
    return [tag in named for tag in known]


def tags_named(answer: str, vocabulary: Sequence[str]) -> list[str]:
    """Those of the vocabulary that the answer has."""
    return list(itertools.compress(vocabulary, tags_in(answer, vocabulary)))
