"""Asks for the log-probability of every generated reply, which confidence is worked out from."""

from collections.abc import Sequence
from dataclasses import replace

from see_local.engines.middleware import Middleware
from see_local.program import Reply, Request
from see_local.program.requests import Call, Watch


class WithLogprobs(Middleware):
    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        return super()._call(call, [replace(request, wants_logprob=True) for request in requests], watch)
