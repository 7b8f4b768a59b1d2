"""Runs a pipeline's functions as if they were a model, so that their results are batched and journaled."""

import json
from collections.abc import Callable, Mapping, Sequence

from see_local.core.errors import StepError
from see_local.core.messages import Message
from see_local.core.settings import StepSettings
from see_local.core.user_code import cause_of
from see_local.engines.middleware import Middleware, call_on_some
from see_local.engines.protocol import Call, Engine, Reply, Request, Watch


def function_request(step: str, fields: Mapping[str, str], source: str) -> Request:
    return Request((Message(step, json.dumps(fields)),), max_tokens=0, source=source, purpose="function")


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
                replies[place] = Reply(self._result(request))
                watch({place: replies[place]})
            else:
                places.append(place)
        replies |= call_on_some(self._engine, call, requests, places, watch)
        return [replies[place] for place in range(len(requests))]

    def _result(self, request: Request) -> str:
        [(step, fields)] = request.messages
        try:
            result = self._functions[step](json.loads(fields))
        except (Exception, SystemExit) as error:
            raise StepError(
                f"The step {step} failed on {request.source}: {cause_of(error)}. "
                f"It was given {_shortened(fields)}. Correct the function."
            ) from error
        if not isinstance(result, str):
            raise StepError(
                f"The step {step} returned {repr(result)[:80]} for {request.source}. Have it return text."
            )
        return result


def _shortened(fields: str) -> str:
    return ", ".join(f"{name}={value[:80]!r}" for name, value in json.loads(fields).items())
