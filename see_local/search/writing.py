"""Has the model write the instructions that drafts ask for, and enters the usable drafts as candidates."""

from collections.abc import Iterator
from dataclasses import replace

from see_local.engines.protocol import Reply, Request
from see_local.search.balance import hides_a_label
from see_local.search.candidates import Candidate, Draft
from see_local.search.screening import written_text
from see_local.search.state import Search

Plan = list[tuple[str, Draft]]
"""Drafts, each with the name of its operator."""

OPENINGS = ("Given", "For each", "Your task is to", "You will", "Please")


def write(search: Search, plan: Plan) -> Plan:
    """Get the advice in one batch and the instructions in another, and drop those that are flawed."""
    advice = _replies(search, [draft.request for _, draft in plan if draft.request and draft.then])
    requests = [
        _unstuck(search, draft, _advised(draft, next(advice)) if draft.then else draft.request)
        for _, draft in plan
        if draft.request
    ]
    replies = _replies(search, requests)
    written = []
    for operator, draft in plan:
        if draft.request:
            reply = next(replies)
            if flaw := search.screen.flaw(reply, [getattr(p.prompt, draft.part) for p in draft.parents]):
                search.ledger.discarded[flaw] += 1
                if flaw == "repeat" and draft.part == "wording":
                    search.ledger.echoed.add(draft.prompt.wording)
                continue
            draft = draft.completed(written_text(reply))
        written.append((operator, draft))
    return written


def enrol(search: Search, plan: Plan, phase: int) -> Iterator[Candidate]:
    for operator, draft in plan:
        if draft.prompt in search.ledger.candidates:
            search.ledger.discarded["repeat"] += 1
        elif not search.sizer.fits(draft.prompt):
            search.ledger.discarded["too_long"] += 1
        elif hides_a_label(search, draft.prompt):
            search.ledger.discarded["hides_a_label"] += 1
        else:
            yield search.ledger.add(
                draft, search.sizer.tokens(draft.prompt), operator, phase, search.engine.seconds
            )


def _advised(draft: Draft, advice: Reply) -> Request:
    assert draft.request and draft.then
    return replace(draft.then(written_text(advice)), model=draft.request.model)


def _unstuck(search: Search, draft: Draft, request: Request) -> Request:
    """A model that has handed this instruction back unchanged is started off with other words."""
    instruction = draft.prompt.wording
    if instruction not in search.ledger.echoed:
        return request
    opening = search.rng.choice([words for words in OPENINGS if not instruction.startswith(words)])
    return replace(request, prefill=request.prefill + opening)


def _replies(search: Search, requests: list[Request]) -> Iterator[Reply]:
    """Each reply whole, from the start of its prefill."""
    replies = search.engine.generate(requests) if requests else []
    return (
        replace(reply, text=request.prefill + reply.text)
        for request, reply in zip(requests, replies, strict=True)
    )
