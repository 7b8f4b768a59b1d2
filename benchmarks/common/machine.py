"""What a benchmark ran on."""

import os
import platform
import subprocess
import sys
import time

from see_local.models.hardware import detect_hardware


def describe_machine(int8: bool) -> str:
    """CPUs of one name differ in speed by half or more, depending on whether they have bfloat16.

    Another process finds this out, because torch in this one would count in its children's peak memory.
    """
    hardware, _, dtype = subprocess.check_output([sys.executable, "-m", __name__], text=True).rpartition(
        " in "
    )
    return f"{hardware} in {'int8' if int8 else dtype.strip()}"


def multiply_rate(device: str, dtype: str) -> float:
    """The best FLOP/s of some large matrix multiplications."""
    import torch

    size = 8192 if device == "cuda" else 2048
    matrix = torch.randn(size, size, device=device, dtype=getattr(torch, dtype))

    def seconds() -> float:
        began = time.perf_counter()
        float((matrix @ matrix)[0, 0])  # Reading it waits for a GPU.
        return time.perf_counter() - began

    return 2 * size**3 / min(seconds() for _ in range(5))


def main() -> None:
    import torch

    found, cpu = detect_hardware(), torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    print(found.name if found.device == "cuda" else f"{os.cpu_count()} cores of {cpu}", "in", found.dtype)


if __name__ == "__main__":
    main()
