"""Finds a JSON object in a reply, whose prose may have braces of its own."""

from .extraction import ANSWER, VISIBLE, Extraction, Pattern
from .text import FENCE_OPENING

_DEPTH = 8  # A pattern can't count braces. A deeper object is taken to end at the reply's last brace.

_STRING = r'"(?>(?:[^"\\]++|\\.)*)"'
_START = rf"\{{\s*+{_STRING}\s*+:"
# The outline of an object, such as {"n": <number>} or {"n": ...}.
_OUTLINE = rf'\{{(?>(?:{_STRING}|[\s:,\[\]]|-?\d[\d.eE+-]*+|true|false|null)*)[^{{}}"][^{{}}]*+\}}'
_MORE_JSON = r'\s*+(?:\}|,\s*+"|,?\s*+\{\s*+")'  # After an object, it shows that the object was only a part.


def _balanced(depth: int) -> str:
    inner = f"|{_balanced(depth - 1)}" if depth > 1 else ""
    return rf'\{{(?>(?:[^{{}}"]++|{_STRING}{inner})*)\}}'


# What comes before the object. The first of these that fits is used.
_LEAD_INS = [
    rf".*\n[ #*]*+{ANSWER}[*:\s]++(?={_START})",
    rf"\s*+(?={_START})",
    rf".*?(?<![`~]){FENCE_OPENING}\s*+(?={_START})",
    rf"(?>(?:[^{{]++|{_OUTLINE}|(?!{_START})\{{)*)(?={_START})",
    r".*?(?=\{)",
]

JSON_OBJECT: Extraction = (
    *VISIBLE,
    Pattern(rf"(?s)\A(?>{'|'.join(_LEAD_INS)})({_balanced(_DEPTH)}(?!{_MORE_JSON})|\{{.*\}})", required=True),
)
