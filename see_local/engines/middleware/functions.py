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
        self._engine = engine
        self._functions = {step.name: step.function for step in steps if step.function}

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        replies, places = dict[int, Reply](), list[int]()
        for place, request in enumerate(requests):
            if request.purpose == "function":
                replies[place] = call_function(request, self._functions)
                watch({place: replies[place]})
            else:
                places.append(place)
        replies |= call_on_some(self._engine, call, requests, places, watch)
        return [replies[place] for place in range(len(requests))]
