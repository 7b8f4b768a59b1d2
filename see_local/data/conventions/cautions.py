"""Names the columns and notations that are ignored or taken literally, where more may have been meant."""

import re
from collections.abc import Iterator, Sequence

from see_local.core.events import Note
from see_local.data.conventions.notations import lists_in_text
from see_local.data.sheet import ID_NAME, Sheet
from see_local.program import Columns, Record, Row
from see_local.program.prompts.markup import plain
from see_local.program.rows.chats import is_conversation
from see_local.program.rows.records import GOLD_NAMES, INPUT_NAMES, cell_text

OPTION_NAMES = {"choices", "options", "endings"}
INPUT_LIKE = {
    *INPUT_NAMES,
    *OPTION_NAMES,
    *("context", "contexts", "retrieval_context", "passage", "document", "premise", "hypothesis", "query"),
    *("instruction", "instructions", "system", "system_prompt", "history", "tools", "functions"),
}
SINGLE_BRACES = re.compile(r"(?<![{$])\$?\{ *([^{}\n]{1,80}?) *\}(?!\})")
TURNS_AS_TEXT = re.compile(r"""\[\s*\{\s*["'](?:role|content|from)["']\s*:""")
SAMPLE = 200  # Rows.


def cautions(
    sheet: Sheet,
    columns: Columns,
    records: Sequence[Record],
    rows: Sequence[Row],
    prompt: str,
    inferred: bool,
) -> Iterator[Note]:
    """`records` gave the `rows`. `inferred` is whether the inputs were chosen for the user."""
    sample = [(records[place], rows[place]) for place in range(0, len(rows), 1 + len(rows) // SAMPLE)]
    free = sheet.free(
        [*columns.inputs, columns.answer, columns.group, columns.tools, sheet.numbered_twin(columns.answer)]
    )
    filled = Sheet([record for record, _ in sample], sheet.file).substantial(free)
    yield from _unseen([name for name in filled if _adds(name, sample, prompt)], inferred)
    for text in (
        *_placeholders(sheet, prompt),
        *_turns_as_text(rows[0]),
        *(_only_numbering(columns) if inferred else ()),
        *_option_positions(sheet, columns, sample),
    ):
        yield Note(text, warning=True)


def rival_answers(sheet: Sheet, columns: Columns) -> Iterator[Note]:
    """Evaluation tools keep a model's reply in `answer` or `output`, beside the right answer."""
    rivals = [name for name in sheet.free([*columns.inputs, columns.answer]) if name in GOLD_NAMES]
    if rivals:
        yield Note(
            f"{columns.answer!r} is taken as the right answer, and {rivals[0]!r} is ignored. "
            f"If {columns.answer!r} holds a model's replies, pass --answer-column {rivals[0]}.",
            warning=True,
        )


def _adds(name: str, sample: Sequence[tuple[Record, Row]], prompt: str) -> bool:
    """Whether the column has anything that the model doesn't read already."""

    def is_new(record: Record, row: Row) -> bool:
        text = cell_text(cell := record.cell(name)).strip()
        restates = len(text) > len(row.text) and all(value in text for _, value in row.inputs)
        return not (text in row.text or text in prompt or restates or is_conversation(cell))

    return any(is_new(record, row) for record, row in sample)


def _unseen(names: Sequence[str], inferred: bool) -> Iterator[Note]:
    needed = [name for name in names if not INPUT_LIKE.isdisjoint(name.split("."))]
    if listed := names if inferred else needed:
        shown = ", ".join(map(repr, listed[:10])) + (" and more" if len(listed) > 10 else "")
        text = f"The model won't see {shown}. To show it a column, name every input with --input-column"
        yield Note(f"{text}, or as a {{{{placeholder}}}} in the prompt.", warning=bool(needed))


def _placeholders(sheet: Sheet, prompt: str) -> Iterator[str]:
    found = {match[0]: match[1] for match in SINGLE_BRACES.finditer(prompt)}
    for written, name in found.items():
        if plain(name) in sheet.names:
            yield f"The prompt's {written} is sent as it is. To fill in that column, write {{{{{name}}}}}."


def _only_numbering(columns: Columns) -> Iterator[str]:
    if len(columns.inputs) == 1 and ID_NAME.fullmatch(column := columns.inputs[0]):
        yield f"The only input is {column!r}, which seems to number the rows. Is a column missing?"


def _turns_as_text(row: Row) -> Iterator[str]:
    for column, text in row.inputs:
        if TURNS_AS_TEXT.match(text):
            yield (
                f"{column!r} holds chat turns, which the model will read as raw text. "
                "To have them read as a chat, save them in JSON Lines, as a list under 'messages'."
            )


def _option_positions(sheet: Sheet, columns: Columns, sample: Sequence[tuple[Record, Row]]) -> Iterator[str]:
    """The answer is a number or a letter, and the options that it points to have neither."""
    if not all(re.fullmatch(r"\d\d?|[A-Z]", row.answer) for _, row in sample):
        return
    for name in sorted(OPTION_NAMES.intersection(sheet.names)):
        cells = [record.cell(name) for record, _ in sample]
        options = lists_in_text(cells) or cells
        if all(isinstance(each, list) and all(isinstance(o, str) for o in each) for each in options) and any(
            not any(re.match(rf"\(?{row.answer}(?:[.):]|\Z)", option) for option in each)
            for each, (_, row) in zip(options, sample, strict=True)
        ):
            yield (
                f"{columns.answer!r} seems to be a position in {name!r}, whose options are not numbered "
                "or lettered. Put the right option's text in the answer column, "
                "or say in the prompt how to count the options."
            )
