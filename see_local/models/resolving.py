"""The one place where a model's name is resolved. A name is an alias, a folder, a hub id or an address."""

from collections.abc import Iterable
from pathlib import Path

from see_local.models.aliases import Model, known_models
from see_local.program import InputError, did_you_mean
from see_local.program.server.http import is_address, root_of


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
    hint = did_you_mean(name.lower(), models, 0.4)
    raise InputError(f"Unknown model {name!r}.{hint} `see-local models list` shows the aliases.")


def is_same_model(name: str, stored: str) -> bool:
    """Whether a name means the model that a run stored, which may no longer be on this machine."""
    if stored.lower() in known_models():
        return find_model(name) == find_model(stored)
    return find_model(name).hub_id == stored and not find_model(name).presets


def find_auxiliaries(names: Iterable[str]) -> dict[str, Model | None]:
    """Each proposer or judge by its name. One that is behind a server has no `Model`."""
    return {name: None if is_address(name) else find_model(name) for name in names}


def stored_name(name: str) -> str:
    """The name as a run stores it: valid from any working folder, and with no secret in it."""
    if is_address(name):
        root_of(name)
    return find_model(name).hub_id if Path(name).expanduser().is_dir() else name
