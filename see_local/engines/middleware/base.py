"""What every wrapper of an engine shares."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from see_local.engines.protocol import Call, Engine, Reply, Request, Watch, unwatched


class Middleware(ABC):
    def __init__(self, engine: Engine) -> None:
        self.context, self.lacks, self.count = engine.context, engine.lacks, engine.count
        self.has_system_turn, self.reply_lead = engine.has_system_turn, engine.reply_lead

    def generate(self, requests: Sequence[Request], watch: Watch = unwatched) -> list[Reply]:
        return self._call("generate", requests, watch)

    def score(self, requests: Sequence[Request], watch: Watch = unwatched) -> list[Reply]:
        return self._call("score", requests, watch)

    @abstractmethod
    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]: ...
