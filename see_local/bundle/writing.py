"""Writes a bundle. A failure leaves nothing behind."""

import csv
import json
import shutil
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from see_local.bundle import install
from see_local.bundle.contents import copy_models, copy_tasks
from see_local.bundle.wheels import gather_wheels
from see_local.core.events import Activity, Emit, Note
from see_local.core.files import staged, write_sums
from see_local.data.writers import defused
from see_local.program import InputError


def write_bundle(
    folder: Path, models: Sequence[str], tasks: Sequence[str], extras: list[str], trusted: bool, emit: Emit
) -> dict[str, Any]:
    """Returns its manifest."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Delete it, or name another.")
    if not models:
        emit(Note("No --model was named, so the bundle holds no weights.", warning=True))
    with staged(folder.resolve()) as draft:
        copied_tasks = copy_tasks(tasks, draft, emit)
        copied_models = copy_models(models, draft, trusted, emit)
        emit(Activity("Gathering wheels"))
        manifest = {
            "format": install.FORMAT,
            "version": version("see-local"),
            **install.this_machine(),
            "extras": list(extras),
            "packages": gather_wheels(draft / "wheels", extras),
            "tasks": copied_tasks,
            "models": copied_models,
        }
        (draft / install.MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
        _write_licences(draft / "licences.csv", manifest)
        shutil.copyfile(install.__file__, draft / "install.py")
        emit(Activity("Taking checksums"))
        write_sums(draft, filter(Path.is_file, draft.rglob("*")))
    return manifest


def _write_licences(path: Path, manifest: dict[str, Any]) -> None:
    rows = [["kind", "name", "version", "licence"]]
    rows += [["package", each["name"], each["version"], each["licence"]] for each in manifest["packages"]]
    for kind in ("model", "task"):
        entries = manifest[f"{kind}s"]
        rows += [[kind, name, "", entries[name].get("licence") or "not stated"] for name in entries]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(defused, row) for row in rows)
