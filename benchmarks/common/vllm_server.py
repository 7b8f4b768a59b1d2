"""vLLM's server, on loopback, for as long as a benchmark needs it."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.quality.peers.setup import MODEL, Server
from see_local.engines.launch.prepare import LocalLaunch
from see_local.engines.vllm.options import ENVIRONMENT


@contextmanager
def serving(launch: LocalLaunch, python: str, log: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = [
        *(f"--model={launch.folder}", f"--served-model-name={MODEL}", "--host=127.0.0.1", f"--port={port}"),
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
    command, server = (
        [python, "-m", "vllm.entrypoints.openai.api_server", *flags],
        Server(f"http://127.0.0.1:{port}"),
    )
    with (
        log.open("ab") as file,
        subprocess.Popen(command, env=environment, stdout=file, stderr=file) as process,
    ):
        try:
            while not _answers(server):
                if process.poll() is not None:
                    sys.exit(f"vLLM's server did not start. Its log is {log}.")
                time.sleep(1)
            yield server
        finally:
            process.terminate()


def _answers(server: Server) -> bool:
    with suppress(OSError):
        return bool(server.post("/tokenize", prompt="?"))
    return False
