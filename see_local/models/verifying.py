"""Checks a model's files against the hashes that were recorded when they were downloaded."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from see_local.core.files import SUMS, read_sums, sha256, write_sums
from see_local.models.weights import missing_files, model_files

State = Literal["ok", "changed", "missing", "unrecorded"]


@dataclass(frozen=True)
class Verification:
    folder: Path
    files: dict[str, State]

    @property
    def state(self) -> State:
        """The worst state of any file."""
        order: tuple[State, ...] = ("changed", "missing", "unrecorded")
        return next((state for state in order if state in self.files.values()), "ok")


def verify(folder: Path) -> Verification:
    listed = read_sums(folder / SUMS) if (folder / SUMS).exists() else {}
    present = {path.relative_to(folder).as_posix() for path in model_files(folder)}
    names = sorted({*listed, *present, *missing_files(folder)})
    return Verification(folder, {name: _state(folder / name, listed.get(name)) for name in names})


def record(folder: Path) -> None:
    write_sums(folder, model_files(folder))


def _state(path: Path, listed: str | None) -> State:
    if not path.is_file():
        return "missing"
    # The hub's cache names each file by its hash: SHA-256, or git's hash for a small file.
    blob = path.readlink().name if path.is_symlink() else ""
    if recorded := listed or (blob if re.fullmatch("[0-9a-f]{64}|[0-9a-f]{40}", blob) else ""):
        return "ok" if (sha256 if len(recorded) == 64 else _git_hash)(path) == recorded else "changed"
    return "unrecorded"


def _git_hash(path: Path) -> str:
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
