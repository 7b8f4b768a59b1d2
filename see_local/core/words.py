# ruff: noqa: RUF001
"""Where words begin and end in any script, and which words are negated. All text here is normalized."""

import regex

# A character of a script that puts no spaces between words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
# A letter, digit or combining mark of any other script.
_LETTER = rf"[[\w\p{{N}}]--{UNSPACED}]"
_SUFFIX = r"[+#*♯♭′]"  # It makes another word, as in C++, C# and A*.
_NUMERAL = "[〇零一二三四五六七八九十百千万亿]"
_KOREAN_PARTICLE = "[은는이가을를에의와과로으도만입인예였라]"

# Each of these matches at a place that is inside a word or a number.
_INSIDE = [
    r"(?=\p{M})",
    rf"(?<={_LETTER})(?={_LETTER})",
    rf"(?<={_LETTER}{_SUFFIX}{{0,3}})(?={_SUFFIX})",
    rf"(?<={_LETTER})(?=-(?!-)|\.{_LETTER}|'t\b)",  # A-, e-mail, node.js, can't.
    rf"(?<=(?<!-)-|(?<!\.)\.)(?={_LETTER})",  # -7, non-urgent, .5, .net.
    rf"(?<={_LETTER})(?=-\d)|(?<={_LETTER}{_SUFFIX}{{1,3}})(?=\d)",
    r"(?<=\d)(?=[,:/]\d)|(?<=\d[,:/])(?=\d)",  # 1,200, 3:30, 3/4.
    rf"(?<={_NUMERAL})(?={_NUMERAL})",
    r"(?<=[\p{Katakana}ー])(?=[\p{Katakana}ー])",
    r"(?<=[เแโใไ])|(?=[ะาำ])",  # Thai vowels that are written beside their consonant.
]
_NOT_INSIDE = f"(?!{'|'.join(_INSIDE)})"
# Arabic attaches a conjunction or a preposition to a word's article, and Korean a particle to its end.
_WORD_START = regex.compile(rf"(?V1){_NOT_INSIDE}|(?<=\b[وفبك])(?=ال)")
_WORD_END = regex.compile(rf"(?V1){_NOT_INSIDE}|(?={_KOREAN_PARTICLE})|(?<=[a-z\d])(?=\p{{Hangul}})")

_NOT = "not|cannot|never|no|neither|nor|rather than|instead of|nicht|keine?|pas|non|não|не|ليست?|غير"
_FILLER = "an?|the|be|very|really|es|é|une?|eine?"
_NOT_BEFORE = regex.compile(
    rf"""(?V1x)(?<=
        (?: (?<!{_LETTER})(?:{_NOT.replace(" ", "[ ]")}) | n't ) (?:[ ](?:{_FILLER})){{0,2}} [ ]?["'(]?
      | (?: 不[是太]? | 没有? | (?<!\p{{Han}})非 | [并是]非 | ไม่(?:ใช่)? ) ["'(]?
    )"""
)
_NOT_AFTER = regex.compile(r"""["')]?(?:(?:では|じゃ)(?:な[いく]|ありません)|[이가] 아[니닙닌]| नहीं(?!\w))""")

_WORD = regex.compile(
    rf"""(?V1x)
      (?<!{_LETTER}) -? \.? \d++ (?:[.,]\d++)*+ {_LETTER}*+     # A number, with its sign.
    | {_LETTER}++ (?: (?:{_SUFFIX}++|-) (?!{_LETTER}|-) )?
    | [{UNSPACED}&&\w] \p{{M}}*+                                # A character counts as a word.
    """
)


def words_in(text: str) -> list[str]:
    return list(_WORD.findall(text))


def places_of(phrase: str, text: str) -> list[tuple[int, int]]:
    """The start and end of each occurrence that is not part of a longer word or number."""
    if phrase == text:
        return [(0, len(text))]
    places = []
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        if _WORD_START.match(text, start) and _WORD_END.match(text, start + len(phrase)):
            places.append((start, start + len(phrase)))
        start = text.find(phrase, start + 1)
    return places


def is_negated(text: str, start: int, end: int) -> bool:
    return bool(_NOT_BEFORE.match(text, start) or _NOT_AFTER.match(text, end))


_EMPHASIS = regex.compile(rf"(?V1)(?<!{_LETTER}|\*)(\*{{1,3}})([^\s*][^*]*+\*?)\1(?!\*)")


def without_emphasis(text: str) -> str:
    """Drop asterisks that come in pairs. Any that remain are part of a word."""
    return str(_EMPHASIS.sub(r"\2", text)) if "*" in text else text
