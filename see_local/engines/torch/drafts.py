"""Drafts for speculative decoding: tokens that a reply will probably go on with, which one step can check."""

from collections import OrderedDict
from dataclasses import dataclass

from see_local.engines.local import EncodedRequest
from see_local.program.requests import row_text

NGRAM_SIZES = (24, 12, 8, 5, 3)  # Of the latest tokens, which are looked up.
LEAD_IN = 12  # Of a prompt's last tokens, which count as matched when its reply begins.
KEPT_REPLIES = 8192


def _as_text(tokens: list[int] | tuple[int, ...]) -> str:
    """A character for each token, since a string can be searched quickly."""
    return "".join(map(chr, tokens))


@dataclass
class Drafter:
    """Replies copy much from their prompts, and from what a similar prompt replied to the same row."""

    earlier: str
    text: str = ""

    def draft(self, tokens: list[int], reach: float) -> list[int]:
        """What followed the latest tokens when they last occurred: `reach` tokens for each that matches."""
        self.text += _as_text(tokens[len(self.text) :])
        for size in NGRAM_SIZES:
            for source in (self.earlier, self.text):
                if (found := source.rfind(self.text[-size:], 0, -1)) >= 0:
                    return list(map(ord, source[found + size : found + size + int(size * reach)]))
        return []


class EarlierReplies:
    """The latest greedy reply to each row. In a search, that is from a candidate's parent or sibling."""

    def __init__(self) -> None:
        self._replies: OrderedDict[int, str] = OrderedDict()

    def drafter(self, job: EncodedRequest) -> Drafter:
        reply = self._replies.get(_row(job))
        return Drafter(_as_text(job.prompt[-LEAD_IN:]) + reply if reply else "")

    def keep(self, job: EncodedRequest, output: list[int]) -> None:
        if not job.request.temperature:
            self._replies[_row(job)] = _as_text(output)
            if len(self._replies) > KEPT_REPLIES:
                self._replies.popitem(last=False)


def _row(job: EncodedRequest) -> int:
    return hash((job.request.purpose, row_text(job.request)))
