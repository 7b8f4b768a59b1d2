"""Tells a server that refuses a few rows, which a run survives, from one that has stopped working."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..errors import ServerError
from ..prompts.messages import Message
from ..requests import Reply, Request
from .connection import Refusal
from .prefixes import by_prefix

Outcome = Reply | Exception

FEW_ROWS, FEW_SHARE = 4, 0.1  # A batch may have this many refused rows, or this share of its rows.


def settle(
    refusals: Mapping[int, Refusal], requests: Sequence[Request], attempt: Callable[[Request], Outcome]
) -> dict[int, Reply]:
    """A `refused` reply for each refusal, with the cause as its text. Raises if the server is at fault."""

    def is_refused(request: Request, text: str) -> bool:
        outcome = attempt(replace(request, messages=(Message("user", text),), lead=0))
        if isinstance(outcome, Exception) and not isinstance(outcome, Refusal):
            raise outcome
        return isinstance(outcome, Refusal)

    first, rows = min(refusals), set[str]()
    if is_refused(requests[first], "Hi"):
        raise ServerError(f"{refusals[first]} It does that to any request. Check the server's log.")
    total = len(set(map(_row, requests)))
    for places in by_prefix(requests, sorted(refusals)).values():
        for request in (requests[place] for place in places if _row(requests[place]) not in rows):
            if not is_refused(request, _row(request)):
                break  # The cause is in the prompt that these requests share.
            rows.add(_row(request))
            check_share(len(rows), total, str(refusals[first]))
    return {place: Reply(str(refusal), "refused") for place, refusal in refusals.items()}


def check_share(refused: int, rows: int, cause: str) -> None:
    if refused > (most := max(FEW_ROWS, FEW_SHARE * rows)):
        raise ServerError(
            f"{cause} That happened to over {most:.0f} rows in one batch, which is too many to skip. "
            "Check the server's log and its content filter."
        )


def _row(request: Request) -> str:
    return request.messages[-1].content[request.lead :]
