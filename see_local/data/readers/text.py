"""A text file that is read in blocks, so that its size doesn't decide the memory that it takes."""

import io
import itertools
from collections.abc import Iterator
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
        with (
            read_errors(self.path, self._encoding, REMEDY),
            self.path.open(encoding=self._encoding, newline=newline)
            if self._piped is None
            else io.StringIO(self._piped, newline=newline) as file,
        ):
            block = file.read(BLOCK).removeprefix("\ufeff")
            while block:
                yield block + file.readline() if whole_lines else block
                block = file.read(BLOCK)

    def lines(self) -> Iterator[str]:
        """With their line endings as they are."""
        blocks = self.blocks(whole_lines=True)
        return itertools.chain.from_iterable(io.StringIO(block, newline="") for block in blocks)
