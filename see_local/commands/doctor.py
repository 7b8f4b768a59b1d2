"""Loads a model on the user's own hardware, checks its engine, and measures its speed."""

import os
import time
from pathlib import Path
from typing import Any

from see_local.core.events import Activity, Emit
from see_local.core.settings import ModelSettings
from see_local.engines.checks import SCORED, Yardstick, checks, speeds
from see_local.engines.launch.base import Launch, output_sent_to
from see_local.engines.launch.prepare import LocalLaunch, prepare
from see_local.job.job import started
from see_local.models.hardware import free_bytes
from see_local.models.weights import weight_bytes

TOLERANCE = {"float32": 0.01, "float16": 0.1, "bfloat16": 0.3}  # In 16 bits, the order of a sum matters.


def self_test(model: ModelSettings, emit: Emit) -> dict[str, Any]:
    launch = prepare(model, emit)
    yardstick, began = _yardstick(launch, emit), time.monotonic()
    with started(launch, emit) as engine:
        seconds = time.monotonic() - began
        emit(Activity("Checking the engine"))
        found = list(checks(engine, yardstick, launch.settings.is_served))
        emit(Activity("Measuring its speed"))
        speed = speeds(engine)
    settings = launch.settings
    return {
        "model": settings.model if settings.is_served else Path(str(settings.model)).name,
        "engine": settings.engine,
        "dtype": None if settings.is_served else settings.dtype,
        "quantization": settings.quantization,
        "context": engine.context,
        "load_seconds": round(seconds, 1),
        "passed": all(check.state != "failed" for check in found),
        "checks": [check._asdict() for check in found],
        "speed": {name: round(rate, 1) for name, rate in speed.items()},
    }


def _yardstick(launch: Launch, emit: Emit) -> Yardstick | str:
    """It is computed before the engine loads, since the two may not fit in memory together."""
    settings = launch.settings
    if not isinstance(launch, LocalLaunch):
        return "a server's weights are not here to compare with"
    if settings.quantization:
        return "a quantized model differs from its weights"
    if weight_bytes(launch.folder, settings.dtype) > free_bytes(launch.device):
        return "the weights don't fit one device"
    emit(Activity("Running a plain forward pass"))
    with output_sent_to(Path(os.devnull)):
        from see_local.engines.torch.plain import plain_logprobs

        logprobs = plain_logprobs(
            launch.folder, launch.device, settings.dtype, settings.trust_remote_code, SCORED
        )
    return Yardstick(logprobs, TOLERANCE[settings.dtype])
