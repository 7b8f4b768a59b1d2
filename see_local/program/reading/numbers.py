# ruff: noqa: RUF001
"""The ways to write a number, and the patterns that find the one that a reply gives as its answer."""

import re

from .extraction import ANSWER, MARKED, VISIBLE, Extraction, Pattern

MINUS = "-−‐‑‒–—﹣－"
CURRENCY = r"(?:\\?[$¢-¥₠-₿฿＄￥])"
VULGAR = "¼-¾⅐-⅞"  # Fractions that are one character.
# Words that multiply a number, each with its power of ten.
SCALES = {"k": 3, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
SCALES |= {"千": 3, "万": 4, "萬": 4, "百万": 6, "千万": 7, "亿": 8, "億": 8, "万亿": 12}

_SIGN = rf"[{MINUS}+]"
_POINT = "[.．٫]"
# Between thousands: a comma, a space or an apostrophe, in text or in LaTeX.
_GROUPING = r"(?:[, _'’٬\u00a0\u2009\u202f]|(?<=[０-９])，|\{,\}|\\,|,\\!)"
# 12,34,567 as in India, or 1,234,567.
_GROUPED = rf"(?!0)\d{{1,3}}(?:(?:,\d\d){{1,8}},\d{{3}}|(?:{_GROUPING}\d{{3}}(?!\d)){{1,20}})(?!\d)"
# 1.234,5 or 1.234.567 or 2,5. A comma before exactly three digits is not a decimal comma, except after 0.
CONTINENTAL = (
    r"(?:[1-9]\d{0,2}(?:(?:[. \u00a0\u202f]\d{3}){1,20},\d++|(?:\.\d{3}){2,20})"
    r"|0,\d++|\d++,(?!\d{3}(?!\d))\d++)(?![.,]?\d)"
)
_DECIMAL = rf"(?>{CONTINENTAL}|(?:{_GROUPED}|\d++)(?:{_POINT}\d++)?|{_POINT}\d++)"

_PART = rf"(?:{_GROUPED}|\d++(?:\.\d++)?)"  # Of a fraction.
_LATEX_PART = rf"\{{ ?{_SIGN}?\d++(?:\.\d++)? ?\}}"
_FRACTION = (
    rf"(?:(?P<whole>\d++)(?: and | |(?=[\\{VULGAR}])))?"  # The 1 of 1 1/2.
    rf"(?:(?P<vulgar>[{VULGAR}])"
    rf"|(?P<ratio>{_PART} ?[/⁄／] ?{_SIGN}?{_PART})"
    rf"|\\[dt]?frac(?P<latex>{_LATEX_PART}{_LATEX_PART}|\d\d))"
)

_INTEGER = rf"{_SIGN}?\d++"
_POWER = rf"(?:(?:\^|\*\*)(?:\{{{_INTEGER}\}}|\({_INTEGER}\)|{_INTEGER})|[⁻⁺]?[⁰¹²³⁴-⁹]++)"
_TIMES = r" ?(?:[×xX*·⋅]|\\times|\\cdot) ?"
_EXPONENT = rf"(?:[eE]|{_TIMES}10(?={_POWER}))(?P<exponent>{_POWER}|{_INTEGER})"  # e-5 or × 10^-5.
_SCALE = "|".join(sorted(SCALES, key=len, reverse=True))

NOTATION = (
    rf"(?P<sign>{_SIGN}|[Nn]egative |负)?(?:{CURRENCY} ?(?=[\d.]))?"
    rf"(?:{_FRACTION}|10(?P<power>{_POWER})|(?P<decimal>{_DECIMAL})(?:{_EXPONENT})?)"
    rf"(?: ?(?P<scale>{_SCALE})(?![A-Za-zΩ克米瓦卡]))?"  # Not the start of a unit, as in kg or 千克.
    r"(?P<percent>\s?(?:\\?[%％٪]|per ?cent\b))?"
)
"""One number. Its groups are named, for reading its value."""

# A term keeps a root, a power or π, so that its digits are not mistaken for its value.
_UNNAMED = re.sub(r"\?P<\w+>", "?:", NOTATION)
_TERM = rf"(?:√|\\sqrt\{{)?(?>{_UNNAMED})(?:{_POWER}| ?(?:π|\\pi))?"
_JOINER = (
    r"(?:[.,:]|(?<=[千万亿])|(?=[√\\])"  # A date, a time or a version; 3万5千; 2√3.
    rf"| ?[{MINUS}+±~～*/×x÷] ?| ?\\(?:times|cdot) ?| ?[到至] ?"  # A sum or a range.
    r"|,? or (?:maybe )?| ?或者? ?|(?:,| or| and) ?[a-z] ?= ?)"  # Several answers.
)
# "10 to " or "between 10 and ". "From 10 to 15" is no range: it ends at 15.
_RANGE_START = rf"(?<![Ff]rom )(?<![Ff]rom \$){CURRENCY}?\d[\d.,]{{0,20}}%? to |(?<=etween )\S{{1,20}} and "

EXPRESSION = rf"(?>(?:{_RANGE_START})?{_TERM}(?:{_JOINER}{_TERM}){{0,8}})"
"""A number, or several that belong together. Those are kept whole, so that none of them is taken alone."""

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
