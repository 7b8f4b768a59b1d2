"""A stand-in for a model server, on loopback. It takes 30 ms for any request, and counts words as tokens.

It gives a row's right label more often when the prompt has more examples.
"""

import json
import multiprocessing
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

LATENCY = 0.03


class Stub(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls: Counter[str] = Counter()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A search that is out of time closes its connections."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Stub

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.calls[self.path] += 1
        time.sleep(LATENCY)
        content = json.dumps(
            self.server.calls if self.path == "/calls" else _answer(self.path, body)
        ).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_: Any) -> None:
        """It keeps no log."""


def _answer(route: str, body: dict[str, Any]) -> dict[str, Any]:
    if route == "/v1/models":
        return {"data": [{"id": "stub", "max_model_len": 8192}]}
    if route != "/v1/chat/completions":
        return {"tokens": [0] * len(str(body.get("prompt", "")).split())}
    text = " ".join(message["content"] for message in body["messages"])
    rng, topics = random.Random(text), re.findall(r"topic(\d+)", text)
    reply = f"Name the queue for the ticket, in way {rng.random()}."
    if choices := body.get("structured_outputs", {}).get("choice"):
        right = [each for each in choices if topics and each.strip() == f"queue{topics[-1]}"]
        reply = rng.choice(right if right and rng.random() < 0.3 + 0.02 * min(len(topics), 25) else choices)
    usage = {
        "prompt_tokens": len(text.split()) + 2 * len(body["messages"]),
        "completion_tokens": len(reply.split()),
    }
    return {"choices": [{"message": {"content": reply}, "finish_reason": "stop"}], "usage": usage}


@contextmanager
def stub_server() -> Iterator[str]:
    """Its address. It has its own process, so that it doesn't slow the client's threads."""
    with Stub() as stub:
        server = multiprocessing.get_context("fork").Process(target=stub.serve_forever, daemon=True)
        server.start()
        yield f"http://127.0.0.1:{stub.server_port}"
        server.kill()
