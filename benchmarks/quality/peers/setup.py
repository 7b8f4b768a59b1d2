"""What every peer optimizer is given: a local vLLM server, a task's rows, its metric and a deadline."""

import json
import time
import urllib.request
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from see_local.core.task import Row
from see_local.engines.protocol import Reply
from see_local.scoring.grading import Grading
from see_local.scoring.metrics.base import RowMetric

MODEL, THREADS = "m", 64
PROPOSAL_TOKENS, PROPOSAL_TEMPERATURE = 200, 0.7
WRAPPING_TOKENS = 20  # For a peer's tags or JSON around an answer.
MOST_EXAMPLES = 24

Messages = list[dict[str, str]]


class Winner(NamedTuple):
    predict: Callable[[Sequence[Row]], list[str]]  # In the peer's own rendering, through its own parser.
    messages: Messages  # That rendering with no row.


@dataclass(frozen=True)
class Server:
    url: str

    def post(self, route: str, **body: Any) -> Any:
        request = urllib.request.Request(
            self.url + route,
            json.dumps({"model": MODEL, **body}).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=1800
        ) as reply:
            return json.loads(reply.read() or "{}")

    def chat(self, conversations: Sequence[Messages], **options: Any) -> list[str]:
        def one(messages: Messages) -> str:
            return (
                self.post("/v1/chat/completions", messages=messages, **options)["choices"][0]["message"][
                    "content"
                ]
                or ""
            )

        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(one, conversations))


@dataclass(frozen=True)
class Setup:
    server: Server
    instruction: str
    train: Sequence[Row]
    dev: Sequence[Row]
    grading: Grading
    seed: int
    deadline: float

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def score(self, row: Row, reply: object) -> float:
        """By the metric that see-local's own prompts get."""
        metric, answer = self.grading.metric, self.grading.decoding.read(Reply(str(reply or ""))).answer
        assert isinstance(metric, RowMetric)
        return metric.grade_row(row, answer).score if answer else 0.0
