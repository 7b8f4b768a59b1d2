"""A starting prompt that comes with the rows: in a column that they all share, or in a file beside them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from see_local.core.events import Emit, Note
from see_local.data.sheet import Sheet
from see_local.program.prompts import markup
from see_local.program.rows.records import Parts, cell_text

COLUMNS = ("instruction", "system", "system_prompt")
FILES = ("instruction.txt", "prompt.txt")


def shared_column(sheet: Sheet, parts: Parts, taken: Sequence[str]) -> tuple[str | None, str]:
    """A column such as `instruction` that has one text in every row, and that text."""
    if len(sheet.names) > 2 and len(sheet.records) > 1:
        for name in COLUMNS:
            if name in sheet.names and name not in map(markup.plain, taken):
                texts = {cell_text(record.cell(name)).strip() for each in parts.values() for record in each}
                if len(texts) == 1 and all(texts):
                    return name, texts.pop()
    return None, ""


def starting_prompt(shared: str, origin: str, files: Mapping[str, Path], emit: Emit) -> str | None:
    """For a task that names none. `shared` is the text that all its rows have in `origin`, if any."""
    if shared:
        emit(Note(f"The {origin} that all the rows share is the starting prompt."))
        return markup.escape(shared)
    paths = (files["train"].with_name(name) for name in FILES if "train" in files)
    if unread := next(filter(Path.is_file, paths), None):
        emit(Note(f"{unread} is not read. To start from it, pass --instruction-file {unread}.", warning=True))
    return None
