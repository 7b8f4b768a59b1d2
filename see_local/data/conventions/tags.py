"""Tells tags, which a reply must all give, from accepted answers, of which it must give one."""

from collections import Counter
from collections.abc import Collection, Sequence

from see_local.data.answers import recur

SEPARATORS = "|;#,"


def are_tags(lists: Sequence[Sequence[str]]) -> bool:
    """Whether the items come from a small vocabulary, and combine in more than one way.

    Synonyms always come together. A list that repeats an item is a sequence, or several people's votes.
    """
    if not any(len(items) > 1 for items in lists):
        return False
    if sum(len(set(items)) < len(items) for items in lists) > len(lists) / 20:
        return False
    combinations = Counter(item for items in set(map(frozenset, lists)) for item in items)
    return max(combinations.values()) > 1 and recur(Counter(item for items in lists for item in items))


def tag_separator(answers: Sequence[str]) -> str | None:
    """The character that seems to separate tags in these answers, as in `billing|login`."""
    distinct = set(answers)
    for separator in SEPARATORS:
        if sum(separator in answer for answer in distinct) > 1:
            split = {answer: [piece.strip() for piece in answer.split(separator)] for answer in distinct}
            if _change_places(split.values()) and are_tags([split[answer] for answer in answers]):
                return separator
    return None


def _change_places(lists: Collection[list[str]]) -> bool:
    """Whether some item is first in one list and later in another. The levels of a hierarchy never are."""
    return not {items[0] for items in lists}.isdisjoint(item for items in lists for item in items[1:])
