"""A job in progress on the embedded engine, and how its next token is chosen."""

from dataclasses import dataclass, field
from functools import cached_property
from random import Random

import torch

from see_local.engines.local import EncodedRequest
from see_local.engines.text.grammars import Guide
from see_local.engines.torch.drafts import Drafter
from see_local.engines.torch.prefix_tree import Slots


@dataclass
class Sequence:
    """The first `len(path)` of its tokens and then its draft are computed, or will be in this step."""

    job: EncodedRequest
    tokens: list[int]
    path: Slots
    cached: int
    guide: Guide | None
    drafter: Drafter
    logprobs: list[float] = field(default_factory=list)
    draft: list[int] = field(default_factory=list)

    def choose(self, logits: torch.Tensor, likeliest: int) -> None:
        """Greedy decoding seldom needs the logits, which are slow to read from a GPU."""
        request, allowed = self.job.request, self.guide.allowed() if self.guide else None
        token, bias = likeliest, self.job.logit_bias
        if request.temperature or request.wants_logprob or bias or not (allowed is None or allowed[token]):
            logits = logits.to(torch.float32, copy=True)
            if bias:
                logits[list(bias)] += logits.new_tensor(list(bias.values()))
            if allowed is not None:
                logits = logits.where(torch.from_numpy(allowed).to(logits.device), -torch.inf)
            token = self._sampled(logits) if request.temperature else int(logits.argmax())
            if request.wants_logprob:
                self.logprobs.append(float(logits.log_softmax(-1)[token]))
        self.tokens.append(token)
        if self.guide:  # Forced tokens, such as a JSON key's, are computed together in the next step.
            self.tokens += self.guide.take(token, self.job.length - len(self.tokens))

    def drafted(self, reach: float, most: int) -> list[int]:
        most = min(most, self.job.length - len(self.tokens) - 1)
        if most <= 0 or self.job.continuation or len(self.path) < len(self.tokens):
            return []
        return self.drafter.draft(self.tokens, reach)[:most]

    def _sampled(self, logits: torch.Tensor) -> int:
        """On a CPU, torch's multinomial takes ten times as long."""
        cumulative = (logits / self.job.request.temperature).softmax(-1).cumsum(-1, dtype=torch.float64)
        return int(torch.searchsorted(cumulative, cumulative[-1] * self._rng.random(), right=True))

    @cached_property
    def _rng(self) -> Random:
        return Random(self.job.request.seed)
