"""A job in progress on the embedded engine: how it chooses its next token, and guesses at those after it."""

from dataclasses import dataclass, field

import torch

from see_local.engines.local import Job
from see_local.engines.text.grammars import Guide

CUES = (9, 5, 3, 2)  # How many of the latest tokens are looked for. A longer match allows a longer guess.


@dataclass
class Sequence:
    """The first `len(path)` of its tokens and then its guess are computed, or will be in this step."""

    job: Job
    tokens: list[int]
    path: list[int]
    cached: int
    guide: Guide | None
    generator: torch.Generator = field(default_factory=torch.Generator)
    logprobs: list[float] = field(default_factory=list)
    guess: list[int] = field(default_factory=list)

    def choose(self, logits: torch.Tensor) -> None:
        if self.guide:
            forbidden = torch.from_numpy(self.guide.forbidden()).to(logits.device)
            logits = logits.masked_fill(forbidden, -torch.inf)
        if temperature := self.job.request.temperature:
            chances = (logits / temperature).softmax(-1).cpu()
            self.tokens.append(int(torch.multinomial(chances, 1, generator=self.generator)))
        else:
            self.tokens.append(int(logits.argmax()))
        if self.job.request.wants_logprob:
            self.logprobs.append(float(logits.log_softmax(-1)[self.tokens[-1]]))
        if self.guide:  # Forced tokens, such as a JSON key's, are computed together in the next step.
            self.tokens += self.guide.take(self.tokens[-1], self.job.length - len(self.tokens))

    def guessed(self, most: int) -> list[int]:
        """What followed the latest tokens when they last occurred. Replies copy much from their prompts."""
        most = min(most, self.job.length - len(self.tokens) - 1)
        if most <= 0 or self.job.continuation or len(self.path) < len(self.tokens):
            return []
        text = "".join(map(chr, self.tokens))  # A string can be searched quickly.
        for cue in CUES:
            if (found := text.rfind(text[-cue:], 0, -1)) >= 0:
                return self.tokens[found + cue :][: min(most, cue - 1)]
        return []
