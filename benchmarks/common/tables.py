"""Markdown tables, made from the values of records."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from benchmarks.common.results import MEAN, Values

Cells = Mapping[str, str | Callable[[Values], str]]  # By heading, a format string or a function.
MODELS = {"smollm2-360m": "SmolLM2-360M", "smollm2-1.7b": "SmolLM2-1.7B", "smollm3-3b": "SmolLM3-3B"}


def markdown(headings: Sequence[str], *rows: Sequence[str]) -> str:
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def by_row(columns: Cells, records: Iterable[Values]) -> str:
    """A row for each record."""
    return markdown(*zip(*_filled(columns, list(records)), strict=True))


def by_column(columns: Cells, records: Iterable[Values]) -> str:
    """The same table, turned so that each record is a column."""
    return markdown(*_filled(columns, list(records)))


def ranged(figure: str, middle: str, form: str, ends: str) -> str:
    """The format string for a `spread`: its mean or median, with its lowest and highest in brackets."""
    return f"{{{figure}[{middle}]:{form}}} ({{{figure}[low]:{ends}}} to {{{figure}[high]:{ends}}})"


def model_title(name: str) -> str:
    return MODELS.get(name, name)


def _filled(columns: Cells, records: Sequence[Values]) -> list[list[str]]:
    """A figure that a record lacks is an empty cell, and a column with only those is left out."""

    def cell(form: str | Callable[[Values], str], record: Values) -> str:
        try:
            text = form.format_map(record) if isinstance(form, str) else form(record)
        except KeyError:
            return ""
        return f"**{text}**" if record.get("task") == MEAN else text

    cells = {heading: [cell(form, record) for record in records] for heading, form in columns.items()}
    return [[heading, *column] for heading, column in cells.items() if any(column)]
