"""Whether a search keeps to its time limit and spends it on the model, with large tasks and a slow server.

    python -m benchmarks.speed.budget

This is a simulation. The server is a stub on loopback, which takes 30 ms for any request and counts words as
tokens. It gives a row's right label more often when the prompt has more examples.
"""

import json
import multiprocessing
import random
import re
import tempfile
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx2

import see_local
from benchmarks.common.tables import print_header, print_row

LATENCY = 0.03
CASES = [(1000, 8, 10), (100_000, 8, 30), (5000, 1000, 25)]  # Rows, labels and seconds.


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


def main() -> None:
    print_header(
        "Rows", "Labels", "Limit, s", "Search, s", "Rounds", "Candidates", "Chat calls", "Tokenize calls"
    )
    for size, labels, seconds in CASES:
        rows = [
            {"text": f"Ticket {n} is about topic{n % labels} again.", "label": f"queue{n % labels}"}
            for n in range(size)
        ]
        with Stub() as stub, tempfile.TemporaryDirectory() as folder:
            server = multiprocessing.get_context("fork").Process(target=stub.serve_forever, daemon=True)
            server.start()
            url = f"http://127.0.0.1:{stub.server_port}"
            result = see_local.optimize(
                rows,
                instruction=f"Send the ticket to one of {', '.join(f'queue{n}' for n in range(labels))}.",
                base_url=url,
                max_time=seconds,
                run_dir=Path(folder, "run"),
            )
            counts = httpx2.get(f"{url}/calls", trust_env=False).json()
            server.kill()
        usage, calls = result["usage"], (counts[route] for route in ("/v1/chat/completions", "/tokenize"))
        figures = f"{usage['search_seconds']:.1f}", sum(result["rounds"]), usage["candidates"], *calls
        print_row(f"{size:,}", f"{labels:,}", seconds, *figures)


if __name__ == "__main__":
    main()
