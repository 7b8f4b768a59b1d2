"""Signs in the test pass that a score is not what it seems."""

from collections import Counter
from collections.abc import Iterator

from see_local.program import Program, normalize
from see_local.scoring.labels import LabelScore, scores_of
from see_local.scoring.verdict import TestPass, Verdict

NAMES = {"best": "best prompt", "baseline": "starting prompt", "reference": "reference"}
FAILURES = {"truncated": "cut off", "invalid": "invalid", "too_long": "too long", "refused": "refused"}
COLLAPSED, EXCESS = 0.9, 0.1  # One answer has this share of the replies, and this much more than it should.
SHARP = 0.2  # A difference between two programs' rates of one failure.
FEW_DEV_ROWS = 20
NAMED = 5  # Labels in a message.
QUOTED = 60  # Characters of an answer in a message.


def symptoms(test: TestPass, verdict: Verdict) -> Iterator[str]:
    for role in dict.fromkeys([verdict.recommended, "best"]):
        if role == verdict.recommended or test.programs.best != getattr(test.programs, verdict.recommended):
            program = getattr(test.programs, role)
            yield from _collapse(test, program, NAMES[role])
            yield from _labels_never_given(test, program, NAMES[role])
    if misses := test.misses(getattr(test.programs, verdict.recommended)):
        named = ", ".join(row.source for row in misses[:NAMED]) + (" and more" if len(misses) > NAMED else "")
        yield f"The {NAMES[verdict.recommended]} misses {len(misses):,} of the must-pass rows: {named}."
    yield from _uneven_failures(test)
    yield from _one_verdict(test, verdict)
    if len(test.dev) < FEW_DEV_ROWS and test.programs.best.shipped != test.programs.baseline.shipped:
        yield (
            f"The best prompt was chosen on only {len(test.dev)} dev rows, so a better one may have been "
            "missed. A larger budget or more rows would help."
        )


def scores_by_label(test: TestPass, program: Program) -> dict[str, LabelScore]:
    cells = zip(test.test, test.cells(program), strict=True)
    return scores_of([(row, cell.prediction.answer, cell.score) for row, cell in cells], program.decoding)


def _collapse(test: TestPass, program: Program, name: str) -> Iterator[str]:
    canonical, rows = test.evaluator.metric.canonical, len(test.test)
    answers = Counter(normalize(canonical(cell.prediction.answer or "")) for cell in test.cells(program))
    [(answer, count)] = answers.most_common(1)
    [(_, due)] = Counter(normalize(canonical(row.answer)) or row for row in test.test).most_common(1)
    if answer and (count == rows > due or count >= max(COLLAPSED * rows, due + EXCESS * rows)):
        quoted = answer if len(answer) <= QUOTED else f"{answer[:QUOTED]}…"
        yield f"The {name} gave the same answer on {count:,} of {rows:,} {test.rows_name}: {quoted!r}."


def _labels_never_given(test: TestPass, program: Program, name: str) -> Iterator[str]:
    scores = scores_by_label(test, program)
    if missing := [label for label in scores if not scores[label].given]:
        named = ", ".join(map(repr, missing[:NAMED])) + (" and more" if len(missing) > NAMED else "")
        rows = sum(scores[label].rows for label in missing)
        share = f"{len(missing):,} of the {len(scores):,} labels"
        yield f"The {name} never gave {share}, which {rows:,} of the {test.rows_name} have: {named}."


def _uneven_failures(test: TestPass) -> Iterator[str]:
    counts = {role: test.evaluator.failures(getattr(test.programs, role), test.test) for role in NAMES}
    for status, failed in FAILURES.items():
        rates = {NAMES[role]: counts[role][status] / len(test.test) for role in counts}
        most, least = max(rates, key=rates.__getitem__), min(rates, key=rates.__getitem__)
        if rates[most] - rates[least] >= SHARP:
            yield (
                f"{rates[most]:.0%} of the {test.rows_name} were {failed} with the {most}, and "
                f"{rates[least]:.0%} with the {least}. Those rows score 0, "
                "so the scores differ partly for that reason."
            )


def _one_verdict(test: TestPass, verdict: Verdict) -> Iterator[str]:
    cells = (cell for program in test.programs for cell in test.cells(program) if cell.status == "ok")
    scores = {cell.score for cell in cells}
    if scores == {1}:  # Every prompt may be good, but the constant answer can't be.
        scores.update(verdict.constant[:, 0] if test.commonest else ())
    if test.evaluator.metric.uses_judge and len(scores) == 1:
        yield (
            f"The judge {'passed' if scores.pop() else 'failed'} every reply, so the scores say nothing. "
            "Make the rubric more specific, or use a larger model as the judge."
        )
