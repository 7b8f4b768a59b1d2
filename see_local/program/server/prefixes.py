"""What a batch's requests have in common, for engines that can't see their tokens."""

from collections.abc import Iterable, Sequence

from ..requests import Request

Prefix = tuple[str, ...]
"""The texts that come before a request's row."""

TURN_CHARACTERS = 30  # A turn's markers take about as long to read as this much text.


def by_prefix(requests: Sequence[Request], places: Iterable[int]) -> dict[Prefix, list[int]]:
    """The positions of each prefix's requests, sorted so that similar prefixes are adjacent."""
    groups: dict[Prefix, list[int]] = {}
    for place in places:
        *earlier, last = requests[place].messages
        texts = (*(message.content for message in earlier), last.content[: requests[place].lead])
        prefix = (*filter(None, [requests[place].tools]), *texts)
        groups.setdefault(prefix, []).append(place)
    return dict(sorted(groups.items()))


def shared_work(prefix: Prefix) -> int:
    """Work is measured in characters."""
    return sum(len(text) + TURN_CHARACTERS for text in prefix)


def own_work(request: Request) -> int:
    return len(request.messages[-1].content) - request.lead + TURN_CHARACTERS + request.max_tokens
