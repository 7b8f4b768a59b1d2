"""Serves a loaded engine on loopback, with the part of vLLM's API that the peers use."""

import itertools
import json
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import astuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.quality.peers.setup import COUNTERS, MODEL, THREADS
from see_local.engines.protocol import Engine
from see_local.program import Constraint, Message, Reply, Request, Usage

GATHERING_SECONDS = 0.2  # Requests that come this close together share a batch.
SEEDS = itertools.count()  # So that a request that is sampled again gets another reply.


class EngineServer(ThreadingHTTPServer):
    request_queue_size = 2 * THREADS

    def __init__(self, engine: Engine) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.engine, self.usage = engine, Usage()
        self.waiting: queue.SimpleQueue[tuple[Request, Future[Reply]]] = queue.SimpleQueue()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer_while(self, is_wanted: Callable[[], bool]) -> None:
        """Runs the engine on the caller's thread."""
        while is_wanted():
            batch = []
            with suppress(queue.Empty):
                while True:
                    batch.append(self.waiting.get(timeout=GATHERING_SECONDS))
            replies = self.engine.generate([request for request, _ in batch]) if batch else []
            for (_, future), reply in zip(batch, replies, strict=True):
                self.usage += reply.usage
                future.set_result(reply)

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: EngineServer

    def do_GET(self) -> None:
        counts = zip(COUNTERS, astuple(self.server.usage), strict=True)
        self._send("\n".join(f"{name} {count}" for name, count in counts))

    def do_POST(self) -> None:
        body, answer = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), {}
        if self.path == "/tokenize":
            answer = {"count": self.server.engine.count(_request(body))}
        elif self.path == "/v1/chat/completions":
            self.server.waiting.put((_request(body), reply := Future[Reply]()))
            answer = _completion(reply.result())
        self._send(json.dumps(answer))

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def _send(self, text: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(text.encode())


def _request(body: dict[str, Any]) -> Request:
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    forms = body.get("structured_outputs") or ({"json": schema} if schema else {})
    temperature = float(body.get("temperature", 1))
    return Request(
        tuple(Message(turn["role"], turn["content"]) for turn in body["messages"]),
        max_tokens=body.get("max_tokens", 16),
        temperature=temperature,
        seed=next(SEEDS) if temperature else 0,
        constraint=next((Constraint(kind, json.dumps(form)) for kind, form in forms.items()), None),
    )


def _completion(reply: Reply) -> dict[str, Any]:
    message, usage = {"role": "assistant", "content": reply.text}, reply.usage
    counts = {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.output_tokens}
    return {
        **{"id": "reply", "object": "chat.completion", "created": 0, "model": MODEL},
        "choices": [
            {"index": 0, "message": message, "finish_reason": "stop" if reply.finish == "stop" else "length"}
        ],
        "usage": counts | {"total_tokens": usage.total},
    }
