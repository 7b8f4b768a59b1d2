"""Text from a file or a pipe. It is read in blocks, so that its size doesn't decide the memory used."""

import io
import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from see_local.core.files import read_errors, read_text
from see_local.program import InputError, limits

BLOCK = 2**17  # Characters.
REMEDY = "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."


class TextFile:
    """Opening one checks that it is text, and within the limits. It can then be read any number of times."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self._encoding = path, encoding
        # A pipe gives its text only once.
        self._piped = None if path.is_file() else read_text(path, encoding, REMEDY, limits.FILE_BYTES)
        self.counts = dict.fromkeys(",;\t\n\r[{", 0)
        for block in self.blocks():
            self.counts = {mark: count + block.count(mark) for mark, count in self.counts.items()}
            limits.check_count(sum(self.counts.values()), limits.CELLS, "separators and brackets", path)
            if "\0" in block:
                raise InputError(f"{path} holds NUL bytes. If it is UTF-16 text, pass --encoding utf-16-le.")

    def blocks(self, newline: str | None = "", whole_lines: bool = False) -> Iterator[str]:
        """The text without a byte-order mark. `newline` is as for `open`."""
        piped = None if self._piped is None else io.StringIO(self._piped, newline=newline)
        errors = read_errors(self.path, self._encoding, REMEDY)
        with errors, piped or self.path.open(encoding=self._encoding, newline=newline) as file:
            block = file.read(BLOCK).removeprefix("\ufeff")
            while block:
                yield block + file.readline() if whole_lines else block
                block = file.read(BLOCK)

    def lines(self) -> Iterator[str]:
        """With their line endings as they are."""
        blocks = self.blocks(whole_lines=True)
        return itertools.chain.from_iterable(io.StringIO(block, newline="") for block in blocks)


class _Copy(type(Path())):  # type: ignore[misc]
    """Messages name it for what it holds, and the system opens it by its path."""

    def __str__(self) -> str:
        return "standard input"

    def __fspath__(self) -> str:
        return str(super().__str__())


@contextmanager
def standard_input(encoding: str | None) -> Iterator[Path]:
    """As a file, since rows are read more than once: to check them, and then to use them.

    It is JSON if it opens with a brace or a bracket, and otherwise a table with a header.
    """
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Name a FILE, or pipe rows in as CSV with a header or as JSON Lines.")
    with tempfile.TemporaryDirectory(prefix="see-local-") as folder:
        with (copy := _Copy(folder, "rows")).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        encoding = encoding or "utf-8"
        with read_errors(copy, encoding, ""), copy.open(encoding=encoding, errors="replace") as text:
            is_json = text.read(1024).lstrip("\ufeff \t\r\n").startswith(("{", "["))
        yield copy.rename(copy.with_suffix(".json" if is_json else ".csv"))
