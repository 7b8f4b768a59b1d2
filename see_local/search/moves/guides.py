"""Moves on the guide: a line for each label or JSON field, written from its train rows."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from see_local.program import Prompt, Request, Row, normalize
from see_local.program.reading.tags import tags_in
from see_local.scoring.metrics.json_fields import compared
from see_local.search.ledger import Draft, Edit
from see_local.search.mistakes import as_text, option_named
from see_local.search.proposing.metaprompt import ask, clip
from see_local.search.recipe import answering, move
from see_local.search.state import Search

LINE_TOKENS = 48
TYPICAL_LINE = "word " * 14
GUIDE_SHARE, ROWS_SHARE = 0.35, 0.1  # Of the budget, at most: for a whole guide, and for the rows it shows.

Shown = tuple[Row, str]  # A row and its value, which is left out where all the rows have the same one.
Subjects = dict[str, list[Shown]]  # Labels or fields.


@move("guide", answering)
def write(search: Search, name: str, also_for_start: bool = False) -> Iterator[Draft]:
    """The lines that a guide lacks. If not all are affordable, those with the most mistakes are written."""
    best, prompt, has_fields = search.best, search.best.prompts[name], search.evaluator.metric.has_fields
    subjects, limits = _fields(search) if has_fields else _labels(search), search.proposers.limits
    mistakes = search.mistakes.everywhere(best.program)
    wrong = Counter(each.field or normalize(each.tag or each.wanted) for each in mistakes)
    counts = {subject: wrong[subject if has_fields else normalize(subject)] for subject in subjects}
    # Labels compete, so each needs a line. A field that is always right needs none.
    lacking = [
        each for each in subjects if each not in dict(prompt.guide) and (counts[each] or not has_fields)
    ]
    affordable = search.budget.tokens(ROWS_SHARE) / (len(lacking) or 1)
    evidence = max(limits.evidence // 8, int(min(limits.evidence, affordable)))
    # A heading suits labels that are topics. If that has failed, a line says what calls for the label.
    has_failed = search.ledger.proposed[write.name] and not prompt.guide
    style = "field" if has_fields else "label" if has_failed else "heading"
    filled, edits = prompt, list[Edit]()
    for subject in sorted(lacking, key=lambda each: -counts[each]) if any(counts.values()) else ():
        values = {"subject": subject, "instruction": prompt.wording}
        request = partial(ask, style, LINE_TOKENS, search.proposers.seed("guide"), **values)
        edit = _line(search, subject, request, {"cases": subjects[subject]}, evidence)
        filled = with_line(subject, filled, TYPICAL_LINE)
        fits = search.sizer.fits(search.start.program.edited(name, instruction=filled.instruction))
        if not fits or search.budget.writing([best.with_edits(name, *edits, edit)]) > GUIDE_SHARE:
            break
        edits.append(edit)
    for parent in dict.fromkeys([search.start, best] if also_for_start else [best]) if edits else ():
        yield parent.with_edits(name, *edits)


@move("sharpen", answering)
def sharpen(search: Search, name: str) -> Iterator[Draft]:
    """New lines for two labels that are mixed up, written from the rows of both, the missed ones first."""
    best, subjects, missed = search.best, _labels(search), search.mistakes.of(search.best)
    guided = {normalize(label): label for label, _ in best.prompts[name].guide if label in subjects}
    cases = {key: sorted(subjects[guided[key]], key=lambda shown: shown[0] not in missed) for key in guided}
    pairs = ({normalize(m.wanted), normalize(m.given)} for m in search.mistakes.everywhere(best.program))
    confused = Counter(tuple(sorted(pair)) for pair in pairs if len(pair & guided.keys()) == 2)
    for pair, _ in confused.most_common():
        edits = []
        for own, other in (pair, pair[::-1]):
            request = partial(ask, "sharpen", LINE_TOKENS, search.proposers.seed("sharpen"))
            edits.append(_line(search, guided[own], request, {"cases": cases[own], "others": cases[other]}))
        yield best.with_edits(name, *edits)


def with_line(subject: str, prompt: Prompt, line: str) -> Prompt:
    return prompt.with_guide(dict(prompt.guide) | {subject: line})


def _labels(search: Search) -> Subjects:
    """None if they are the letters of options, which mean something else in each row."""
    rows, decoding = search.sampler.covering_order(), search.baseline.decoding
    if tags := decoding.tags:
        marks = {row: tags_in(row.answer, tags) for row in sorted(rows, key=lambda row: len(row.answer))}
        cases = {tag: [(row, "") for row in marks if marks[row][place]] for place, tag in enumerate(tags)}
        return {tag: own for tag, own in cases.items() if own}
    if not decoding.labels or 2 * sum(bool(option_named(row.answer, row)) for row in rows) > len(rows):
        return {}
    spellings = {normalize(choice): choice for choice in decoding.choices}
    subjects: Subjects = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.answer):
        subjects[spellings.setdefault(normalize(row.answer), row.answer)].append((row, ""))
    return subjects


def _fields(search: Search) -> Subjects:
    """Each field's rows show every value once before they show any twice."""
    values = defaultdict[str, Subjects](dict)
    for row in search.sampler.covering_order():
        for field in compared(row, row.answer):
            values[field.path].setdefault(value := as_text(field.wanted), []).append((row, value))
    layers = {path: itertools.zip_longest(*cases.values()) for path, cases in values.items()}
    return {path: [shown for layer in own for shown in layer if shown] for path, own in layers.items()}


def _line(
    search: Search, subject: str, request: partial[Request], lists: Subjects, evidence: int = 0
) -> Edit:
    """The request gets the first few rows of each list, under that list's name."""

    def listed(rows: list[Shown], width: int) -> str:
        return "\n".join(
            f"- {clip(row.text, width)}" + (value and f"\nValue: {clip(value, width)}\n")
            for row, value in rows[: search.proposers.limits.mistakes + 2]
        ).rstrip()

    fitted = search.proposers.fitted(
        lambda width: request(**{k: listed(lists[k], width) for k in lists}), evidence
    )
    return Edit(fitted, part="line", put=partial(with_line, subject))
