"""What a pipeline's runs on the train rows show of its steps. Only the last step has labels."""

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

    def runs(self) -> list[Run]:
        """Every run so far, by any program."""
        return [
            run for cells in self._evaluator.cells.values() for run in cells.items() if run[0] in self._train
        ]

    def without_dead_ends(self) -> list[Run]:
        """A run that passed through a dead end, such as "not found", can only end right by luck.

        A dead end is an output that many runs share, and after which they do worse than the others.
        """
        runs, dead_ends = self.runs(), set()
        outcomes = [_is_right(cell) or _reaches_answer(row, cell) for row, cell in runs]
        for traced, count in Counter(each for _, cell in runs for each in cell.prediction.trace).items():
            if COMMON * len(runs) < count < len(runs):
                shared = np.array([traced in cell.prediction.trace for _, cell in runs])
                if np.mean(outcomes, where=shared) < np.mean(outcomes, where=~shared) / 2:
                    dead_ends.add(traced)
        return [(row, cell) for row, cell in runs if dead_ends.isdisjoint(cell.prediction.trace)]

    def solved(self) -> list[Run]:
        return [(row, cell) for row, cell in self.without_dead_ends() if _is_right(cell)]

    def examples(self, pipeline: Program, step: str) -> list[Row]:
        """The step's fields and its output in runs that ended right, at most one for each row.

        A run that had the answer in hand before its last step serves too: always for that step, whose output
        is the label, and for another while it has few. With no such run, the last step takes any.
        """
        is_labelled = step == pipeline.steps[-1] and any(row.answers for row in self._train)
        whole = [
            run for run in self.without_dead_ends() if len(run[1].prediction.trace) == len(pipeline.steps) - 1
        ]
        runs = [(row, cell) for row, cell in whole if _is_right(cell)]
        if is_labelled or len(dict(runs)) < FEW_EXAMPLES:
            runs += [run for run in whole if _reaches_answer(*run)]
        # The shortest output of each row's runs comes last, and so is kept.
        chosen = dict(sorted(runs or whole * is_labelled, key=lambda run: -len(_output(run[1], step))))
        answers = {row: row.answer if is_labelled else _output(cell, step) for row, cell in chosen.items()}
        shown = (
            replace(_shown(pipeline, row, chosen[row], step), answers=(answers[row],))
            for row in chosen
            if answers[row]
        )
        return list(dict.fromkeys(shown))

    def blame(self, pipeline: Program, missed: Mapping[Row, Cell]) -> dict[str, list[Mistake]]:
        """Each step that may be edited, with the mistakes that it is to blame for. The worst comes first.

        A mistake starts after the last step that looks sound. If none does, every step is suspected,
        unless the run met a dead end, or other rows show that a sound step would have been recognized.
        """
        blamed: dict[str, list[Mistake]] = {s: [] for s in pipeline.free}
        weights, solved = Counter[str](), self.solved()
        alive = {id(cell) for _, cell in self.without_dead_ends()}
        shows_answers = 2 * sum(itertools.starmap(_reaches_answer, solved)) > len(solved)
        for row, cell in missed.items():
            models = [model for each, model in solved if each == row]
            sound = _sound_steps(row, cell, models)
            later = [step for step in pipeline.steps[sound:] if step in pipeline.prompts]
            is_placed = sound or models or shows_answers or id(cell) not in alive
            suspects = later[:1] if is_placed else later
            for step in filter(blamed.__contains__, suspects):
                blamed[step].append(_mistake(pipeline, row, cell, step, models))
                weights[step] += len(pipeline.steps) // len(suspects)
        return dict(sorted(blamed.items(), key=lambda item: -weights[item[0]]))


def _reaches_answer(row: Row, cell: Cell) -> bool:
    return bool(_sound_steps(row, cell, []))


def _is_right(cell: Cell) -> bool:
    return cell.score == 1


def _outputs(cell: Cell) -> dict[str, str]:
    return dict(cell.prediction.trace)


def _output(cell: Cell, step: str) -> str:
    return _outputs(cell).get(step, cell.prediction.answer or "")


def _shown(pipeline: Program, row: Row, cell: Cell, step: str) -> Row:
    """The row as the step saw it."""
    fields = dict(row.inputs)
    for name, output in cell.prediction.trace:
        if name == step:
            break
        fields[name] = output
    return pipeline.shown(step, fields)


def _sound_steps(row: Row, cell: Cell, models: Sequence[Cell]) -> int:
    """The steps up to the last output that a right run also had, or that has the right answer in it."""

    def is_sound(step: str, output: str) -> bool:
        known = (normalize(_outputs(model)[step]) for model in models)
        return normalize(output) in known or any(mentions(output, answer) for answer in row.answers)

    steps = enumerate(cell.prediction.trace, start=1)
    return max((count for count, traced in steps if is_sound(*traced)), default=0)


def _mistake(pipeline: Program, row: Row, cell: Cell, step: str, models: Sequence[Cell]) -> Mistake:
    shown, given, outputs = _shown(pipeline, row, cell, step), _output(cell, step), _outputs(cell)
    if step not in outputs:
        return Mistake(shown, row.answer, given, feedback=cell.grade.feedback)
    later = list(outputs.items())[list(outputs).index(step) + 1 :]
    outcome = [f"The step {name} then gave {output!r}." for name, output in later]
    outcome += [f"The final answer should have been {row.answer!r}."] if row.answer else [cell.grade.feedback]
    wanted = min((_outputs(model)[step] for model in models), key=len, default="")
    return Mistake(shown, wanted, given, feedback="" if wanted else " ".join(outcome))
