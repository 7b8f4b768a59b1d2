"""How much a proposer is shown, and how much it may write. Both follow its context and the budget."""

from typing import NamedTuple, Self

PROPOSAL_SHARE = 0.03  # Of the budget, for the rows in one meta-prompt.
FEWEST_TOKENS, MOST_TOKENS = 384, 6144  # Fewer can't show a pattern, and more are no longer read closely.
SENTENCE_TOKENS = 64  # Room for a sentence or two.
TOKENS_A_MISTAKE = 192


class Limits(NamedTuple):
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
