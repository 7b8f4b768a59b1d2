"""What a program's runs on the train rows show: its mistakes, and which of its prompts is to blame.

A proposer is shown these rows, and never dev rows.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from see_local.program import Program, Row, mentions, normalize, tags_in
from see_local.scoring import Cell, Evaluator
from see_local.scoring.metrics.structured import compared
from see_local.search.ledger import Candidate

FEW_EXAMPLES = 8
COMMON = 1 / 3  # Of the runs.

Run = tuple[Row, Cell]


class Mistake(NamedTuple):
    """A wrong answer, or one wrong field or tag of an answer."""

    row: Row
    wanted: str
    given: str
    field: str = ""
    feedback: str = ""
    tag: str = ""  # That is missing or not wanted.


class Mistakes:
    def __init__(self, evaluator: Evaluator, train: Sequence[Row]) -> None:
        self._evaluator, self._train = evaluator, train

    def probe(self, member: Candidate) -> Program:
        """The program that is run on train rows. If nearly all are its examples, the last ones are cut."""
        most = len(self._train) - len(self._train) // 8
        program = member.program
        return program.edited(program.last, examples=program.prompts[program.last].examples[:most])

    def tried(self, member: Candidate) -> dict[Row, Cell]:
        """The train rows that it has been run on so far."""
        cells = self._evaluator.cells[self.probe(member)]
        return {row: cells[row] for row in self._train if row in cells}

    def of(self, member: Candidate) -> dict[Row, Cell]:
        return {row: cell for row, cell in self.tried(member).items() if _is_mistake(cell)}

    def groups(self, member: Candidate) -> list[list[Mistake]]:
        """Mistakes of one kind, the largest group first. Those with no like are pooled by their field."""
        kinds = defaultdict[Hashable, list[Mistake]](list)
        for row, cell in self.of(member).items():
            for mistake in self._mistakes_in(row, cell, member.program):
                # An option's letter means something else in each row, so it says nothing of the mistake.
                is_label = member.program.decoding.labels and not option_named(mistake.wanted, row)
                confusion = mistake.field, normalize(mistake.wanted), normalize(mistake.given)
                kinds[confusion if is_label or mistake.field else ("", mistake.feedback)].append(mistake)
        groups = defaultdict[Hashable, list[Mistake]](list)
        for kind, alike in kinds.items():
            groups[kind if len(alike) > 1 else alike[0].field] += alike
        return sorted(groups.values(), key=len, reverse=True)

    def everywhere(self, program: Program) -> list[Mistake]:
        """On dev rows too. These may be counted, to find what is confused, but never shown."""
        wrong = ((row, cell) for row, cell in self._evaluator.cells[program].items() if _is_mistake(cell))
        return [each for row, cell in wrong for each in self._mistakes_in(row, cell, program)]

    def _mistakes_in(self, row: Row, cell: Cell, program: Program) -> Iterator[Mistake]:
        answer, tags = cell.prediction.answer, program.decoding.tags
        if self._evaluator.metric.has_fields and cell.status == "ok":
            for field in (each for each in compared(row, answer) if not each.right):
                yield Mistake(row, as_text(field.wanted), as_text(field.given), field.path)
        elif tags and answer:
            due, named = tags_in(row.answer, tags), tags_in(answer, tags)
            for tag, is_due, is_given in zip(tags, due, named, strict=True):
                if is_due != is_given:
                    feedback = f"{tag} is {'missing' if is_due else 'not wanted'}."
                    yield Mistake(row, row.answer, answer, feedback=feedback, tag=tag)
        else:
            given = answer or cell.prediction.reply.text.strip()
            feedback = "The reply was too long." if cell.status == "truncated" else cell.grade.feedback
            yield Mistake(row, row.answer, given, feedback=feedback)


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def option_named(answer: str, row: Row) -> str | None:
    """If the answer is the letter or number of one of the row's options, that option's text."""
    if len(marker := answer.strip("() ")) != 1:
        return None
    found = re.search(rf"(?m)^ *\(?{re.escape(marker)}[.):] +(.+)", row.text)
    return found and found[1].strip()


def _is_mistake(cell: Cell) -> bool:
    return cell.score < 1 and cell.status not in {"too_long", "refused"}


class Traces:
    def __init__(self, evaluator: Evaluator, train: Sequence[Row]) -> None:
        self._evaluator, self._train = evaluator, set(train)

    def without_dead_ends(self) -> list[Run]:
        """A run that passed through a dead end, such as "not found", can only end right by luck.

        A dead end is an output that many runs share, and after which they do worse than the others.
        """
        every = (run for cells in self._evaluator.cells.values() for run in cells.items())
        runs, dead_ends = [run for run in every if run[0] in self._train], set()
        outcomes = [cell.score == 1 or _reaches_answer(row, cell) for row, cell in runs]
        for traced, count in Counter(each for _, cell in runs for each in cell.prediction.trace).items():
            if COMMON * len(runs) < count < len(runs):
                shared = np.array([traced in cell.prediction.trace for _, cell in runs])
                if np.mean(outcomes, where=shared) < np.mean(outcomes, where=~shared) / 2:
                    dead_ends.add(traced)
        return [(row, cell) for row, cell in runs if dead_ends.isdisjoint(cell.prediction.trace)]

    def solved(self) -> list[Run]:
        return [(row, cell) for row, cell in self.without_dead_ends() if cell.score == 1]

    def examples(self, program: Program, name: str) -> list[Row]:
        """The step's fields and its output in runs that ended right, at most one for each row.

        A run that had the answer in hand before its last step serves too: always for that step, whose output
        is the label, and for another while it has few. With no such run, the last step takes any.
        """
        is_labelled = name == program.steps[-1] and any(row.answers for row in self._train)
        earlier = set(program.steps[:-1])
        whole = [run for run in self.without_dead_ends() if earlier <= _outputs(run[1]).keys()]
        runs = [(row, cell) for row, cell in whole if cell.score == 1]
        if is_labelled or len(dict(runs)) < FEW_EXAMPLES:
            runs += [run for run in whole if _reaches_answer(*run)]
        # The shortest output of each row's runs comes last, and so is kept.
        chosen = dict(sorted(runs or whole * is_labelled, key=lambda run: -len(_output(run[1], name))))
        answers = {row: row.answer if is_labelled else _output(cell, name) for row, cell in chosen.items()}
        shown = ((_shown(program, row, chosen[row], name), answers[row]) for row in chosen if answers[row])
        return list(dict.fromkeys(replace(row, answers=(answer,)) for row, answer in shown))

    def blame(self, program: Program, missed: Mapping[Row, Cell]) -> dict[str, list[Mistake]]:
        """Each free prompt that is to blame for any mistakes, with those. The worst comes first.

        A mistake starts after the last step that looks sound. If none does, every step is suspected,
        unless the run met a dead end, or other rows show that a sound step would have been recognized.
        """
        blamed: dict[str, list[Mistake]] = {name: [] for name in program.free}
        weights, solved = Counter[str](), self.solved()
        alive = {id(cell) for _, cell in self.without_dead_ends()}
        shows_answers = 2 * sum(_reaches_answer(*run) for run in solved) > len(solved)
        for row, cell in missed.items():
            models = [model for each, model in solved if each == row]
            sound = _sound_steps(row, cell, models)
            later = [name for name in program.steps[sound:] if name in program.prompts]
            is_placed = sound or models or shows_answers or id(cell) not in alive
            suspects = later[:1] if is_placed else later
            for name in filter(blamed.__contains__, suspects):
                blamed[name].append(_mistake(program, row, cell, name, models))
                weights[name] += len(program.steps) // len(suspects)
        return {name: blamed[name] for name in sorted(blamed, key=lambda n: -weights[n]) if blamed[name]}


def _reaches_answer(row: Row, cell: Cell) -> bool:
    return bool(_sound_steps(row, cell, []))


def _outputs(cell: Cell) -> dict[str, str]:
    return dict(cell.prediction.trace)


def _output(cell: Cell, name: str) -> str:
    return _outputs(cell).get(name, cell.prediction.answer or "")


def _shown(program: Program, row: Row, cell: Cell, name: str) -> Row:
    """The row as the step saw it, the last time that it ran."""
    trace = cell.prediction.trace
    end = max((place for place, each in enumerate(trace) if each.step == name), default=len(trace))
    return program.shown(name, dict(row.inputs) | dict(trace[:end]))


def _sound_steps(row: Row, cell: Cell, models: Sequence[Cell]) -> int:
    """The steps up to the last output that a right run also had, or that has the right answer in it."""
    for count, (name, output) in reversed(list(enumerate(cell.prediction.trace, start=1))):
        known = (normalize(_outputs(model)[name]) for model in models)
        if normalize(output) in known or any(mentions(output, answer) for answer in row.answers):
            return count
    return 0


def _mistake(program: Program, row: Row, cell: Cell, name: str, models: Sequence[Cell]) -> Mistake:
    shown, given, outputs = _shown(program, row, cell, name), _output(cell, name), _outputs(cell)
    if name not in outputs:
        return Mistake(shown, row.answer, given, feedback=cell.grade.feedback)
    later = list(outputs.items())[list(outputs).index(name) + 1 :]
    outcome = [f"The step {step} then gave {output!r}." for step, output in later]
    outcome += [f"The final answer should have been {row.answer!r}."] if row.answer else [cell.grade.feedback]
    wanted = min((_outputs(model)[name] for model in models), key=len, default="")
    return Mistake(shown, wanted, given, feedback="" if wanted else " ".join(outcome))
