"""Fuzzes the parsers that we wrote ourselves. It needs atheris, and is no part of CI.

    python tests/support/fuzz_parsers.py placeholders|extraction|paths|durations -max_total_time=60 -timeout=2

The first two bytes of an input say how often a piece of it is repeated, which brings out slow patterns.
"""

import math
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["see_local"]):
    from see_local.core.settings import duration
    from see_local.program import InputError, Prompt, Record, Row
    from see_local.program.prompts import markup
    from see_local.program.reading import extraction
    from see_local.program.rows.records import MISSING, column_names
    from see_local.scoring.metrics.base import METRICS, RowMetric

WORDS = [
    *(
        "{{",
        "}}",
        "<keep>",
        "</keep>",
        "\\",
        "input",
        ":",
        '"',
        "\n",
        " ",
        "\t",
        ".",
        ",",
        "*",
        "#",
        "{",
        "}",
        "(",
        ")",
    ),
    *(
        "<think>",
        "</think>",
        "Answer:",
        "answer is",
        "-",
        "$",
        "1",
        "000",
        "A",
        "h",
        "m",
        "s",
        "and ",
        "İ",
        "٣",
    ),
    *("```", "**", "\\boxed{", "\\frac", "#### ", "e", "^", "/", "not ", " or ", "option ", "北", "½"),
]
RULES = {extraction.CONCLUSION, *(metric.extraction for metric in METRICS.values())}


def placeholders(text):
    assert markup.unescape(markup.escape(text)) == text
    with suppress(InputError):
        prompt = Prompt.written(text)
        assert all(passage in prompt.instruction for passage in prompt.kept)
        assert all(passage in prompt.reworded("New words.").instruction for passage in prompt.kept)
        assert markup.fields_in(prompt.frame) == markup.fields_in(
            text.replace("<keep>", "").replace("</keep>", "")
        )


def answers(text):
    for rule in RULES:
        assert (extraction.extract(text, rule) or "") in text
    for metric in (each for each in METRICS.values() if isinstance(each, RowMetric)):
        if answer := extraction.extract(text, metric.extraction):
            assert 0 <= metric.grade_row(Row((), ("1", text)), answer).score <= 1


def paths(text):
    cells = "leaf"
    for key in text.split(",")[:60]:
        cells = {key: cells}
    record = Record("", cells)
    assert all(record.cell(name) is not MISSING for name in column_names([record]))


def durations(text):
    with suppress(ValueError):
        assert 0 < duration(text) < math.inf


def text_from(data):
    words = [WORDS[byte % len(WORDS)] if byte > 127 else chr(byte) for byte in data[2:]]
    start, times = (data[0] % 8, 10_000 if data[1] == 255 else 1) if len(data) > 2 else (0, 1)
    return "".join([*words[:start], *words[start : start + 2] * times, *words[start + 2 :]])


if __name__ == "__main__":
    parser = {"placeholders": placeholders, "extraction": answers, "paths": paths, "durations": durations}[
        sys.argv.pop(1)
    ]
    atheris.Setup([*sys.argv, "-max_len=24"], lambda data: parser(text_from(data)))
    atheris.Fuzz()
