"""One run of one peer, from a cold prefix cache. `quality.py` starts this in the peers' own environment."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from peer_arena import Arena, Server
from peer_optimizers import PEERS
from suite import load

from see_local.files import write_whole
from see_local.scoring.grading import Grading

OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "HF_HUB_OFFLINE": "1",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
IMPORTS = {"gepa": "gepa", "mipro": "dspy", "capo": "promptolution.optimizers.capo"}


def main() -> None:
    order = json.loads(sys.argv[1])
    os.environ.update(OFFLINE, DSPY_CACHEDIR=tempfile.mkdtemp())
    __import__(IMPORTS[order["method"]])  # Before the clock starts.
    task, server = load(order["task"], Path(order["tasks"])), Server(order["url"])
    server.post("/reset_prefix_cache")
    began = time.monotonic()
    grading = Grading.model_validate(order["grading"])
    arena = Arena(
        server, task.instruction, task.train, task.dev, grading, order["seed"], began + order["seconds"]
    )
    winner = PEERS[order["method"]](arena)
    seconds = time.monotonic() - began
    record = {
        "test": fmean(map(arena.score, task.test, winner.predict(task.test))),
        "tokens": server.post("/tokenize", messages=winner.messages)["count"],
        "seconds": seconds,
        "machine": order["machine"],
    }
    write_whole(Path(order["record"]), json.dumps(record), private=False)


if __name__ == "__main__":
    main()
