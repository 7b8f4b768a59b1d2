"""Sends a program's requests to an auxiliary model."""

from collections.abc import Sequence
from dataclasses import replace

from see_local.engines.middleware import Middleware
from see_local.engines.protocol import Engine
from see_local.program import Reply, Request
from see_local.program.requests import Call, Watch


class Addressed(Middleware):
    """A judge's requests still go to the judge."""

    def __init__(self, engine: Engine, model: str) -> None:
        super().__init__(engine)
        self.count = lambda request: engine.count(self._addressed(request))
        self._engine, self._model = engine, model

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        return list(getattr(self._engine, call)(list(map(self._addressed, requests)), watch))

    def _addressed(self, request: Request) -> Request:
        return request if request.purpose == "judge" else replace(request, model=self._model)
