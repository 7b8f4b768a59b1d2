"""The public sets that can be pulled, and where pulled tasks are kept."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from see_local.core.files import BUNDLED, read_sums, read_toml
from see_local.core.settings import Strict
from see_local.program import InputError, did_you_mean


class PublicSet(Strict):
    name: str
    description: str
    credit: str
    licence: str
    repository: str
    commit: str
    folders: dict[str, str]
    tasks: dict[str, str]


@cache
def public_sets() -> dict[str, PublicSet]:
    listed = read_toml(BUNDLED / "tasks" / "public.toml")
    return {name: PublicSet(name=name, **keys) for name, keys in listed.items()}


def public_tasks() -> dict[str, PublicSet]:
    return {task: entry for entry in public_sets().values() for task in entry.tasks}


@cache
def checksums() -> dict[str, str]:
    return read_sums(BUNDLED / "tasks" / "public.sha256")


def tasks_named(names: Sequence[str]) -> list[str]:
    """Expand the names of sets into their tasks. No names means all tasks."""
    known = {task: [task] for task in public_tasks()}
    known |= {name: [*entry.tasks] for name, entry in public_sets().items()}
    for name in names:
        if name not in known:
            hint, sets = did_you_mean(name, known, 0.6), ", ".join(public_sets())
            raise InputError(f"There is no public task {name!r}.{hint} Name a set ({sets}) or a task of one.")
    return list(dict.fromkeys(task for name in names or public_sets() for task in known[name]))


def pulled_folder() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return Path(os.environ.get("SEE_LOCAL_TASKS") or data / "see-local" / "tasks").expanduser()


def pulled_tasks() -> dict[str, Path]:
    paths = {task: pulled_folder() / task / "task.toml" for task in public_tasks()}
    return {task: path for task, path in paths.items() if path.is_file()}
