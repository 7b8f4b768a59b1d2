"""What this machine can run."""

import os
from dataclasses import dataclass

import psutil

BFLOAT16_FEATURES = ("avx512_bf16", "amx_bf16")


@dataclass(frozen=True)
class Hardware:
    device: str
    name: str
    memory_gb: float
    dtype: str  # The data type that runs fastest here.
    generation: int = 0  # A GPU's major compute capability.

    @property
    def has_gpu(self) -> bool:
        return self.device == "cuda"

    def holds(self, half_precision_gb: float) -> bool:
        return size_in(self.dtype, half_precision_gb) <= self.memory_gb


def size_in(dtype: str, half_precision_size: float) -> float:
    return half_precision_size * (2 if dtype == "float32" else 1)


def fit_threads_to_quota() -> None:
    """torch starts a thread for each core that it sees, even in a container that may use only a few."""
    import joblib
    import torch

    torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))


def free_bytes(device: str) -> int:
    import torch

    return int(torch.cuda.mem_get_info()[0] if device == "cuda" else psutil.virtual_memory().available)


def detect_hardware() -> Hardware:
    # Huge pages shorten loading, and every step that mostly reads weights. torch looks at this once.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    import torch

    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        dtype = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
        return Hardware("cuda", gpu.name, gpu.total_memory / 1e9, dtype, gpu.major)
    # Without these instructions bfloat16 is emulated, at a quarter of float32's speed.
    features = torch.cpu.get_capabilities()
    dtype = "bfloat16" if any(map(features.get, BFLOAT16_FEATURES)) else "float32"
    return Hardware("cpu", "CPU", psutil.virtual_memory().total / 1e9, dtype)
