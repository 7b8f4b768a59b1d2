"""The server engine: a batch goes out as concurrent requests, in an order that suits the server's cache."""

import queue
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from see_local.core.errors import InputError
from see_local.core.events import Emit, Note
from see_local.core.messages import Message, ToolSupport, uses_tools
from see_local.engines.prefixes import by_prefix, own_work, shared_work
from see_local.engines.protocol import (
    ABILITIES,
    TOO_LONG,
    Ability,
    BatchCalls,
    Call,
    Reply,
    Request,
    Steps,
    Watch,
    gather,
)
from see_local.engines.server.connection import Connection, Refusal
from see_local.engines.server.logprobs import Logprobs
from see_local.engines.server.probing import Capabilities, with_tool_support
from see_local.engines.server.refusals import Outcome, settle
from see_local.engines.server.tokens import Ask, Tokenizer

CONCURRENCY = 64
TICK = 0.2  # Seconds between checks of the time limit.
WORTH_A_SLOT = 4  # Each slot must read the prefix, so one is only added for this many times as much work.
OVER_LONG = re.compile(r"(?i)maximum model length|context.(length|size|window)|`max_new_tokens` must be <=")

Serve = Callable[[Ask, Request], Reply]


class ServerEngine(BatchCalls):
    def __init__(
        self,
        connection: Connection,
        capabilities: Capabilities,
        tokenizer: Tokenizer,
        context: int,
        concurrency: int | None,
        emit: Emit,
    ) -> None:
        self.capabilities = capabilities
        self.context = context
        self.reply_lead = capabilities.reply_lead
        self.has_system_turn = capabilities.dialect.has_system_turn
        self.lacks = capabilities.lacks
        self.can_think, self.always_thinks = capabilities.can_think, capabilities.always_thinks
        self.idle_seconds = 0.0
        self._connection, self._tokenizer, self._dialect = connection, tokenizer, capabilities.dialect
        self._concurrency = concurrency or capabilities.slots or CONCURRENCY
        self._logprobs = Logprobs(self._dialect)
        self._emit = emit
        self._knows_tools = False

    def tool_support(self) -> ToolSupport:
        """It is probed only for a task that needs it."""
        if not self._knows_tools:
            self._dialect, self._knows_tools = with_tool_support(self._connection, self._dialect), True
            self._logprobs = Logprobs(self._dialect)
        return self._dialect.tool_support

    def count(self, request: Request) -> int:
        """Texts are measured separately, so each is sent once. The sum may be off by a token for each."""
        texts = [*_shared_texts(request), request.messages[-1].content[request.lead :], request.continuation]
        return self.capabilities.markers.around(request) + self._tokenizer.total(texts, self._concurrency)

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        needs = dict.fromkeys(ability for request in requests for ability in request.needs)
        for ability in needs if call == "generate" else [call]:
            self._require(ability)
        if any(uses_tools(request.messages, request.tools) for request in requests):
            self.tool_support()
        serve = self._generate if call == "generate" else self._logprobs.of_continuation
        return gather(self._steps(serve, requests), watch)

    def close(self) -> None:
        self._connection.close()

    def _require(self, ability: Ability) -> None:
        if ability in self.lacks:
            raise InputError(
                f"The server at {self._connection.root} can't {ABILITIES[ability]}, which this needs. "
                "Use another server or engine."
                + ("" if ability in {"prefill", "score"} else " Or pass --constraint none.")
            )

    def _generate(self, ask: Ask, request: Request) -> Reply:
        if request.labels:
            return self._logprobs.of_labels(ask, request)
        reply = self._dialect.generate(ask, request)
        if not reply.usage.total:  # A limit on tokens must hold on a server that reports none.
            usage = replace(reply.usage, prompt_tokens=self.count(request))
            return replace(reply, usage=replace(usage, output_tokens=self._tokenizer.length(reply.text)))
        return reply

    def _steps(self, serve: Serve, requests: Sequence[Request]) -> Steps:
        too_long = {place: TOO_LONG for place, request in enumerate(requests) if self._overflows(request)}
        yield too_long
        lanes = self._lanes(requests, [place for place in range(len(requests)) if place not in too_long])
        outcomes: queue.SimpleQueue[tuple[int, Outcome]] = queue.SimpleQueue()
        cancelled = threading.Event()
        ask = partial(self._connection.ask, cancelled=cancelled)

        def work() -> None:
            with suppress(IndexError):
                while not cancelled.is_set():
                    for place in lanes.popleft():
                        outcomes.put((place, self._outcome(serve, ask, requests[place])))
                        if cancelled.is_set():
                            return

        def start_workers() -> None:
            for _ in range(min(self._concurrency, len(lanes))):
                threading.Thread(target=work, daemon=True).start()  # So that Ctrl-C waits for no reply.

        try:
            threading.Thread(target=start_workers, daemon=True).start()  # That is slow on a busy machine.
            refusals: dict[int, Refusal] = {}  # Held back, so that none is stored if the server is at fault.
            yield from self._collected(outcomes, len(requests) - len(too_long), refusals)
            if refusals:
                yield settle(refusals, requests, partial(self._outcome, serve, ask))
        finally:
            cancelled.set()

    def _collected(
        self, outcomes: queue.SimpleQueue[tuple[int, Outcome]], left: int, refusals: dict[int, Refusal]
    ) -> Steps:
        """While the server only fails, the time is idle and doesn't count against the search's limit."""
        is_down = False
        while left:
            began = time.monotonic()
            came: dict[int, Outcome] = {}
            with suppress(queue.Empty):
                while len(came) < left and (wait := began + TICK - time.monotonic()) > 0:
                    came.update([outcomes.get(timeout=wait)])
            faults = [] if came else list(self._connection.faults.values())
            if faults:
                self.idle_seconds += time.monotonic() - began
                if not is_down:
                    self._emit(Note(f"Waiting for {self._connection.root} ({faults[0]}).", warning=True))
                is_down = True
            left -= len(came)
            yield {place: reply for place, reply in came.items() if isinstance(reply, Reply)}
            for place, failure in came.items():
                if isinstance(failure, Refusal):
                    refusals[place] = failure
                elif isinstance(failure, Exception):
                    raise failure

    def _outcome(self, serve: Serve, ask: Ask, request: Request) -> Outcome:
        try:
            defused = tuple(Message(role, self._tokenizer.defused(text)) for role, text in request.messages)
            return serve(
                ask, replace(request, messages=defused, tools=self._tokenizer.defused(request.tools))
            )
        except Exception as error:
            return TOO_LONG if isinstance(error, Refusal) and OVER_LONG.search(str(error)) else error

    def _lanes(self, requests: Sequence[Request], places: list[int]) -> deque[list[int]]:
        """Requests in a lane go one after another. That keeps them to the slot that has their prefix."""
        lanes: deque[list[int]] = deque()
        for prefix, group in by_prefix(requests, places).items():
            width = len(group)
            if self.capabilities.slots:
                work = sum(own_work(requests[place]) for place in group)
                width = max(1, min(width, self._concurrency, work // (WORTH_A_SLOT * shared_work(prefix))))
            lanes.extend(group[start::width] for start in range(width))
        return lanes

    def _overflows(self, request: Request) -> bool:
        """No text has more tokens than bytes, so most prompts and nearly all rows need not be tokenized."""
        room = self.context - (0 if request.continuation else request.max_tokens)
        row = request.messages[-1].content[request.lead :] + request.continuation
        spare = room - self.capabilities.markers.around(request) - len(row.encode())
        shared = _shared_texts(request)
        if (
            len("".join(shared).encode()) <= spare
            or self._tokenizer.total(shared, self._concurrency) <= spare
        ):
            return False
        return self.count(request) > room


def _shared_texts(request: Request) -> list[str]:
    *earlier, last = (message.content for message in request.messages)
    return [*earlier, last[: request.lead], request.prefill, request.tools]
