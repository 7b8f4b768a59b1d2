"""The models that write instructions: their requests' seeds and sizes, and their replies."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple, Self

from see_local.core.settings import SearchSettings
from see_local.engines.middleware.sharing import BatchWork
from see_local.engines.protocol import Auxiliaries, Engine, ModelInfo
from see_local.program import Prompt, Reply, Request
from see_local.program.requests import TASK_MODEL
from see_local.search.budget.lengths import NO_ROW
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Draft, Edit
from see_local.search.proposing.screening import Screen, one_line, written_text

OPENINGS = ("Given", "For each", "Your task is to", "You will", "Please")
PROPOSAL_SHARE = 0.03  # Of the budget, for the rows in one meta-prompt.
FEWEST_TOKENS, MOST_TOKENS = 384, 6144  # Fewer can't show a pattern, and more are no longer read closely.
SENTENCE_TOKENS = 64  # Room for a sentence or two.
TOKENS_A_MISTAKE = 192


class ProposalLimits(NamedTuple):
    """How much a proposer is shown, and how much it may write. Both follow its context and the budget."""

    evidence: int  # Tokens of rows in a meta-prompt.
    mistakes: int  # Shown at once.
    advice: int  # Tokens.
    growth: int  # Tokens that a rewritten instruction may gain, besides half of its length.
    thinking: int  # Tokens.

    @classmethod
    def within(cls, affordable: float, context: int) -> Self:
        """`affordable` is the tokens that `PROPOSAL_SHARE` buys."""
        evidence = int(max(FEWEST_TOKENS, min(affordable, context // 2, MOST_TOKENS)))
        return cls(
            evidence,
            mistakes=min(16, max(4, evidence // TOKENS_A_MISTAKE)),
            advice=min(4 * SENTENCE_TOKENS, max(SENTENCE_TOKENS, evidence // 16)),
            growth=max(SENTENCE_TOKENS, evidence // 12),
            thinking=min(context // 3, max(1024, evidence // 2)),
        )


def models_named(names: Sequence[str], auxiliaries: Auxiliaries, context: int) -> list[ModelInfo]:
    """A name that is no auxiliary model's means the task model, and so does no name at all."""
    own = ModelInfo(TASK_MODEL, context)
    return list(dict.fromkeys(auxiliaries.get(name, own) for name in names)) or [own]


def require_chat(proposers: Sequence[ModelInfo], auxiliaries: Auxiliaries) -> None:
    for proposer in proposers:
        proposer.require_chat("this method")


class Proposers:
    def __init__(
        self,
        engine: Engine,
        settings: SearchSettings,
        auxiliaries: Auxiliaries,
        screen: Screen,
        budget: Budget,
        rng: Random,
    ) -> None:
        self.models = models_named(settings.proposers, auxiliaries, engine.context)
        self._engine, self._auxiliaries, self._screen, self._rng = engine, auxiliaries, screen, rng
        self._budget, self._seed = budget, settings.seed
        self.can_think = all(model.can_think if model.name else engine.can_think for model in self.models)
        self._turns = itertools.cycle(self.models)
        self._draws: Counter[str] = Counter()
        self._echoed: set[str] = set()  # Instructions that a proposer returned unchanged.

    @property
    def limits(self) -> ProposalLimits:
        context = min(model.context for model in self.models)
        return ProposalLimits.within(self._budget.tokens(PROPOSAL_SHARE), context)

    def in_turn(self, draft: Draft) -> Draft:
        """The draft, addressed to the proposer whose turn it is."""
        return draft.asking(model=next(self._turns).name) if draft.edits else draft

    def chat_model(self, name: str | None) -> str:
        """The named model, or else the first proposer that can chat, or else the task model."""
        models = models_named([name], self._auxiliaries, 0) if name else self.models
        return next((model.name for model in models if model.kind == "chat"), TASK_MODEL)

    def seed(self, kind: str) -> int:
        """The sampling seed for the next request of one kind."""
        self._draws[kind] += 1
        name = f"{self._seed} {kind} {self._draws[kind]}"
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) >> 1

    def room(self, *inherited: str) -> int:
        """The token limit for a text: 1.5 times the longest that it is written from, and room to grow."""
        texts = (".", *(text or "." for text in inherited))
        lengths = [self._engine.count(Request(Prompt(text).messages(NO_ROW))) for text in texts]
        return (max(lengths) - lengths[0]) * 3 // 2 + self.limits.growth

    def fitted(
        self, request_at: Callable[[int], Request], evidence: int = 0, next_turn: Request | None = None
    ) -> Request:
        """`request_at` clips each row's text to a width. This takes the widest that fits the limits."""
        bare, count = request_at(0), self._engine.count
        context = min(model.context for model in self.models if bare.model in {model.name, TASK_MODEL})
        context -= count(next_turn) + next_turn.max_tokens if next_turn else 0
        room = min(context - bare.max_tokens, count(bare) + (evidence or self.limits.evidence))
        requests = (request_at(round(2 ** (power / 2))) for power in range(24, 7, -1))
        return next((request for request in requests if count(request) <= room), bare)

    def write(self, drafts: Sequence[Draft], written: list[Draft], discarded: Counter[str]) -> BatchWork:
        """Get the advice in one batch and the texts in another. A flawed text is counted and left out."""
        edits = [edit for draft in drafts for edit in draft.edits]
        advice = yield from _replies([edit.request for edit in edits if edit.then])
        requests = [self._final(edit, advice) for edit in edits]
        answered = zip(requests, (yield from _replies(requests)), strict=True)
        for draft in drafts:
            program = draft.program
            texts = [(edit, self._screened(edit, *next(answered), discarded)) for edit in draft.edits]
            for edit, text in texts:
                if text:
                    program = program.with_prompt(draft.name, edit.put(program.prompts[draft.name], text))
            if not texts or any(text for _, text in texts):
                written.append(replace(draft, program=program, edits=()))

    def _screened(self, edit: Edit, request: Request, reply: Reply, discarded: Counter[str]) -> str:
        reply = one_line(reply, request.prefill) if edit.part == "line" else reply
        if not (flaw := self._screen.flaw(reply, edit.inherited, edit.part == "line")):
            return written_text(reply)
        discarded[flaw] += 1
        if flaw == "repeat" and edit.part == "wording":
            self._echoed.add(edit.inherited[0])
        return ""

    def _final(self, edit: Edit, advice: Iterator[Reply]) -> Request:
        """A model that once returned this instruction unchanged is made to open with other words."""
        request = edit.request
        if edit.then:
            request = replace(edit.then(written_text(next(advice))), model=request.model)
        if edit.part != "wording" or self._echoed.isdisjoint(edit.inherited[:1]):
            return request
        opening = self._rng.choice([words for words in OPENINGS if not edit.inherited[0].startswith(words)])
        return replace(request, prefill=request.prefill + opening)


def _replies(requests: list[Request]) -> Generator[list[Request], list[Reply], Iterator[Reply]]:
    """Each reply with its prefill in front."""
    pairs = zip(requests, (yield requests) if requests else [], strict=True)
    return (replace(reply, text=request.prefill + reply.text) for request, reply in pairs)
