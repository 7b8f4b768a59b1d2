"""What a benchmark ran on."""

import os
import platform
import subprocess
import sys
import timeit
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from see_local.models.hardware import detect_hardware

if TYPE_CHECKING:
    from torch import Tensor


def describe_machine(int8: bool) -> str:
    """CPUs of one name differ in speed by half or more, depending on whether they have bfloat16.

    Another process finds this out, because torch in this one would count in its children's peak memory.
    """
    hardware, _, dtype = subprocess.check_output([sys.executable, "-m", __name__], text=True).rpartition(
        " in "
    )
    return f"{hardware} in {'int8' if int8 else dtype.strip()}"


def multiply_rate(device: str, dtype: str) -> float:
    """The best FLOP/s of some large matrix multiplications, by torch's plain operator or by our layers'."""
    import torch

    from see_local.engines.torch.linear import fastest_linear

    size = 8192 if device == "cuda" else 2048
    matrix = torch.randn(size, size, device=device, dtype=getattr(torch, dtype))
    ours = fastest_linear(matrix, None, matrix.dtype, int8=False)
    return 2 * size**3 / min(_least_seconds(lambda: matrix @ matrix), _least_seconds(lambda: ours(matrix)))


def reading_rate(device: str) -> float:
    """The best bytes a second at which the device reads its memory."""
    import torch

    values = torch.rand(2**30 if device == "cuda" else 2**27, device=device)
    return values.nbytes / _least_seconds(values.sum)


def _least_seconds(compute: Callable[[], "Tensor"]) -> float:
    """Reading a value waits for a GPU."""
    return min(timeit.repeat(lambda: float(compute().flatten()[0]), number=1, repeat=5))


def main() -> None:
    import torch

    if (found := detect_hardware()).has_gpu:
        print(found.name, "in", found.dtype)
    else:
        cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        if limit := os.environ.get("ONEDNN_MAX_CPU_ISA"):
            cpu, found = f"{cpu} limited to {limit}", replace(found, dtype="float32")
        print(f"{os.cpu_count()} cores of {cpu} in {found.dtype}")


if __name__ == "__main__":
    main()
