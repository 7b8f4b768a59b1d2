"""Where APE's drafts come from: pairs of input and output, and then the survivors' own instructions."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from see_local.core.task import Row
from see_local.engines.protocol import ModelInfo, Request
from see_local.search.ledger import Candidate, Draft, Edit
from see_local.search.moves.operators import rewording
from see_local.search.proposing.metaprompt import clipped_pairs
from see_local.search.proposing.proposers import Proposers
from see_local.search.proposing.templates import TEMPERATURE, proposal_request, template_name, templates_for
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

    def request_at(template: str, rows: list[Row], seed: int, width: int) -> Request:
        return proposal_request(template, proposer, clipped_pairs(rows, width), limit, seed)

    while True:
        rows = sampler.pairs()
        for template in templates_for(proposer, templates) * DRAWS:
            name = template_name(template)
            request = proposers.fitted(partial(request_at, template, rows, proposers.seed(name)))
            yield Draft(baseline.program, edits=(Edit(request),), move=name)


def rewordings(proposers: Proposers, parents: list[Candidate], count: int, model: str | None) -> list[Draft]:
    """Rewords the parents in turn."""
    drafts, model = [], proposers.chat_model(model)
    for parent in itertools.islice(itertools.cycle(parents), count):
        request = replace(rewording(proposers, parent), temperature=TEMPERATURE, model=model)
        drafts.append(replace(Draft.rewritten([parent], request), move="resample"))
    return drafts
