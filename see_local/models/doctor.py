"""What this machine can run, its problems, and their remedies."""

import os
import platform
import shutil
from collections.abc import Iterator
from importlib import util
from importlib.metadata import version
from pathlib import Path
from typing import Any

from see_local.models.aliases import language_models, largest_ungated
from see_local.models.choosing import INSTALL_RAY, vllm_builds, vllm_obstacle
from see_local.models.hardware import (
    GPU_IN_USE,
    Hardware,
    Problem,
    detect_hardware,
    free_bytes,
    nvidia_driver,
    unused_gpu,
)
from see_local.models.weights import local_weights

LEAST_DISK_GB = 1.0
BUSY = 0.8  # A GPU with less than this share free is in use.
NO_GPU = Problem(
    "No NVIDIA GPU was found, so only small models run at a useful speed.",
    "If there is one, install its driver, so that `nvidia-smi` lists it.",
)
FULL_DISK = Problem(
    "The disk under this folder is nearly full.", "Free some space, or pass a --run-dir on another."
)


def examine() -> dict[str, Any]:
    hardware, driver = detect_hardware(), nvidia_driver()
    obstacle, builds = vllm_obstacle(hardware), ", ".join(vllm_builds())
    facts: dict[str, Any] = {
        "version": version("see-local"),
        "python": platform.python_version(),
        "transformers": version("transformers"),
        "platform": platform.platform(),
        "gpu": hardware.name if hardware.has_gpu else None,
        "driver": driver,
        "dtype": hardware.dtype,
        "memory_gb": round(hardware.memory_gb, 1),
        "free_memory_gb": round(free_bytes(hardware.device) / 1e9, 1),
        "free_disk_gb": round(shutil.disk_usage(Path.cwd()).free / 1e9, 1),
        "engines": [
            {"name": "torch", "build": f"torch {version('torch')}", "obstacle": None},
            {"name": "vllm", "build": builds or None, "obstacle": obstacle and obstacle.problem},
        ],
        "ray": _ray(),
        "models": [
            {
                "alias": alias,
                "present": local_weights(model) is not None,
                "memory_gb": model.memory_gb,
                "fits": hardware.holds(model.memory_gb) if model.memory_gb else None,
            }
            for alias, model in language_models().items()
        ],
    }
    return facts | {"problems": [each._asdict() for each in _problems(facts, hardware, obstacle)]}


def _ray() -> dict[str, Any]:
    """A cluster is named but not contacted."""
    build = f"ray {version('ray')}" if util.find_spec("ray") else None
    return {"build": build, "cluster": os.environ.get("RAY_ADDRESS") or None}


def _problems(facts: dict[str, Any], hardware: Hardware, obstacle: Problem | None) -> Iterator[Problem]:
    if facts["ray"]["cluster"] and not facts["ray"]["build"]:
        yield Problem("RAY_ADDRESS is set, but Ray is not installed.", INSTALL_RAY)
    if hardware.has_gpu:
        if obstacle:
            yield Problem(f"{obstacle.problem}, so searches are slower.", obstacle.remedy)
        if facts["free_memory_gb"] < BUSY * hardware.memory_gb:
            yield GPU_IN_USE
    else:
        yield unused_gpu(facts["driver"]) if facts["driver"] else NO_GPU
    present = [model for model in facts["models"] if model["present"]]
    if all(model["fits"] is False for model in present):
        alias = largest_ungated(hardware, language_models()) or "MODEL"
        problem = "that is here fits in memory" if present else "with an alias is on this machine"
        yield Problem(
            f"No model {problem}.",
            f"Run `see-local models pull {alias}`. Without a network, carry it in with `see-local bundle`.",
        )
    if facts["free_disk_gb"] < LEAST_DISK_GB:
        yield FULL_DISK
