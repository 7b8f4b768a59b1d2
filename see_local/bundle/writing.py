"""Writes a bundle. It appears whole or not at all."""

import csv
import json
import shutil
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from see_local.bundle import install
from see_local.bundle.contents import copy_models, copy_tasks
from see_local.bundle.wheels import gather_wheels
from see_local.core.checksums import write_sums
from see_local.core.errors import InputError
from see_local.core.events import Activity, Emit, Note
from see_local.data.writers import defused


def write_bundle(
    folder: Path,
    models: Sequence[str],
    tasks: Sequence[str],
    extras: Sequence[str],
    trusted: bool,
    emit: Emit,
) -> dict[str, Any]:
    """Returns its manifest."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Delete it, or name another.")
    if not models:
        emit(Note("No --model was named, so the bundle holds no weights.", warning=True))
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".bundling-") as scratch:
        (draft := Path(scratch, "bundle")).mkdir()
        cargo = {"tasks": copy_tasks(tasks, draft, emit), "models": copy_models(models, draft, trusted, emit)}
        emit(Activity("Gathering wheels"))
        manifest = {
            "format": install.FORMAT,
            "version": version("see-local"),
            **install.this_machine(),
            "extras": list(extras),
            "packages": [package._asdict() for package in gather_wheels(draft / "wheels", extras)],
            **cargo,
        }
        (draft / install.MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
        _write_licences(draft / "licences.csv", manifest)
        shutil.copyfile(install.__file__, draft / "install.py")
        emit(Activity("Taking checksums"))
        write_sums(draft, filter(Path.is_file, draft.rglob("*")))
        draft.replace(folder)
    return manifest


def _write_licences(path: Path, manifest: dict[str, Any]) -> None:
    rows = [["package", each["name"], each["version"], each["licence"]] for each in manifest["packages"]]
    for kind in ("model", "task"):
        rows += [
            [kind, name, "", each.get("licence") or "not stated"]
            for name, each in manifest[f"{kind}s"].items()
        ]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [["kind", "name", "version", "licence"], *(map(defused, row) for row in rows)]
        )
