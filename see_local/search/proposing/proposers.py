"""The models that write instructions: their requests' seeds and sizes, and their replies."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random

from see_local.core.prompt import Prompt
from see_local.core.settings import SearchSettings
from see_local.engines.protocol import TASK_MODEL, Auxiliaries, Engine, ModelInfo, Reply, Request
from see_local.search.budget.lengths import NO_ROW
from see_local.search.ledger import Candidate, Draft
from see_local.search.proposing.screening import Screen, written_text

EVIDENCE_TOKENS = 1536  # The most that rows may take up in a meta-prompt.
OPENINGS = ("Given", "For each", "Your task is to", "You will", "Please")


def models_named(names: Sequence[str], auxiliaries: Auxiliaries, context: int) -> list[ModelInfo]:
    """A name that is no auxiliary model's means the task model, and so does no name at all."""
    own = ModelInfo(TASK_MODEL, context)
    return list(dict.fromkeys(auxiliaries.get(name, own) for name in names)) or [own]


def require_chat(proposers: Sequence[ModelInfo], auxiliaries: Auxiliaries) -> None:
    for proposer in proposers:
        proposer.require_chat("this method")


class Proposers:
    def __init__(
        self, engine: Engine, settings: SearchSettings, auxiliaries: Auxiliaries, screen: Screen, rng: Random
    ) -> None:
        self.models = models_named(settings.proposers, auxiliaries, engine.context)
        self._engine, self._auxiliaries, self._screen, self._rng = engine, auxiliaries, screen, rng
        self._seed = settings.seed
        self._turns = itertools.cycle(self.models)
        self._draws: Counter[str] = Counter()
        self._echoed: set[str] = set()  # Instructions that a proposer returned unchanged.

    def in_turn(self, request: Request) -> Request:
        """The request, addressed to the proposer whose turn it is."""
        return replace(request, model=next(self._turns).name)

    def chat_model(self, name: str | None) -> str:
        """The named model, or else the first proposer that can chat, or else the task model."""
        models = models_named([name], self._auxiliaries, 0) if name else self.models
        return next((model.name for model in models if model.kind == "chat"), TASK_MODEL)

    def seed(self, kind: str) -> int:
        """The sampling seed for the next request of one kind."""
        self._draws[kind] += 1
        name = f"{self._seed} {kind} {self._draws[kind]}"
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) >> 1

    def room(self, parents: Sequence[Candidate]) -> int:
        """The token limit for an instruction: 1.5 times its longest parent's length, and a few sentences."""
        texts = (".", *(parent.prompt.wording or "." for parent in parents))
        lengths = [self._engine.count(Request(Prompt(text).messages(NO_ROW))) for text in texts]
        return (max(lengths) - lengths[0]) * 3 // 2 + 64

    def fitted(self, request_at: Callable[[int], Request]) -> Request:
        """`request_at` clips each row's text to a width. This takes the widest that fits the proposer."""
        bare, count = request_at(0), self._engine.count
        context = min(model.context for model in self.models if bare.model in {model.name, TASK_MODEL})
        room = min(context - bare.max_tokens, count(bare) + EVIDENCE_TOKENS)
        requests = (request_at(2**power) for power in range(12, 3, -1))
        return next((request for request in requests if count(request) <= room), bare)

    def write(self, drafts: Sequence[Draft], discarded: Counter[str]) -> Iterator[Draft]:
        """Get the advice in one batch and the instructions in another. Flawed ones are only counted."""
        advice = self._replies([draft.request for draft in drafts if draft.request and draft.then])
        replies = self._replies([self._final(each, each.request, advice) for each in drafts if each.request])
        for draft in drafts:
            if not draft.request:
                yield draft
            elif flaw := self._screen.flaw(reply := next(replies), draft.inherited):
                discarded[flaw] += 1
                if flaw == "repeat" and draft.part == "wording":
                    self._echoed.add(draft.program.prompt.wording)
            else:
                yield draft.completed(written_text(reply))

    def _final(self, draft: Draft, request: Request, advice: Iterator[Reply]) -> Request:
        """A model that once returned this instruction unchanged is made to open with other words."""
        if draft.then:
            request = replace(draft.then(written_text(next(advice))), model=request.model)
        if (wording := draft.program.prompt.wording) not in self._echoed:
            return request
        opening = self._rng.choice([words for words in OPENINGS if not wording.startswith(words)])
        return replace(request, prefill=request.prefill + opening)

    def _replies(self, requests: list[Request]) -> Iterator[Reply]:
        """Each reply with its prefill in front."""
        replies = self._engine.generate(requests) if requests else []
        pairs = zip(requests, replies, strict=True)
        return (replace(reply, text=request.prefill + reply.text) for request, reply in pairs)
