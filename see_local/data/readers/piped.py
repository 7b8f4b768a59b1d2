"""Standard input as a file, since rows are read more than once: to check them, and then to use them."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from see_local.core.files import read_errors
from see_local.program import InputError


class _Copy(type(Path())):  # type: ignore[misc]
    """Messages name it for what it holds, and the system opens it by its path."""

    def __str__(self) -> str:
        return "standard input"

    def __fspath__(self) -> str:
        return str(super().__str__())


@contextmanager
def standard_input(encoding: str | None) -> Iterator[Path]:
    """It is JSON if it opens with a brace or a bracket, and otherwise a table with a header."""
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Name a FILE, or pipe rows in as CSV with a header or as JSON Lines.")
    with tempfile.TemporaryDirectory(prefix="see-local-") as folder:
        with (copy := _Copy(folder, "rows")).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        encoding = encoding or "utf-8"
        with read_errors(copy, encoding, ""), copy.open(encoding=encoding, errors="replace") as text:
            is_json = text.read(1024).lstrip("\ufeff \t\r\n").startswith(("{", "["))
        yield copy.rename(copy.with_suffix(".json" if is_json else ".csv"))
