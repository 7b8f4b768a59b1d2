"""Measures a whole process, and keeps a server's running."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO, TypeVar

from see_local.program import ServerError

T = TypeVar("T")

SEE_LOCAL = [sys.executable, "-m", "see_local"]


def run_measured(command: list[str], output: TextIO | int = subprocess.DEVNULL) -> tuple[float, int]:
    """Its wall time in seconds, and its peak resident memory in bytes."""
    began = time.monotonic()
    with subprocess.Popen(command, stdout=output) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    return time.monotonic() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def listening(command: list[str], connect: Callable[[str], T], failure: str, **options: Any) -> Iterator[T]:
    """Starts a server on a free port of loopback, and gives what `connect` makes of its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], **options) as server:
        try:
            client = None
            while not client:
                if server.poll() is not None:
                    sys.exit(failure)
                time.sleep(1)
                with suppress(OSError, ServerError):
                    client = connect(f"http://127.0.0.1:{port}")
            yield client
        finally:
            server.terminate()
