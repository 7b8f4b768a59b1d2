"""Lists of SHA-256 hashes, in the form that `sha256sum --check` reads."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from see_local.core.files import read_text, write_whole
from see_local.program import InputError

SUMS = "SHA256SUMS"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_sums(folder: Path, paths: Iterable[Path]) -> None:
    lines = (f"{sha256(path)}  {path.relative_to(folder).as_posix()}\n" for path in sorted(paths))
    write_whole(folder / SUMS, "".join(lines), private=False)


def read_sums(path: Path) -> dict[str, str]:
    """Each file's hash, by its path."""
    lines = [re.fullmatch(r"([0-9a-f]{64}) [ *](.+)", line) for line in read_text(path).splitlines() if line]
    if not (lines and all(lines)):
        raise InputError(f"{path} is damaged: it is not a list of hashes. Restore it from a copy.")
    return {line[2].removeprefix("./"): line[1] for line in lines if line}
