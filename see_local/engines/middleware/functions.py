"""Runs a pipeline's functions as if they were a model, so that their results are batched and journaled."""

from collections.abc import Callable, Sequence

from see_local.core.settings import StepSettings
from see_local.engines.middleware import Middleware, call_on_some
from see_local.engines.protocol import Engine
from see_local.program import Reply, Request
from see_local.program.functions import call_function
from see_local.program.requests import Call, Watch


def without_functions(count: Callable[[Request], int]) -> Callable[[Request], int]:
    """A function reads no tokens."""
    return lambda request: 0 if request.purpose == "function" else count(request)


class WithFunctions(Middleware):
    def __init__(self, engine: Engine, steps: Sequence[StepSettings]) -> None:
        super().__init__(engine)
        self.count = without_functions(engine.count)
        self._functions = {step.name: step.function for step in steps if step.function}

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        replies: dict[int, Reply] = {}
        for place, request in enumerate(requests):
            if request.purpose == "function":
                replies[place] = call_function(request, self._functions)
                watch({place: replies[place]})
        others = [place for place in range(len(requests)) if place not in replies]
        replies |= call_on_some(self._engine, call, requests, others, watch)
        return [replies[place] for place in range(len(requests))]
