# ruff: noqa: RUF001
"""Finds the number that a reply gives as its answer."""

from .extraction import ANSWER, MARKED, VISIBLE, Extraction, Pattern
from .number_notation import EXPRESSION, VULGAR

# "About" or a currency code, before a number.
QUALIFIER = (
    r"(?:(?i:about|approximately|around|roughly|exactly) |大?约)?(?:[A-Z]{3} |[A-Z]{1,2}(?=\$)|Rs\.? ?)?"
)

_LETTER = "A-Za-zÀ-ÖØ-öø-ӿ"
# Where a number can start.
_START = (
    rf"(?<![{_LETTER}\d])(?<![{_LETTER}][-_])(?<!\d[.,])(?!(?<=\.)\.)"  # Not in A4, COVID-19 or x_1.
    r"(?<!\^)(?<!\^[-−{(])(?<!\^[{(][-−])(?<!m\*\*)"  # Not a unit's exponent, as in cm^2.
    r"(?<!/)(?<!\}\{)(?<!out of )(?<! per )"  # Not a denominator.
    r"(?<!not )(?<!not [-$])(?<!n't )(?<!不是)"  # Not denied.
)
_NO_MORE_NUMBERS = rf"(?>(?:[^\d\\{VULGAR}]++|\\(?![dt]?frac\d\d)|(?!{_START})\d++)*)\Z"

_BRACED = r"(?>(?:[^{}]++|\{(?>(?:[^{}]++|\{[^{}]*+\})*)\})*)"  # Text whose braces are balanced.
_ANSWER_IS = (
    rf"(?:{ANSWER}\**+(?:(?: to \w+ \w+)? is| would be| ?[:：=]|[是为為は]|(?=\r?\n))|\bResult\**+:)"
    r"(?!\s*+\d+[.)] [^\n]*+\n++\d+[.)] )"  # Not a numbered list of steps.
)
_MARKUP = r"(?:[\s*_`$:：~≈]|\\[(\[]|\\(?:text|mathbf)\{){0,12}?"
# The left side of an equation whose right side is one number.
_WORKING = r"(?:(?:[-−+*/×÷^$%=) \dxyn]|[.,](?=\d)|(?<!\d )\(){1,80}\n?=[ *$]*+(?![\d.,]++ ?[-+*/×x] ?\d))?"
# After an answer's line, a blank line or one of these words shows that the rest only explains it.
_EXPLANATION = r"\n[ \r*]*+(?:\n|(?:Because|Check|Explanation|Here|Reason(?:ing)?|Since|That|This|Working)\b)"
_DIGITS = r"\d[\d.,/]*+"

# The ways to state an answer outright, strongest first. The last statement of a kind counts.
STATEMENTS: Extraction = (
    Pattern(rf"(?s)\A.*\\(?:boxed|fbox) ?\{{({_BRACED})\}}"),
    # "#### 18", but not a heading such as "#### 1. Count".
    Pattern(
        r"(?s)\A.*(?<!#)#### *+"
        r"((?:[^\s\w#]|\\d?frac){0,4}\d(?:[^\nA-Za-z#]*+(?=\n)|(?!\d*+[.)] )[^\n#]*+\s*+\Z))"
    ),
    Pattern(rf"(?s)\A.*{_ANSWER_IS}{_MARKUP}{QUALIFIER}{_WORKING}({EXPRESSION})"),
)

NUMBER: Extraction = (
    *VISIBLE,
    *STATEMENTS,
    # The only number on an "Answer:" line.
    Pattern(rf"(?s)\A(?:.*\n)?[ #*]*+{ANSWER}\**+[:：]([^\d\n]*+{_DIGITS}[^\d\n]*+){_EXPLANATION}"),
    *MARKED,
    # A number that is the whole first line.
    Pattern(rf"\A\s*+([-−$*]*+{_DIGITS}[%*.]*+)[ \r]*+{_EXPLANATION}"),
    # A number in bold on the last line, unless more working follows it.
    Pattern(
        rf"(?s)\A.*(?<![\w*])\*\*([-−$]?{_DIGITS}(?<!\.)[^\d\n*:]{{0,20}})\*\*"
        r"(?>(?:(?!\b(?i:so|then|gives|leaves|makes)\b)[^\n=*])*)\s*+\Z"
    ),
    # Without a closing remark in brackets, as in "64 (8 boxes of 8)".
    Pattern(r"(?s)\A(.*\d[^\d\n(=:]{0,30}(?<![-+*/×])) \([^()\n]*+\)[.\s]*+\Z"),
    # The last number.
    Pattern(rf"{_START}({EXPRESSION}){_NO_MORE_NUMBERS}", required=True),
)
