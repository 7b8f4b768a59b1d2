"""Asks for the log-probability of every generated reply, which confidence is worked out from."""

from collections.abc import Sequence
from dataclasses import replace

from see_local.engines.middleware import Middleware
from see_local.engines.protocol import Engine
from see_local.program import Reply, Request
from see_local.program.requests import Call, Watch


class WithLogprobs(Middleware):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._engine = engine

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        return list(getattr(self._engine, call)([replace(r, wants_logprob=True) for r in requests], watch))
