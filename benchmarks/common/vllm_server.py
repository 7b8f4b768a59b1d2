"""vLLM's server, on loopback, for as long as a benchmark needs it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common.processes import listening
from benchmarks.quality.peers.setup import MODEL, Server
from see_local.engines.launch.prepare import LocalLaunch
from see_local.engines.vllm import ENVIRONMENT


@contextmanager
def serving(launch: LocalLaunch, python: str, log: Path) -> Iterator[Server]:
    flags = [
        *(f"--model={launch.folder}", f"--served-model-name={MODEL}"),
        *(f"--dtype={launch.settings.dtype}", "--max-model-len=8192", "--generation-config=vllm"),
        *(
            "--enable-prompt-tokens-details",
            f"--structured-outputs-config={json.dumps({'backend': 'guidance'})}",
        ),
        *(
            ("--enforce-eager", "--block-size=32", f"--kv-cache-memory-bytes={4 * 2**30}")
            if launch.device == "cpu"
            else (f"--gpu-memory-utilization={launch.settings.gpu_memory_utilization or 0.9}",)
        ),
    ]
    environment = {
        **os.environ,
        **ENVIRONMENT,
        "HF_HUB_OFFLINE": "1",
        "VLLM_ENABLE_V1_MULTIPROCESSING": "1",
        "VLLM_SERVER_DEV_MODE": "1",  # It has the route that empties the prefix cache.
        "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",  # Or the model gets one core fewer than it does in process.
    }
    command = [python, "-m", "vllm.entrypoints.openai.api_server", *flags]
    failure = f"vLLM's server did not start. Its log is {log}."
    with (
        log.open("ab") as file,
        listening(command, _connect, failure, env=environment, stdout=file, stderr=file) as server,
    ):
        yield server


def _connect(url: str) -> Server:
    Server(url).post("/tokenize", prompt="?")
    return Server(url)
