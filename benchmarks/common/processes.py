"""Measures a whole process."""

import os
import subprocess
import sys
import time
from typing import TextIO


def run_measured(command: list[str], output: TextIO | int) -> tuple[float, int]:
    """Its wall time in seconds, and its peak resident memory in bytes."""
    began = time.monotonic()
    with subprocess.Popen(command, stdout=output) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    return time.monotonic() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
