"""The roles that a file's columns have, and the row that a record then gives."""

from collections.abc import Iterable, Sequence

from see_local.core.errors import InputError
from see_local.core.messages import transcript
from see_local.core.passages import as_passages
from see_local.core.settings import Strict
from see_local.core.task import History, Row
from see_local.core.tools import TOOLS_FORM, tools_of
from see_local.data.chats import turns_of
from see_local.data.records import MISSING, Record, as_json, cell_text


class Columns(Strict):
    inputs: tuple[str, ...]
    answer: str  # Empty if the rows have none.
    separator: str | None = None  # Between several accepted answers in one cell.
    group: str | None = None
    class_names: bool = False  # Whether class numbers are read as the names that a file stores for them.
    history: str | None = None  # The input that is read as earlier turns.
    passages: tuple[str, ...] = ()  # The inputs that are read as lists of passages.
    tools: str | None = None  # The column with each row's tools.
    id: str | None = None

    def row(self, record: Record, answers: tuple[str, ...] = (), names: Sequence[str] = ()) -> Row:
        """`names` are the inputs' names in this record, if they differ."""
        group = cell_text(required(record, self.group)).strip() if self.group else ""
        inputs, history = [], None
        for column, name in zip(self.inputs, names or self.inputs, strict=True):
            cell = required(record, name)
            if column == self.history:
                history = History(column, turns_of(cell, name, record.source))
                cell = transcript(history.turns)
            elif column in self.passages and isinstance(cell, list):
                cell = as_passages(as_json(cell))
            inputs.append((column, cell_text(cell)))
        tools = tools_in(record, self.tools) if self.tools else ""
        own_id = cell_text(record.cell(self.id)) if self.id else ""
        return Row(tuple(inputs), answers, record.source, group, history=history, tools=tools, id=own_id)

    def gaps(self, rows: Iterable[Row]) -> str:
        """A message about the rows that have no input or no answer, if there are any."""
        gaps = [row for row in rows if not row.has_input or (self.answer and not row.answer)]
        if not gaps:
            return ""
        row, more = gaps[0], f" {len(gaps):,} rows have such a gap." if len(gaps) > 1 else ""
        column = self.answer if self.answer and not row.answer else self.inputs[0]
        return f"{row.source} has an empty {column!r}. Fill it in, or delete the row.{more}"


def tools_in(record: Record, column: str) -> str:
    cell = record.cell(column)
    try:
        return "" if cell is MISSING else tools_of(as_json(cell))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{record.source}: can't read {column!r} ({error}). {TOOLS_FORM}") from error


def required(record: Record, column: str) -> object:
    if (cell := record.cell(column)) is MISSING:
        raise InputError(f"{record.source} has no {column!r}. Add it, or delete the row.")
    return cell
