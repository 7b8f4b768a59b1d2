"""How vLLM is started: its environment, and the arguments of its `LLM` class."""

import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from see_local.core.settings import VLLM_ONLY, ModelSettings
from see_local.models.hardware import Hardware
from see_local.program import InputError, did_you_mean

ENVIRONMENT = {
    # A child process would outlive a kill and keep the GPU.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # No usage reports, no downloads, and no address but loopback.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_USE_MODELSCOPE": "0",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "FLASHINFER_NO_DOWNLOAD": "1",
    "FLASHINFER_CUBINS_REPOSITORY": "none",  # It is no address, so vLLM's test of it sends nothing.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}

# Only whole blocks are cached, so each device gets the smallest that it supports.
# On a CPU, short steps keep the time limit tight, and compiling would cost more than it saves.
DEVICE_OPTIONS: dict[str, dict[str, Any]] = {
    "cuda": {"block_size": 16},
    "cpu": {
        "block_size": 32,
        "enforce_eager": True,
        "max_num_batched_tokens": 512,
        "max_num_seqs": 128,
        "kv_cache_memory_bytes": 4 * 2**30,
    },
}
BLACKWELL = 10  # There vLLM prefers FlashInfer, whose kernels must be downloaded or built with nvcc.
OWN_FLAGS = (*VLLM_ONLY, "model", "dtype", "max_model_len", "trust_remote_code")


def set_environment() -> None:
    """vLLM runs the ninja that was installed with it, which is on PATH only in an activated environment."""
    programs, path = str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath).split(os.pathsep)
    os.environ.update(ENVIRONMENT, PATH=os.pathsep.join(dict.fromkeys([*path, programs])))


def arguments_for(settings: ModelSettings, context: int, hardware: Hardware) -> dict[str, Any]:
    arguments = {
        "dtype": settings.dtype,
        "max_model_len": context,
        "enable_prefix_caching": True,
        "generation_config": "vllm",
        # Left to choose, vLLM reads Mistral's own formats where a folder has them too.
        "tokenizer_mode": "hf",
        "config_format": "hf",
        "load_format": "safetensors",
        "language_model_only": True,  # Or it sets memory aside for a multimodal model's images.
        "trust_remote_code": settings.trust_remote_code,
        "use_tqdm_on_load": False,
        # The embedded engine's library, so that a constraint allows the same tokens on both.
        "structured_outputs_config": {"backend": "guidance"},
        **DEVICE_OPTIONS[hardware.device],
        **settings.model_dump(include=set(VLLM_ONLY), exclude_none=True),
    }
    if hardware.has_gpu:
        backend = {"backend": "TRITON_ATTN"} if hardware.generation == BLACKWELL else {}
        arguments["attention_config"] = {"use_trtllm_attention": False, **backend}
    for key, value in settings.vllm_options.items():
        outer, dot, inner = key.partition(".")
        group = arguments.get(outer)
        arguments[outer] = {**(group if isinstance(group, dict) else {}), inner: value} if dot else value
    return arguments


def check_options(settings: ModelSettings, known: Collection[str]) -> None:
    for key in (key.partition(".")[0] for key in settings.vllm_options):
        if key in OWN_FLAGS:
            raise InputError(f"--vllm-option can't set {key}. Use --{key.replace('_', '-')}.")
        if key not in known:
            hint = did_you_mean(key, known, 0.6)
            raise InputError(f"vLLM has no option {key!r}.{hint} Correct --vllm-option.")


def require_main_guard(settings: ModelSettings) -> None:
    """For each further GPU, vLLM starts a process that runs the user's script again."""
    script = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    is_script = script.suffix == ".py" and script.name != "__main__.py" and script.is_file()
    if settings.tensor_parallel_size > 1 and is_script and b"__main__" not in script.read_bytes():
        remedy = 'Put its call to see-local under `if __name__ == "__main__":`.'
        raise InputError(f"With tensor parallelism, vLLM's workers run {script.name} again. {remedy}")
