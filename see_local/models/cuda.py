"""What keeps a machine's NVIDIA GPU from being used: its driver, or the tools that Triton compiles with."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

LEAST_DRIVER = {"11": 450, "12": 525, "13": 580}  # For each major version of CUDA.


class Problem(NamedTuple):
    problem: str
    remedy: str


GPU_IN_USE = Problem("Other programs are using the GPU.", "Stop them, or lower --gpu-memory-utilization.")


def nvidia_driver() -> str | None:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return None
    return answer.stdout.partition("\n")[0].strip() or None


def unused_gpu(driver: str) -> Problem:
    """Why torch sees no GPU on a machine that has this driver."""
    import torch

    unused, cuda = f"There is an NVIDIA GPU, but torch {torch.__version__} can't use it", torch.version.cuda
    if not cuda:
        return Problem(f"{unused}: it is a CPU build.", "Install a CUDA build of torch.")
    least, major = LEAST_DRIVER.get(cuda.partition(".")[0], 0), driver.partition(".")[0]
    if major.isdigit() and int(major) < least:
        return Problem(
            f"{unused}: its CUDA {cuda} needs driver {least} or later, and the driver is {driver}.",
            "Update the driver, or install a build of torch for an older CUDA.",
        )
    return Problem(
        f"{unused}.", "Check that CUDA_VISIBLE_DEVICES names a GPU, and that a container is given one."
    )


def missing_build_tool() -> str | None:
    """Triton compiles a small C module for each kernel, once the weights have loaded."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return "a C compiler"
    return None if Path(sysconfig.get_path("include"), "Python.h").exists() else "Python.h"
