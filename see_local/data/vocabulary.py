"""Whether a task's answers come from a vocabulary, as labels or as tags."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from see_local.program import Row

SAMPLE = 500  # Rows.
SEPARATORS = "|;#,"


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


def are_tags(lists: Sequence[Sequence[str]]) -> bool:
    """Whether a reply must give all of a list's items, and not one: they recur, and combine in several ways.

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
            firsts = {items[0] for items in split.values()}  # The levels of a hierarchy never change places.
            change_places = any(item in firsts for items in split.values() for item in items[1:])
            if change_places and are_tags([split[answer] for answer in answers]):
                return separator
    return None
