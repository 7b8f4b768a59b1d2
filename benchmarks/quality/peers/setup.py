"""What every peer optimizer is given: a local server, a task's rows, its metric and a limit."""

import json
import re
import urllib.request
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from see_local.program import Reply, Row
from see_local.scoring.grading import Grading
from see_local.scoring.metrics.base import RowMetric

MODEL, THREADS = "m", 64
PROPOSAL_TEMPERATURE = 0.7
WRAPPING_TOKENS = 20  # For a peer's tags or JSON around an answer.
COUNTERS = ("vllm:prompt_tokens_total", "vllm:prefix_cache_hits_total", "vllm:generation_tokens_total")

Messages = list[dict[str, str]]


class Winner(NamedTuple):
    predict: Callable[[Sequence[Row]], list[str]]  # In the peer's own rendering, through its own parser.
    messages: Messages  # That rendering with no row.


def _read(request: urllib.request.Request | str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=3600) as reply:
        return str(reply.read().decode())


@dataclass(frozen=True)
class Server:
    url: str

    def post(self, route: str, **body: Any) -> Any:
        request = urllib.request.Request(
            self.url + route,
            json.dumps({"model": MODEL, **body}).encode(),
            {"Content-Type": "application/json"},
        )
        return json.loads(_read(request) or "{}")

    def tokens(self) -> float:
        """Those that it has computed."""
        metrics = _read(f"{self.url}/metrics")
        found = (re.findall(rf"(?m)^{name}\S* (\S+)", metrics) for name in COUNTERS)
        read, cached, written = (sum(map(float, counts)) for counts in found)
        return read - cached + written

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
    last_token: float  # By the server's count.
    most_examples: int
    is_small: bool  # Whether the model is too small for a peer's own meta-prompts.

    @property
    def is_spent(self) -> bool:
        return self.server.tokens() >= self.last_token

    @property
    def proposal_tokens(self) -> int:
        return 200 if self.is_small else 512

    def score(self, row: Row, reply: object) -> float:
        """By the metric that see-local's own prompts get."""
        metric, answer = self.grading.metric, self.grading.decoding.read(Reply(str(reply or ""))).answer
        assert isinstance(metric, RowMetric)
        return metric.grade_row(row, answer).score if answer else 0.0
