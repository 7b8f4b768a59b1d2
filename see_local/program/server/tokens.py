"""What needs a server's tokenizer: lengths, control markers and log-probabilities."""

import itertools
import math
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from ..prompts.messages import Message
from ..requests import Reply, Request, Usage
from .connection import Ask, Refusal
from .dialect import Dialect, usage_of

BYTES_PER_TOKEN = 3  # Where there is no tokenizer to ask. It errs on the long side.
REMEMBERED = 2**15  # Texts.
MARKER_SHAPE = re.compile(r"<\|[^<>\s]{1,40}\|>|</?s>|\[/?[A-Z_]{4,20}\]|<(?:start|end)_of_turn>|<[be]os>")
ZERO_WIDTH_SPACE = "\u200b"
MOST_TOKENS = 20  # In one reading. vLLM's server gives no more by default.
END = -1  # Stands for the end of a label that another label continues.

QUESTION = (Message("user", "?"),)
STEM = "is"  # A label with a leading space follows this word, since a template may trim a reply.


class Tokenizer:
    def __init__(self, ask: Ask, model: str) -> None:
        self._ask = ask
        self._model = model
        self.is_exact = False
        with suppress(Refusal):
            self.is_exact = bool(self._tokens("?"))
        self._lengths: dict[str, int] = {"": 0}

    def length(self, text: str) -> int:
        if (length := self._lengths.get(text)) is not None:
            return length
        length = math.ceil(len(text.encode()) / BYTES_PER_TOKEN)
        if self.is_exact:
            if len(self._lengths) > REMEMBERED:
                self._lengths = {"": 0}
            with suppress(Refusal):  # A server that refuses a row may refuse to tokenize it too.
                length = len(self._tokens(text))
            self._lengths[text] = length
        return length

    def total(self, texts: Sequence[str], concurrency: int) -> int:
        """The sum of their lengths. Those that are not known yet are asked for at the same time."""
        if self.is_exact and len(unknown := {text for text in texts if text not in self._lengths}) > 1:
            with ThreadPoolExecutor(concurrency) as pool:
                list(pool.map(self.length, unknown))
        return sum(map(self.length, texts))

    def defused(self, text: str) -> str:
        """Put a gap in each control marker, so that a row which quotes one can't end its turn."""

        def gapped(found: re.Match[str]) -> str:
            is_marker = not self.is_exact or self.length(found[0]) == 1
            return found[0][0] + ZERO_WIDTH_SPACE + found[0][1:] if is_marker else found[0]

        return MARKER_SHAPE.sub(gapped, text)

    def _tokens(self, text: str) -> list[int]:
        # vLLM reads `prompt`, and llama.cpp `content`.
        body = {"model": self._model, "prompt": text, "content": text, "add_special_tokens": False}
        return list(self._ask("/tokenize", body).get("tokens") or ())


class Fork(NamedTuple):
    """A place where labels part: the tokens that they share, and those that may come next."""

    prefix: tuple[int, ...]
    tokens: tuple[int, ...]


class LabelTree:
    """A token that all remaining labels share is certain, so the model is read only at the forks."""

    def __init__(self, labels: Sequence[tuple[int, ...]]) -> None:
        self._paths = [(*label, END) for label in labels]
        following = defaultdict(set)
        for path in self._paths:
            for depth, token in enumerate(path):
                following[path[:depth]].add(token)
        self._choices = {prefix: tokens for prefix, tokens in sorted(following.items()) if len(tokens) > 1}
        self.forks = [
            Fork(prefix, tuple(sorted(tokens - {END})[start : start + MOST_TOKENS]))
            for prefix, tokens in self._choices.items()
            for start in range(0, len(tokens - {END}), MOST_TOKENS)
        ]

    def logprobs(self, readings: Sequence[Sequence[float]]) -> tuple[float, ...]:
        """`readings` has the model's log-probability for each token of each fork."""
        read: dict[tuple[int, ...], dict[int, float]] = defaultdict(dict)
        for fork, reading in zip(self.forks, readings, strict=True):
            read[fork.prefix].update(zip(fork.tokens, reading, strict=True))
        for prefix, values in read.items():
            if END in self._choices[prefix]:  # The label ends unless the model continues it.
                values[END] = math.log(max(1e-9, 1 - sum(map(math.exp, values.values()))))
            top = max(values.values())
            total = top + math.log(sum(math.exp(each - top) for each in values.values()))
            read[prefix] = {token: each - total for token, each in values.items()}
        return tuple(
            math.fsum(read[path[:depth]][token] for depth, token in enumerate(path) if path[:depth] in read)
            for path in self._paths
        )


def common_length(one: Iterable[object], other: Iterable[object]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))


class Logprobs:
    """The probability of each label or of a continuation, from as few readings of the model as possible."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._label_ids: dict[str, tuple[int, ...]] = {}

    def of_continuation(self, ask: Ask, request: Request) -> Reply:
        prompt = self._ids(ask, request.messages, request.prefill, request.tools)
        whole = self._ids(ask, request.messages, request.prefill + request.continuation, request.tools)
        places = range(common_length(prompt, whole), len(whole))
        read = [self._read(ask, whole[:place], [whole[place]]) for place in places]
        usage = Usage(len(whole), read[0].usage.cached_tokens if read else 0)
        return Reply(usage=usage, logprob=sum(each.logprobs[0] for each in read))

    def of_labels(self, ask: Ask, request: Request) -> Reply:
        prompt = self._ids(ask, request.messages, request.prefill, request.tools)
        tree = LabelTree([self._label(ask, label) for label in request.labels])
        read = [self._read(ask, [*prompt, *fork.prefix], fork.tokens) for fork in tree.forks]
        usage = Usage(len(prompt), min(len(prompt), read[0].usage.cached_tokens), len(read))
        return Reply(usage=usage, logprobs=tree.logprobs([each.logprobs for each in read]))

    def _label(self, ask: Ask, label: str) -> tuple[int, ...]:
        if label not in self._label_ids:
            stem = STEM if label.startswith(" ") else ""
            before, after = self._ids(ask, QUESTION, stem), self._ids(ask, QUESTION, stem + label)
            self._label_ids[label] = tuple(after[common_length(before, after) :])
        return self._label_ids[label]

    def _ids(self, ask: Ask, messages: tuple[Message, ...], opening: str, tools: str = "") -> list[int]:
        body = self._dialect.conversation(messages, opening, tools)
        if not (tokens := ask("/tokenize", body).get("tokens")):
            raise Refusal("The server does not tokenize conversations.")
        return list(tokens)

    def _read(self, ask: Ask, prompt: Sequence[int], tokens: Sequence[int]) -> Reply:
        """The log-probability that each of the tokens comes next."""
        body = {"model": self._dialect.model, "prompt": prompt, "max_tokens": 1, "temperature": 0}
        wanted = {"logprobs": len(tokens), "logprob_token_ids": tokens, "return_tokens_as_token_ids": True}
        answer = ask("/v1/completions", body | wanted)
        try:
            given = answer["choices"][0]["logprobs"]["top_logprobs"][0]
            return Reply(usage=usage_of(answer), logprobs=[given[f"token_id:{token}"] for token in tokens])
        except (LookupError, TypeError):
            raise Refusal("The server left out a log-probability that it was asked for.") from None
