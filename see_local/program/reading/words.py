# ruff: noqa: RUF001
"""Where words begin and end in any script, and which words are negated. All text here is normalized."""

import re
import unicodedata
from functools import cache

# A character of a script that puts no spaces between words.
_KATAKANA = "ァ-ヺー-ヿㇰ-ㇿ㋐-㋾㌀-㍗ｦ-ﾝ"
_HAN = r"\u2e80-\u2fdf々〇〡-〩〸-〻\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_THAI_TO_KHMER = (
    r"\u0e01-\u0e3a\u0e40-\u0fd4\u1000-\u109f\u1780-\u17ff\u19e0-\u19ff\ua9e0-\ua9fe\uaa60-\uaa7f"
)
UNSPACED = f"[{_HAN}ぁ-ゖゝ-ゟ{_KATAKANA}{_THAI_TO_KHMER}]"
_HANGUL = r"[\u1100-\u11ff\u3131-\u318e\uac00-\ud7a3]"
_MARK = r"[\p{M}]"  # A combining mark. `_compiled` spells these out.
# A letter, digit or combining mark of any other script.
_LETTER = rf"(?:(?!{UNSPACED})[\w\p{{M}}\u200c\u200d])"
_SUFFIX = r"[+#*♯♭′]"  # It makes another word, as in C++, C# and A*.
_AFTER_SUFFIX = "(?:" + "|".join(f"(?<={_LETTER}{_SUFFIX * count})" for count in (1, 2, 3)) + ")"
_NUMERAL = "[〇零一二三四五六七八九十百千万亿]"
_KOREAN_PARTICLE = "[은는이가을를에의와과로으도만입인예였라]"

# Each of these matches at a place that is inside a word or a number.
_INSIDE = [
    f"(?={_MARK})",
    rf"(?<={_LETTER})(?={_LETTER})",
    f"(?:(?<={_LETTER})|{_AFTER_SUFFIX})(?={_SUFFIX})",
    rf"(?<={_LETTER})(?=-(?!-)|\.{_LETTER}|'t\b)",  # A-, e-mail, node.js, can't.
    rf"(?<=(?<!-)-|(?<!\.)\.)(?={_LETTER})",  # -7, non-urgent, .5, .net.
    rf"(?<={_LETTER})(?=-\d)|{_AFTER_SUFFIX}(?=\d)",
    r"(?<=\d)(?=[,:/]\d)|(?<=\d[,:/])(?=\d)",  # 1,200, 3:30, 3/4.
    rf"(?<={_NUMERAL})(?={_NUMERAL})",
    f"(?<=[{_KATAKANA}])(?=[{_KATAKANA}])",
    r"(?<=[เแโใไ])|(?=[ะาำ])",  # Thai vowels that are written beside their consonant.
]
_NOT_INSIDE = f"(?!{'|'.join(_INSIDE)})"
# Arabic attaches a conjunction or a preposition to a word's article, and Korean a particle to its end.
_WORD_START = rf"{_NOT_INSIDE}|(?<=\b[وفبك])(?=ال)"
_WORD_END = rf"{_NOT_INSIDE}|(?={_KOREAN_PARTICLE})|(?<=[a-z\d])(?={_HANGUL})"

_NOT = "not|cannot|never|no|neither|nor|rather than|instead of|nicht|keine?|pas|non|não|не|ليست?|غير"
_FILLER = "an?|the|be|very|really|es|é|une?|eine?"
_NOT_BEFORE = rf"""(?x)(?:
      (?: (?<!{_LETTER})(?:{_NOT.replace(" ", "[ ]")}) | n't ) (?:[ ](?:{_FILLER})){{0,2}} [ ]?["'(]?
    | (?: 不[是太]? | 没有? | (?<![{_HAN}])非 | [并是]非 | ไม่(?:ใช่)? ) ["'(]?
    )\Z"""
_NOT_AFTER = r"""["')]?(?:(?:では|じゃ)(?:な[いく]|ありません)|[이가] 아[니닙닌]| नहीं(?![\w\p{M}]))"""
_LONGEST_NEGATION = 32  # Characters.

_WORD = rf"""(?x)
      (?<!{_LETTER}) -? \.? \d++ (?:[.,]\d++)*+ {_LETTER}*+     # A number, with its sign.
    | {_LETTER}++ (?: (?:{_SUFFIX}++|-) (?!{_LETTER}|-) )?
    | (?={UNSPACED}) [\w\p{{M}}] {_MARK}*+                      # A character counts as a word.
    """
_EMPHASIS = rf"(?<!{_LETTER})(?<!\*)(\*{{1,3}})([^\s*][^*]*+\*?)\1(?!\*)"


def words_in(text: str) -> list[str]:
    return _compiled(_WORD).findall(text)


def places_of(phrase: str, text: str) -> list[tuple[int, int]]:
    """The start and end of each occurrence that is not part of a longer word or number."""
    if phrase == text:
        return [(0, len(text))]
    places, starts, ends = [], _compiled(_WORD_START), _compiled(_WORD_END)
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        if starts.match(text, start) and ends.match(text, start + len(phrase)):
            places.append((start, start + len(phrase)))
        start = text.find(phrase, start + 1)
    return places


def is_negated(text: str, start: int, end: int) -> bool:
    before = _compiled(_NOT_BEFORE).search(text, max(0, start - _LONGEST_NEGATION), start)
    return bool(before or _compiled(_NOT_AFTER).match(text, end))


def without_emphasis(text: str) -> str:
    """Drop asterisks that come in pairs. Any that remain are part of a word."""
    return _compiled(_EMPHASIS).sub(r"\2", text) if "*" in text else text


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use, since these take a while. Python's `re` has no class for combining marks."""
    return re.compile(pattern.replace(r"\p{M}", _marks()))


@cache
def _marks() -> str:
    marks = {code for code in range(0x1F000) if unicodedata.category(chr(code)).startswith("M")}
    firsts, lasts = (sorted(code for code in marks if code + step not in marks) for step in (-1, 1))
    return "".join(f"{first:c}-{last:c}" for first, last in zip(firsts, lasts, strict=True))
