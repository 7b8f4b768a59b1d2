"""Model aliases: the bundled `models.toml`, and the user's own on top of it."""

import difflib
import os
from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt

from see_local.engines.hardware import Hardware
from see_local.engines.server.connection import is_address, root_of
from see_local.errors import InputError
from see_local.files import BUNDLED, INSTALLED, read_toml
from see_local.settings import Strict, validating

CPU_MODEL_GB = 2.0  # On a CPU a larger model fits, but scores too few prompts in a few minutes.


class Model(Strict):
    hub_id: str
    context: PositiveInt | None = None
    memory_gb: PositiveFloat | None = None
    gated: bool = False
    licence: str = ""
    # Presets for vLLM:
    tensor_parallel_size: PositiveInt | None = None
    quantization: str | None = None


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


def find_model(name: str) -> Model:
    """The model that an alias, a local folder or a hub id names."""
    models = known_models()
    if name.lower() in models:
        return models[name.lower()]
    if is_address(name):
        raise InputError(
            f"{root_of(name)} is an address. Give it as --base-url, or name an alias, hub id or folder."
        )
    if (folder := Path(name).expanduser()).is_dir():
        return Model(hub_id=str(folder.resolve()))
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise InputError(f"There is no model folder {name}. Check the path.")
    if "/" in name:
        return next((model for model in models.values() if model.hub_id == name), Model(hub_id=name))
    nearest = difflib.get_close_matches(name.lower(), models, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    raise InputError(f"Unknown model {name!r}.{hint} `see-local models list` shows the aliases.")


def lasting_name(name: str) -> str:
    """The same model's name from any working folder. It is stored, so an address may hold no secret."""
    if is_address(name):
        root_of(name)
    return find_model(name).hub_id if Path(name).expanduser().is_dir() else name


def largest_that_fits(hardware: Hardware, aliases: dict[str, Model]) -> str | None:
    room = hardware.memory_gb if hardware.has_gpu else min(CPU_MODEL_GB, hardware.memory_gb / 3)
    needs = {alias: model.memory_gb for alias, model in aliases.items() if model.memory_gb}
    return max((alias for alias in needs if needs[alias] <= room), key=needs.__getitem__, default=None)
