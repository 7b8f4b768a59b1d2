"""Moves on the guide: a line for each label or JSON field, written from its train rows."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from see_local.program import Prompt, Request, Row, normalize
from see_local.program.reading.tags import tags_in
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.metrics.json_fields import compared
from see_local.search.budget.lengths import Sizer
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Candidate, Draft, Edit, Ledger
from see_local.search.mistakes import Mistakes, as_text, option_named
from see_local.search.pool import Pool
from see_local.search.proposing.metaprompt import ask, clip
from see_local.search.proposing.proposers import Proposers
from see_local.search.recipe import move
from see_local.search.sampling import Sampler

LINE_TOKENS = 48
TYPICAL_LINE = "word " * 14
GUIDE_SHARE, ROWS_SHARE = 0.35, 0.1  # Of the budget, at most: for a whole guide, and for the rows it shows.


class Case(NamedTuple):
    row: Row
    value: str = ""  # Left out where all the cases have the same one.


Subjects = dict[str, list[Case]]  # Labels or fields.


@move("guide")
def write(
    pool: Pool,
    baseline: Candidate,
    sampler: Sampler,
    evaluator: Evaluator,
    mistakes: Mistakes,
    proposers: Proposers,
    budget: Budget,
    sizer: Sizer,
    ledger: Ledger,
    also_for_baseline: bool = False,
) -> Iterator[Draft]:
    """The lines that a guide lacks. If not all are affordable, those with the most mistakes are written."""
    best, has_fields, limits = pool.best, evaluator.metric.has_fields, proposers.limits
    subjects = _fields(sampler) if has_fields else _labels(best, sampler)
    wrong = Counter(
        each.field or normalize(each.tag or each.wanted) for each in mistakes.everywhere(best.program)
    )
    counts = {name: wrong[name if has_fields else normalize(name)] for name in subjects}
    lacking = [name for name in subjects if name not in dict(best.prompt.guide)]
    # Labels compete, so each needs a line. A field that is always right needs none.
    lacking = sorted((name for name in lacking if counts[name] or not has_fields), key=lambda n: -counts[n])
    evidence = max(
        limits.evidence // 8, int(min(limits.evidence, budget.tokens(ROWS_SHARE) / (len(lacking) or 1)))
    )
    # A heading suits labels that are topics. If that has failed, a line says what calls for the label.
    has_failed = ledger.proposed[write.name] and not best.prompt.guide
    style = "field" if has_fields else "label" if has_failed else "heading"
    filled, edits = best.prompt, list[Edit]()
    for name in lacking if any(counts.values()) else ():
        rows = {"cases": subjects[name][: limits.mistakes + 2]}
        values = {"subject": name, "instruction": best.prompt.wording}
        request = partial(_ask, style, proposers.seed("guide"), rows, values)
        edits.append(_edit(name, proposers.fitted(request, evidence)))
        filled = with_line(name, filled, TYPICAL_LINE)
        price = budget.writing([Draft(best.program, edits=tuple(edits))])
        if price > GUIDE_SHARE or not sizer.fits(baseline.program.edit(instruction=filled.instruction)):
            edits.pop()
            break
    for parent in dict.fromkeys([baseline, best] if also_for_baseline else [best]) if edits else ():
        yield Draft(parent.program, (parent,), tuple(edits))


@move("sharpen")
def sharpen(pool: Pool, sampler: Sampler, mistakes: Mistakes, proposers: Proposers) -> Iterator[Draft]:
    """New lines for two labels that are mixed up, written from the rows of both, the missed ones first."""
    best = pool.best
    subjects, missed = _labels(best, sampler), mistakes.of(best)
    guided = {normalize(name): name for name, _ in best.prompt.guide if name in subjects}
    pairs = ({normalize(each.wanted), normalize(each.given)} for each in mistakes.everywhere(best.program))
    confused = Counter(tuple(sorted(pair)) for pair in pairs if len(pair & guided.keys()) == 2)
    for pair, _ in confused.most_common():
        names, shown, edits = [guided[label] for label in pair], proposers.limits.mistakes + 2, []
        cases = {
            name: sorted(subjects[name], key=lambda case: case.row not in missed)[:shown] for name in names
        }
        for name, other in (names, names[::-1]):
            rows = {"cases": cases[name], "others": cases[other]}
            request = partial(_ask, "sharpen", proposers.seed("sharpen"), rows, {})
            edits.append(_edit(name, proposers.fitted(request)))
        yield Draft(best.program, (best,), tuple(edits))


def _labels(member: Candidate, sampler: Sampler) -> Subjects:
    """None if they are the letters of options, which mean something else in each row."""
    rows, labels = sampler.covering_order(), member.program.decoding.known_labels
    if tags := member.program.decoding.tags:
        marks = {row: tags_in(row.answer, tags) for row in sorted(rows, key=lambda row: len(row.answer))}
        cases = {tag: [Case(row) for row in marks if marks[row][place]] for place, tag in enumerate(tags)}
        return {tag: own for tag, own in cases.items() if own}
    if not labels or 2 * sum(bool(option_named(row.answer, row)) for row in rows) > len(rows):
        return {}
    spellings = {normalize(choice): choice for choice in member.program.decoding.choices}
    subjects: Subjects = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.answer):
        subjects[spellings.setdefault(normalize(row.answer), row.answer)].append(Case(row))
    return subjects


def _fields(sampler: Sampler) -> Subjects:
    """Each field's cases show every value once before they show any twice."""
    values = defaultdict[str, dict[str, list[Case]]](dict)
    for row in sampler.covering_order():
        for field in compared(row, row.answer):
            values[field.path].setdefault(value := as_text(field.wanted), []).append(Case(row, value))
    laps = {path: itertools.zip_longest(*cases.values()) for path, cases in values.items()}
    return {path: [case for lap in own for case in lap if case] for path, own in laps.items()}


def _edit(subject: str, request: Request) -> Edit:
    return Edit(request, part="line", put=partial(with_line, subject))


def with_line(subject: str, prompt: Prompt, line: str) -> Prompt:
    return prompt.with_guide(dict(prompt.guide) | {subject: line})


def _ask(name: str, seed: int, rows: dict[str, list[Case]], values: dict[str, str], width: int) -> Request:
    def shown(case: Case) -> str:
        return f"- {clip(case.row.text, width)}" + (case.value and f"\nValue: {clip(case.value, width)}\n")

    listed = {key: "\n".join(map(shown, cases)).rstrip() for key, cases in rows.items()}
    return ask(name, LINE_TOKENS, seed, **listed, **values)
