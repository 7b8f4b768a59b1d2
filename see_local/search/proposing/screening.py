"""Screening: discards a written instruction that is plainly unusable, before it is scored."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from see_local.program import Reply, Row, normalize
from see_local.search.proposing.metaprompt import worked_instructions

CHATTER = re.compile(
    r"(?i)(sure|certainly|of course|okay|happy to|glad to|sorry|i'm|i am|i can|i'd be|as an ai)\b"
)
PLACEHOLDER = re.compile(r"\{\{[^{}]+\}\}")
IDENTIFIER = re.compile(r"(?<![\w-])(?=(?:[\w-]*?\d){3})[\w-]+")
NAME = re.compile(r"`[^`\n]+`|\w+_\w+")
SENTENCE_END = re.compile(r"""(?<!e\.g)(?<!i\.e)(?:[.!?]["'”)]*+(?= +[A-Z])|。)""")
WRAPPED = re.compile(r'\A(\*\*|")([^"*]+)\1\Z')
QUOTE_LENGTH = 24  # Characters. A shorter input may turn up in an instruction by chance.


def written_text(reply: Reply) -> str:
    """What the model wrote, without its thinking or a tag that it repeated or garbled."""
    text = ("" if reply.finish == "refused" else reply.text).rpartition("</think>")[2].partition("<think>")[0]
    return re.sub(r"</?(instruction|advice|description)>|(?<=[.!?])[|>]\s*\Z", "", text).strip()


def sentences(text: str) -> list[str]:
    ends = [0, *(found.end() for found in SENTENCE_END.finditer(text)), len(text)]
    return list(filter(None, (text[start:end].strip() for start, end in itertools.pairwise(ends))))


def one_line(reply: Reply, prefill: str) -> Reply:
    """The reply's first sentence. A model that is asked for one often goes on to explain it."""
    first, *rest = sentences(written_text(reply).removeprefix(prefill).strip().partition("\n")[0]) or [""]
    return replace(reply, text=WRAPPED.sub(r"\2", first), finish="stop" if rest else reply.finish)


def _first_sentence(instruction: str) -> str:
    """Later sentences are about format, which a good proposal may borrow."""
    return normalize(instruction.partition(". ")[0])


def _borrowed(text: str, inherited: str) -> bool:
    """Whether it has taken on one of the worked examples' labels."""
    labels = re.findall(r"\w+_\w+", " ".join(worked_instructions()))
    return any(label in text and label not in inherited for label in labels)


class Screen:
    def __init__(self, train: Sequence[Row]) -> None:
        self._quotes = [quote for row in train if len(quote := normalize(row.text)) >= QUOTE_LENGTH]
        counts = Counter(name for row in train for name in set(IDENTIFIER.findall(row.text)))
        self._identifiers = {name for name, count in counts.items() if count == 1}

    def flaw(self, reply: Reply, parents: Sequence[str], is_line: bool = False) -> str | None:
        """Why the reply is no use as an instruction, given those that it was written from."""
        text, inherited = written_text(reply), "\n".join(parents)
        if reply.finish != "stop":
            return "refused" if reply.finish == "refused" else "cut_off"
        if len(text) < (2 if is_line else 8) or (CHATTER.match(text) and not CHATTER.match(inherited)):
            return "not_an_instruction"
        if normalize(text) in map(normalize, parents):
            return "repeat"
        # With nothing to start from, a worked example may happen to be the right instruction.
        is_copy = _first_sentence(text) in map(_first_sentence, worked_instructions())
        if inherited and (is_copy or _borrowed(text, inherited)):
            return "copies_meta_prompt"
        if set(PLACEHOLDER.findall(inherited)) - set(PLACEHOLDER.findall(text)):
            return "drops_a_field"
        if is_line and not all(name.strip("`") in text for name in NAME.findall(inherited)):
            return "drops_a_name"
        if self._memorised(text) - self._memorised(inherited):
            return "memorises_a_row"
        return None

    def _memorised(self, text: str) -> set[str]:
        plain = normalize(text)
        quoted = {quote for quote in self._quotes if quote in plain}
        return quoted | self._identifiers.intersection(IDENTIFIER.findall(text))
