"""What a program's runs on the train rows show of each of its prompts. Only the last has labels."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from see_local.program import Program, Row, normalize
from see_local.program.reading.text import mentions
from see_local.scoring.evaluator import Cell, Evaluator
from see_local.search.mistakes import Mistake

FEW_EXAMPLES = 8
COMMON = 1 / 3  # Of the runs.

Run = tuple[Row, Cell]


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
        shown = (
            replace(_shown(program, row, cell, name), answers=(answer,))
            for row, cell in chosen.items()
            if (answer := row.answer if is_labelled else _output(cell, name))
        )
        return list(dict.fromkeys(shown))

    def blame(self, program: Program, missed: Mapping[Row, Cell]) -> dict[str, list[Mistake]]:
        """Each free prompt that is to blame for any mistakes, with those. The worst comes first.

        A mistake starts after the last step that looks sound. If none does, every step is suspected,
        unless the run met a dead end, or other rows show that a sound step would have been recognized.
        """
        blamed: dict[str, list[Mistake]] = {name: [] for name in program.free}
        weights, solved = Counter[str](), self.solved()
        alive = {id(cell) for _, cell in self.without_dead_ends()}
        shows_answers = 2 * sum(itertools.starmap(_reaches_answer, solved)) > len(solved)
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

    def is_sound(name: str, output: str) -> bool:
        known = (normalize(_outputs(model)[name]) for model in models)
        return normalize(output) in known or any(mentions(output, answer) for answer in row.answers)

    steps = enumerate(cell.prediction.trace, start=1)
    return max((count for count, traced in steps if is_sound(*traced)), default=0)


def _mistake(program: Program, row: Row, cell: Cell, name: str, models: Sequence[Cell]) -> Mistake:
    shown, given, outputs = _shown(program, row, cell, name), _output(cell, name), _outputs(cell)
    if name not in outputs:
        return Mistake(shown, row.answer, given, feedback=cell.grade.feedback)
    later = list(outputs.items())[list(outputs).index(name) + 1 :]
    outcome = [f"The step {step} then gave {output!r}." for step, output in later]
    outcome += [f"The final answer should have been {row.answer!r}."] if row.answer else [cell.grade.feedback]
    wanted = min((_outputs(model)[name] for model in models), key=len, default="")
    return Mistake(shown, wanted, given, feedback="" if wanted else " ".join(outcome))
