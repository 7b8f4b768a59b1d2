# ruff: noqa: RUF001
"""Finds the letter that a reply picks, and ignores letters that it only mentions."""

from .extraction import ANSWER, VISIBLE, Extraction, Pattern
from .text import FENCE, FENCE_OPENING

# A letter on its own.
_CAPITAL = "[A-ZＡ-Ｚ]"
_ANY_CASE = "[A-Za-zＡ-Ｚａ-ｚ]"
_IN_WORD = r"[\dA-Za-zÀ-ӿ]"
# "A" or "I" before a word is the article or the pronoun, unless that word could only follow a letter.
_ARTICLE = r"""[Aa] [*"“$]*+(?!(?:because|since|as|is|and|or|but|which|would|seems|fits|not)\b)[\dA-Za-z]"""
_PRONOUN = r"[Ii](?: |, (?=[a-z]))\**+(?!(?:because|since|is|or|not)\b)[A-Za-z]"
_LETTER = (
    rf"(?<!{_IN_WORD})(?!{_ARTICLE}|{_PRONOUN}){_ANY_CASE}"
    rf"(?!{_IN_WORD}|[+#]|[-'’][A-Za-z]|\.[A-Za-z]\.)"  # Not C++, X-ray, I'm or e.g.
)

# What may stand around a letter: brackets, quotes, emphasis, LaTeX, or the word "option".
_OPTION = r"(?:(?i:(?:the )?(?:option|choice|letter)) |选项 ?)"
_OPEN = rf"""(?>(?:[ *_`$"'“‘「(\[{{（【]|\\(?:text|textbf|mathbf|mathrm)?[{{(\[]|{_OPTION}){{0,10}})"""
_CLOSE = r"""(?>(?:[*_`$"'”’」)\]}）】]|\\[)\]]|选项){0,8})"""
_LINE_END = r"[.。!]?[ *\r]*+(?:\n|\Z)"
_REASON = r" (?:because|since|as)\b"

# What follows a letter that is ruled out, picked, or only discussed.
_DENIED = (
    rf"{_CLOSE}(?:[?？]| ?(?:是?错|不对|不正确|不是)|(?i: (?:is|are|was|seems|would be|can|does)"
    r"(?:n?['’]t| ?not| (?:\w+ly |also )?(?:wrong|incorrect|false|ruled out))\b))"
)
_PRAISED = (
    rf"{_CLOSE}(?: (?:is|seems|would be|must be) (?:\w+ly )?(?:correct|right"
    r"|(?:the|my) (?:\w+ )?(?:answer|choice|option|one|fit)(?! (?:that|which|for|if))"
    rf"|(?:the )?best(?={_LINE_END}|,|{_REASON}))\b| (?:best fits|fits best)| ?是?(?:正确|对的))"
)
_DISCUSSED = rf"{_CLOSE} (?:is|was|would|could|might|seems|looks|says|means|mentions|talks|refers)\b"
_NO_COMMENT = rf"(?!{_DENIED}|{_DISCUSSED})"

# What follows a letter if the reply picks another one too.
_OR = r"(?:[.,]? (?i:or)(?: maybe| possibly| perhaps)? |,? (?:maybe|and/or) | ?(?:[/或]|或者|还是) ?)"
_AND = r"(?:,? (?:and(?: also)?|&) | ?[,;+、，和与] ?)"
_SECOND_PICK = "|".join(
    [
        rf"{_CLOSE}{_OR}{_OPEN}{_LETTER}",
        rf"{_CLOSE}{_AND}{_OPEN}{_LETTER}(?!(?:{_AND}{_CAPITAL}){{0,4}}(?:{_DENIED}|{_DISCUSSED}))",
        rf"{_CLOSE}\s{{1,4}}{_OPEN}{_CAPITAL}{_CLOSE}{_LINE_END}",  # (A) (B)
        rf"[).:][^\n.]{{1,60}}? (?:or|and) {_OPEN}{_CAPITAL}(?=[).:]){_NO_COMMENT}",  # (A) cats or (B) dogs
        rf"[^\n]{{0,120}}?(?<!{_IN_WORD}){_CAPITAL}{_CLOSE} is (?:also (?:correct|right)|correct too)",
    ]
)
# What follows a letter if the reply only lists the options, on the next line or on the same one.
_NEXT_OPTION = rf"(?:[^\n]*+\s*+{_OPEN}|[).][^\n.]{{0,60}}?(?<!not) \(?){_CAPITAL}[.):]{_NO_COMMENT}"

# A marked letter, such as "(B)", "B)", "option B" or a line that starts with "B.", which is not ruled out.
_MENTION = (
    r"(?<![Nn]ot )(?<!n't )(?<!nor )(?<!than )"
    rf"(?:[(（](?={_CAPITAL}[)）])|\*\*(?={_CAPITAL}[*.)])|{_OPTION}|\n[-* ]{{0,4}}(?={_CAPITAL}[.):])"
    rf"|(?<= )(?={_CAPITAL}\))){_LETTER}(?!{_DENIED})"
)

