"""Several replicas as one engine. Ray places them, restarts any that dies, and retries its work."""

import os
import secrets
import signal
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any
from unittest import mock

from see_local.core.events import Emit, Note
from see_local.engines.failures import explained_failures
from see_local.engines.protocol import POLL_SECONDS, Engine, SteppedEngine, Steps
from see_local.engines.text.counting import LocalCounter
from see_local.program import EngineError, InputError, Reply, Request
from see_local.program.requests import Call
from see_local.program.server.server import Prefix, by_prefix, own_work, shared_work
from see_local.program.server.tokens import common_length

RESTARTS = 3
REMEMBERED = 32  # Of a replica's latest prefixes.
SMALLEST_CHUNK = 8
LARGEST_CHUNK = {"cpu": 16, "cuda": 512}
LAG, LEAST_LAG_SECONDS = 3, 5  # A chunk is late after this many times the slowest recent chunk's time.

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this is what keeps Ray to loopback.
    "RAY_AUTH_MODE": "token",  # Otherwise any user of this machine could run code through it.
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray reads it once, so a process's clusters share it.
}


class Scheduler:
    """Chooses the requests that a free replica takes next, so that a prefix stays where it is cached."""

    def __init__(self, largest_chunk: int) -> None:
        self._largest_chunk = largest_chunk
        self._cached: dict[int, deque[Prefix]] = defaultdict(lambda: deque(maxlen=REMEMBERED))
        self._requests: Sequence[Request] = ()
        self._waiting: dict[Prefix, list[int]] = {}

    def begin(self, requests: Sequence[Request]) -> None:
        self._requests = requests
        self._waiting = by_prefix(requests, range(len(requests)))

    def take_back(self, places: Iterable[int]) -> None:
        waiting = {place for group in self._waiting.values() for place in group}
        self._waiting = by_prefix(self._requests, sorted(waiting.union(places)))

    def assign(self, replica: int, others: Collection[int]) -> list[int]:
        """Chunks shrink as the batch does, so that replicas finish together. `others` are not late.

        A replica takes a prefix that another has cached only if reading it is less work than the backlog.
        """

        def extra_work(prefix: Prefix) -> int:
            own = self._unread(replica, prefix)
            return own - min((self._unread(other, prefix) for other in others), default=own)

        left = sum(map(len, self._waiting.values()))
        size = min(self._largest_chunk, max(SMALLEST_CHUNK, left // (2 * (len(others) + 1))))
        chunk: list[int] = []
        for lost, prefix in sorted((extra_work(prefix), prefix) for prefix in self._waiting):
            backlog = (self._requests[place] for group in self._waiting.values() for place in group)
            if len(chunk) == size or (lost > 0 and lost > sum(map(own_work, backlog))):
                break
            group, room = self._waiting.pop(prefix), size - len(chunk)
            chunk += group[:room]
            if group[room:]:
                self._waiting[prefix] = group[room:]
            if prefix in self._cached[replica]:
                self._cached[replica].remove(prefix)
            self._cached[replica].append(prefix)
        return chunk

    def _unread(self, replica: int, prefix: Prefix) -> int:
        return min((_beyond(held, prefix) for held in self._cached[replica]), default=shared_work(prefix))


@lru_cache(maxsize=2**14)
def _beyond(held: Prefix, prefix: Prefix) -> int:
    return shared_work(prefix[common_length(held, prefix) :])


class Replica:
    """Loads on first use, so that a failure to load is raised as its own error."""

    def __init__(self, load: Callable[[], Engine]) -> None:
        self._load = cache(load)

    def run(self, call: Call, requests: Sequence[Request]) -> list[Reply]:
        return list(getattr(self._load(), call)(requests))


@dataclass
class Chunk:
    """The requests that a replica is working on. It has no `places` once their batch is over."""

    replica: int
    places: list[int]
    assigned: float
    is_late: bool = False


class ReplicatedEngine(LocalCounter, SteppedEngine):
    def __init__(
        self, counter: LocalCounter, load: Callable[[], Engine], replicas: int, gpus: int, emit: Emit
    ) -> None:
        super().__init__(counter.chat, counter.context)
        self._emit = emit
        self._scheduler = Scheduler(LARGEST_CHUNK["cuda" if gpus else "cpu"])
        self._chunks: dict[Any, Chunk] = {}  # By Ray's reference to their replies.
        self._durations: deque[float] = deque(maxlen=4 * replicas)
        with ExitStack() as stack:
            stack.enter_context(joined())
            import ray

            resources = resources_for(replicas, gpus)
            kind: Any = ray.remote(max_restarts=RESTARTS, max_task_retries=RESTARTS, **resources)(Replica)
            self._actors = {number: kind.remote(load) for number in range(replicas)}
            for actor in self._actors.values():
                stack.callback(ray.kill, actor)
            for loading in [actor.run.remote("generate", []) for actor in self._actors.values()]:
                _fetched(loading)
            self.close = stack.pop_all().close

    def _batch(self, call: Call, requests: Sequence[Request]) -> Steps:
        """A request may be assigned twice. Only its first reply counts."""
        self._scheduler.begin(requests)
        unanswered = set(range(len(requests)))
        try:
            self._assign(call, requests, unanswered)
            while unanswered:
                finished = {place: reply for place, reply in self._replies().items() if place in unanswered}
                unanswered -= finished.keys()
                self._assign(call, requests, unanswered)
                yield finished
        finally:
            for chunk in self._chunks.values():
                chunk.places = []

    def _assign(self, call: Call, requests: Sequence[Request], unanswered: set[int]) -> None:
        now, patience = time.monotonic(), max(LEAST_LAG_SECONDS, LAG * max(self._durations, default=60))
        for chunk in self._chunks.values():
            if not chunk.is_late and now - chunk.assigned > patience:
                chunk.is_late = True
                self._scheduler.take_back(chunk.places)
        keeping_up = self._actors.keys() - {chunk.replica for chunk in self._chunks.values() if chunk.is_late}
        for replica in sorted(self._actors.keys() - {chunk.replica for chunk in self._chunks.values()}):
            assigned = self._scheduler.assign(replica, keeping_up - {replica})
            if places := [place for place in assigned if place in unanswered]:
                replies = self._actors[replica].run.remote(call, [requests[place] for place in places])
                self._chunks[replies] = Chunk(replica, places, now)

    def _replies(self) -> dict[int, Reply]:
        import ray

        replies: dict[int, Reply] = {}
        for reference in ray.wait(list(self._chunks), timeout=POLL_SECONDS)[0]:
            chunk = self._chunks.pop(reference)
            try:
                replies.update(zip(chunk.places, _fetched(reference), strict=False))
            except _Lost:
                del self._actors[chunk.replica]
                if not self._actors:
                    raise
                self._emit(Note(f"A replica keeps dying. Going on with {len(self._actors)}.", warning=True))
                self._scheduler.take_back(chunk.places)
            if not chunk.is_late:
                self._durations.append(time.monotonic() - chunk.assigned)
        return replies


class _Lost(EngineError):
    """A replica that Ray has given up on."""


@explained_failures()
def _fetched(reference: Any) -> list[Reply]:
    import ray

    try:
        return list(ray.get(reference))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayActorError as error:
        raise _Lost("The replicas keep dying, perhaps for lack of memory. Try fewer --replicas.") from error


@contextmanager
def joined() -> Iterator[None]:
    """The cluster that this program is in, or else the one at RAY_ADDRESS, or else a private one."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    address = os.environ.get("RAY_ADDRESS") or "local"
    with mock.patch.dict(os.environ, private := PRIVATE if address == "local" else {}), ExitStack() as stack:
        import ray

        stack.callback(ray.shutdown)
        handler = signal.getsignal(signal.SIGTERM)
        try:
            _start_private() if private else ray.init(address)
        except (ConnectionError, ValueError) as error:
            if private:
                raise
            remedy = "Check RAY_ADDRESS, or unset it."
            raise EngineError(f"Can't join Ray at {address} ({error}). {remedy}") from error
        finally:  # Ray takes SIGTERM for itself, but a run needs it to say how to resume.
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, handler)
        yield


def resources_for(replicas: int, gpus: int) -> dict[str, Any]:
    """What each replica asks Ray for. On CPUs, they divide the cores among them."""
    import ray

    if replicas * gpus > (offered := ray.cluster_resources().get("GPU", 0)):
        cause = f"{replicas} replicas need {replicas * gpus} GPUs, and Ray has {offered:g}."
        raise InputError(f"{cause} Lower --replicas, or set RAY_ADDRESS to a larger cluster.")
    if gpus:
        return {"num_gpus": gpus, "num_cpus": 0}
    cores = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    fitting = (each for each in range(int(max(cores)), 0, -1) if sum(n // each for n in cores) >= replicas)
    return {"num_cpus": next(fitting, 0)}


def _start_private() -> None:
    import ray
    from ray._private import node, ray_constants

    # Even with its dashboard and usage reports off, Ray's API server asks the cloud providers' metadata
    # addresses where it is running. There is no switch for that, and replicas need nothing from it.
    with (
        mock.patch.object(node.Node, "start_api_server"),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # Ray may have been imported already.
    ):
        ray.init("local", include_dashboard=False, object_store_memory=2**28)
