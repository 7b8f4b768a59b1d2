"""Log-probabilities from a server, a token at a time: vLLM's own scoring reads nothing from its cache."""

from collections.abc import Sequence

from ..prompts.messages import Message
from ..requests import Reply, Request, Usage
from .connection import Refusal
from .dialect import Dialect, usage_of
from .label_tree import LabelTree, common_length
from .tokens import Ask

QUESTION = (Message("user", "?"),)
STEM = "is"  # A label with a leading space follows this word, since a template may trim a reply.


class Logprobs:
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
