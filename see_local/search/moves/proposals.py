"""Where APE's drafts come from: pairs of input and output, and then the survivors' own instructions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from see_local.engines.protocol import ModelInfo
from see_local.search.ledger import Candidate, Draft
from see_local.search.moves.operators import rewording
from see_local.search.proposing.proposers import Proposers
from see_local.search.proposing.templates import (
    TEMPERATURE,
    edit_for,
    proposal_request,
    template_name,
    templates_for,
)
from see_local.search.sampling import MOST_PAIRS, Sampler

DRAWS = 4  # Proposals from one set of pairs, which the model reads once for them all.
INSTRUCTION_TOKENS, LABEL_TOKENS = 48, 6  # An instruction may list the labels that it was shown.


def from_pairs(
    proposer: ModelInfo,
    baseline: Candidate,
    labels: Sequence[str],
    sampler: Sampler,
    proposers: Proposers,
    templates: tuple[str, ...] = (),
) -> Iterator[Draft]:
    """Uses the templates in turn, with new pairs after every few draws."""
    limit = INSTRUCTION_TOKENS + LABEL_TOKENS * min(MOST_PAIRS, len(labels))
    chosen = templates_for(proposer, templates)
    while True:
        rows = sampler.pairs()
        for template in chosen * math.ceil(DRAWS / len(chosen)):
            name = template_name(template)
            request_at = partial(proposal_request, template, proposer, rows, limit, proposers.seed(name))
            edit = edit_for(template, proposers.fitted(request_at), labels)
            yield Draft(baseline.program, edits=(edit,), move=name)


def rewordings(proposers: Proposers, parents: list[Candidate], count: int, model: str | None) -> list[Draft]:
    """Rewords the parents in turn."""
    drafts, model = [], proposers.chat_model(model)
    for parent in itertools.islice(itertools.cycle(parents), count):
        request = replace(rewording(proposers, parent), temperature=TEMPERATURE, model=model)
        drafts.append(replace(Draft.rewritten([parent], request), move="resample"))
    return drafts
