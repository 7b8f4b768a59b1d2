"""Model aliases: the bundled `models.toml`, and the user's own on top of it."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt

from see_local.core.files import BUNDLED, INSTALLED, read_toml
from see_local.core.settings import VLLM_ONLY, Strict, validating
from see_local.models.hardware import Hardware

CPU_MODEL_GB = 2.0  # On a CPU a larger model fits, but scores too few prompts in a few minutes.


class Model(Strict):
    hub_id: str
    context: PositiveInt | None = None
    memory_gb: PositiveFloat | None = None
    gated: bool = False
    licence: str = ""
    embedder: bool = False
    prefix: str = ""  # What an embedder expects before each text.
    # Presets for vLLM:
    tensor_parallel_size: PositiveInt | None = None
    quantization: str | None = None

    @property
    def presets(self) -> dict[str, Any]:
        return self.model_dump(include=set(VLLM_ONLY), exclude_none=True)


class ModelsFile(Strict):
    models: dict[str, Model] = Field(default_factory=dict)


def user_file() -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("SEE_LOCAL_MODELS") or config / "see-local" / "models.toml").expanduser()


def known_models() -> dict[str, Model]:
    paths = [BUNDLED / "models.toml", *INSTALLED.glob("models.toml")]
    if user_file().exists() or os.environ.get("SEE_LOCAL_MODELS"):
        paths.append(user_file())
    models: dict[str, Model] = {}
    for path in paths:
        with validating(str(path)):
            listed = ModelsFile.model_validate(read_toml(path)).models
        models |= {alias.lower(): model for alias, model in listed.items()}
    return models


def language_models() -> dict[str, Model]:
    return {alias: model for alias, model in known_models().items() if not model.embedder}


def largest_ungated(hardware: Hardware, aliases: dict[str, Model]) -> str | None:
    room = hardware.memory_gb if hardware.has_gpu else min(CPU_MODEL_GB, hardware.memory_gb / 3)
    needs = {
        alias: model.memory_gb for alias, model in aliases.items() if model.memory_gb and not model.gated
    }
    return max((alias for alias in needs if needs[alias] <= room), key=needs.__getitem__, default=None)
