"""Decides which columns are the inputs and which is the answer, and turns records into rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from see_local.core.errors import InputError
from see_local.core.markup import plain
from see_local.core.settings import Strict
from see_local.core.task import Row
from see_local.data.records import ANSWER_NAMES, INPUT_NAMES, MISSING, Record, cell_text, column_names

ID_NAME = re.compile(r"(.*[ _.-])?id|#|index|column 1|unnamed: 0|__index_level_\d+__")


class Columns(Strict):
    inputs: tuple[str, ...]
    answer: str
    separator: str | None = None  # Between several accepted answers in one cell.
    group: str | None = None

    def row(self, record: Record, joins_lists: bool) -> Row:
        """A JSON list holds several accepted answers, or with `joins_lists` the items of one answer."""
        cell = _required(record, self.answer)
        answers = list(map(cell_text, cell if isinstance(cell, list) else [cell]))
        if self.separator:
            answers = [piece.strip() for answer in answers for piece in answer.split(self.separator)]
        answers = [answer for answer in answers if answer.strip()] or [""]
        return Row(
            inputs_of(record, self.inputs),
            (", ".join(answers),) if joins_lists else tuple(answers),
            record.source,
            cell_text(_required(record, self.group)).strip() if self.group else "",
        )

    def gaps(self, rows: Iterable[Row]) -> str:
        """A message about the rows that have no input or no answer, if there are any."""
        gaps = [row for row in rows if not (row.answer and row.has_input)]
        if not gaps:
            return ""
        row, more = gaps[0], f" {len(gaps):,} rows have such a gap." if len(gaps) > 1 else ""
        column = self.inputs[0] if row.answer else self.answer
        return f"{row.source} has an empty {column!r}. Fill it in, or delete the row.{more}"


def inputs_of(record: Record, columns: Iterable[str]) -> tuple[tuple[str, str], ...]:
    return tuple((column, cell_text(_required(record, column))) for column in columns)


@dataclass(frozen=True)
class Sheet:
    """A file's records. A column keeps the spelling that the user gave, or is in lower case if inferred."""

    records: Sequence[Record]
    file: str

    @cached_property
    def names(self) -> list[str]:
        return column_names(self.records)

    def has(self, column: str) -> bool:
        return any(record.cell(column) is not MISSING for record in self.records)

    def named(self, column: str, remedy: str) -> str:
        if not self.has(column):
            raise self.refusal(f"{self.file} has no column {column!r}.", remedy)
        return column.strip()

    def refusal(self, problem: str, remedy: str) -> InputError:
        listed = ", ".join(map(repr, self.names[:40])) + (" and more" if len(self.names) > 40 else "")
        return InputError(f"{problem} Its columns are {listed}. {remedy}")

    def choose(self, inputs: Sequence[str], answer: str | None, group: str | None) -> Columns:
        """Take the columns that were named, and infer the others only where one reading is possible."""
        if len(self.names) == 1 and not answer:
            raise InputError(
                f"{self.file} has only one column. It needs an input and an answer, "
                "which in a text file are separated by a comma, semicolon or tab."
            )
        inputs = [self.named(name, "Name one with --input-column.") for name in inputs]
        group = group and self.named(group, "Name one with --group-column.")
        if answer:
            answer = self.named(answer, "Name one with --answer-column.")
        elif not (answer := self._infer_answer(self._free([*inputs, group]), bool(inputs))):
            problem = f"Can't tell which column of {self.file} is the answer."
            raise self.refusal(problem, "Name it with --answer-column.")
        if any(_within(plain(answer), plain(name)) for name in inputs):
            raise InputError(
                f"{answer!r} can't be both an input and the answer. "
                "Take it out of --input-column, or out of the prompt."
            )
        if not (inputs := inputs or _infer_inputs(self._free([answer, group]))):
            problem = f"Can't tell which columns of {self.file} are inputs."
            raise self.refusal(problem, "Name each with --input-column.")
        distinct = tuple({plain(name): name for name in inputs}.values())
        return Columns(inputs=distinct, answer=answer, group=group)

    def _free(self, taken: Sequence[str | None]) -> list[str]:
        """The columns that have no role yet, and don't merely number the rows."""
        used = [plain(column) for column in taken if column]
        return [
            n for n in self.names if not any(_within(n, column) for column in used) and not self._is_id(n)
        ]

    def _is_id(self, name: str) -> bool:
        if len(self.names) <= 2 or not ID_NAME.fullmatch(name):
            return False
        return name == "id" or self._distinct(name) > 0.9 * len(self.records)

    def _infer_answer(self, free: list[str], has_inputs: bool) -> str | None:
        likely = [name for name in free if name in ANSWER_NAMES]
        likely = likely or [name for name in free if _leaf(name) in ANSWER_NAMES]
        if not likely and len(free) == (1 if has_inputs else 2):
            likely = [name for name in free if _leaf(name) not in INPUT_NAMES]
            if len(likely) == 2:
                # Labels repeat. Where neither column does, the answer comes second in a file of pairs.
                fewer, more = sorted(likely, key=self._distinct)
                if self._distinct(fewer) <= self._distinct(more) / 2:
                    return fewer
                return likely[1] if len(self.names) == 2 else None
        return likely[0] if len(likely) == 1 else None

    def _distinct(self, name: str) -> int:
        return len({cell_text(record.cell(name)) for record in self.records})


def _infer_inputs(free: list[str]) -> list[str]:
    """Of several columns, any may leak the answer. So only those named `input` are taken."""
    return free if len(free) == 1 else [name for name in free if name.split(".")[0] in {"input", "inputs"}]


def _required(record: Record, column: str) -> object:
    if (cell := record.cell(column)) is MISSING:
        raise InputError(f"{record.source} has no {column!r}. Add it, or delete the row.")
    return cell


def _within(path: str, parent: str) -> bool:
    return f"{path}.".startswith(f"{parent}.")


def _leaf(path: str) -> str:
    return path.rpartition(".")[2]