# Words that cast doubt on the rest of their clause.
_DOUBT = (
    r"(?i:(?:n['’]t|not) (?:think|believe|say|sure)|(?:might|may) (?:think|say)|\bneither\b"
    r"|\b(?:if|whether|suppose|assume) (?:the (?:\w+ )?answer|it)\b"
    r"|(?:wrong|incorrect) (?:answer|option|choice)"
    r"|(?:n['’]t|not|never) (?:choose|pick|select|go)|不[应能会该]{0,2}选)"
)
# All the text up to some place in a clause, with no doubt in that clause so far. Later clauses come first.
_BREAKS = r"\n.,;!?。，；"
_CLAUSE = rf".*(?:\A|[{_BREAKS}]|\bbut )(?:(?!{_DOUBT}|\bbut )[^{_BREAKS}])*?"

# Words that state an answer.
_THE_ANSWER = (
    rf"(?:{ANSWER}(?i: to \w+ question| corr?e[ct]?t[ae])?"
    r"|(?i:(?:correct|right|best|my|final|the) (?:option|choice|one|pick)))"
)
_IS = (
    r"(?:(?i: (?:here )?(?:is|would be|must be|should be)(?: most)?(?: \w+ly| either| both)?\b)"
    r"| ?[:：=-]| (?:es|est|ist|é|è)(?: la)?\b|(?:应该)?[是为為]|[は은]| ?คือ| هي|(?=\r?\n))"
)
_I_CHOOSE = (
    r"(?i:\b(?:I|we|let['’]s)(?:['’](?:d|ll|m)| would| will| am)? "
    r"(?:choose|chose|choosing|pick|picking|select|selecting|say|go(?:ing)? (?:with|for)))\b"
)
_STATES = rf"""(?:{_THE_ANSWER}[*"]*+{_IS}|{_I_CHOOSE}|选择?(?!项)|<answer>)"""
_CONCLUDES = r"(?i:\b(?:it is|it['’]s|which is|that is|must be|so|therefore|thus|hence|but|I think)\b,?)"
_WEAK_CUE = r"(?:(?<!not )(?<!n't )\b(?:is|be|(?i:clearly|definitely|probably))|[:!]|(?<!不)是)"
_GAP = r"[*:：]{0,4}+\s*+"

# Where no words state the answer, the letter must be set apart from what follows it.
_SET_APART = rf"(?={_LETTER}(?:[).:*\]）]|{_CLOSE}(?:{_LINE_END}|[,，、：。]| [-–—(]|{_REASON})))"
_CLEAR_LETTER = rf"{_GAP}{_OPEN}(?={_CAPITAL}|.[)\]*]){_SET_APART}(?=.{_NO_COMMENT})"
# "(B)" ends a line, and not as in "look at (B)" or "not (B)".
_ONLY_NAMING = ["at", "of", "be", "out", "about", "not", "nor", "than", "unlike", "consider", "considered"]
_APPENDED = "".join(rf"(?i:(?<!\b{word}))" for word in _ONLY_NAMING)
_APPENDED += rf"(?<!n't) \((?={_CAPITAL}\){_LINE_END})"

# What comes before the picked letter, strongest first. The first of these that fits is used.
_LEAD_INS = [
    rf".*\\boxed ?{_OPEN}(?={_LETTER})",
    # "The answer is B", "I choose B".
    rf"{_CLAUSE}{_STATES}{_GAP}{_OPEN}(?={_LETTER}(?!{_DENIED}))",
    # "B is correct".
    rf"{_CLAUSE}(?={_LETTER}(?:{_CLOSE}{_OR}{_OPEN}{_LETTER})?{_PRAISED})",
    # The first line is the letter.
    rf"\s*+(?i:(?:output|option|choice)\**+:|answer )?[#>]*+{_OPEN}(?={_LETTER}{_CLOSE}{_LINE_END})",
    # A code block holds only the letter.
    rf".*(?<![`~]){FENCE_OPENING}{_OPEN}(?={_LETTER}{_CLOSE}(?:[.):][^\n]*+)?\s*+(?:{FENCE}|\Z))",
    # The last line is the letter.
    rf".*(?<=\S)(?<!\n{_CAPITAL})[ \t\r]*+\n\s*+{_OPEN}(?={_CAPITAL}{_CLOSE}[.。]?[\s`]*+\Z)",
    # The reply starts with the letter.
    rf"\s*+(?i:output:)?[#>-]*+{_OPEN}{_SET_APART}(?=.{_NO_COMMENT}(?!{_NEXT_OPTION}))",
    # "So it is (B)", if no other letter follows.
    rf"{_CLAUSE}{_CONCLUDES}{_CLEAR_LETTER}(?=.(?>(?:(?!{_MENTION}).){{0,400}})\Z)",
    # "The capital is (B) Paris", "Paris (B)" or "Clearly B", if the reply mentions no other letter.
    rf"(?>(?:(?!{_MENTION}|{_DOUBT}).)*?"
    rf"(?:{_WEAK_CUE}{_CLEAR_LETTER}|{_APPENDED}"
    rf"|(?<=[a-z]{{2}})[,.] (?={_CAPITAL}\.?\s*+\Z)))"
    rf"(?=.(?>(?:(?!{_MENTION}).)*)\Z)",
]

CHOICE: Extraction = (
    *VISIBLE,
    Pattern(rf"(?s)\A(?>{'|'.join(_LEAD_INS)})({_ANY_CASE})(?!{_SECOND_PICK})", required=True),
)
