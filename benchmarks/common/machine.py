"""What a benchmark ran on."""

import os
import platform
import time


def describe_machine() -> str:
    import torch

    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"{os.cpu_count()} cores of {torch.cpu.get_capabilities().get('cpu_name') or platform.machine()}"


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
