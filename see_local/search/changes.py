"""Where each line of the winner's instruction came from, and what it did to the dev rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from see_local.program import MAIN, Row
from see_local.scoring.evaluator import Evaluator
from see_local.search.ledger import Candidate, Ledger


class Change(NamedTuple):
    """A candidate that brought new lines, beside its parent, on the dev rows that both were scored on."""

    move: str
    added: list[str]  # Only those that the winner still has.
    removed: list[str]
    rows: int
    fixed: list[Row]
    broken: list[Row]


def changes(winner: Candidate, ledger: Ledger, evaluator: Evaluator, dev: Sequence[Row]) -> Iterator[Change]:
    family = {each.id: each for each in ledger.lineage(winner)}
    unexplained = set(_lines(winner))
    for candidate in family.values():
        added = [line for line in _lines(candidate) if line in unexplained]
        unexplained -= set(added)
        if not (added and candidate.parents):
            continue
        parent = family[candidate.parents[0]]
        rows = evaluator.scored(parent.program, evaluator.scored(candidate.program, dev))
        before, after = (evaluator.cells[each.program] for each in (parent, candidate))
        fixed = [row for row in rows if after[row].score > before[row].score]
        broken = [row for row in rows if after[row].score < before[row].score]
        removed = [line for line in _lines(parent) if line not in _lines(candidate)]
        yield Change(candidate.move, added, removed, len(rows), fixed, broken)


def _lines(candidate: Candidate) -> list[str]:
    """A pipeline's lines start with their step's name, and a tool's description with the tool's."""
    return [
        f"[{step}] {line}" if step != MAIN else line
        for step, prompt in candidate.program.prompts.items()
        for line in [*prompt.instruction.splitlines(), *map(": ".join, prompt.descriptions)]
        if line.strip()
    ]
