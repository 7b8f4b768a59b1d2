"""What a pipeline's runs on the train rows show of its steps. Only the last step has labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from see_local.core.task import Row
from see_local.core.text import mentions, normalize
from see_local.programs import Pipeline
from see_local.programs.pipeline import Step
from see_local.scoring.evaluator import Cell, Evaluator
from see_local.search.mistakes import Mistake


class Traces:
    def __init__(self, evaluator: Evaluator, train: Sequence[Row]) -> None:
        self._evaluator, self._train = evaluator, set(train)

    def runs(self) -> dict[Row, list[Cell]]:
        """Every run so far, by any program."""
        runs = defaultdict[Row, list[Cell]](list)
        for cells in self._evaluator.cells.values():
            for row in filter(self._train.__contains__, cells):
                runs[row].append(cells[row])
        return runs

    def solved(self) -> list[Row]:
        return [row for row, cells in self.runs().items() if any(map(_is_right, cells))]

    def examples(self, pipeline: Pipeline, step: Step, is_strict: bool = True) -> list[Row]:
        """The step's fields and its output in runs that ended right, at most one for each row.

        The last step's output is the label, so it can use any run whose earlier steps look sound.
        Without `is_strict`, it uses any run at all.
        """
        examples, is_last = [], step.name == pipeline.steps[-1].name
        for row, cells in self.runs().items():
            usable = [cell for cell in cells if _is_right(cell)]
            if is_last and row.answers:
                whole = [cell for cell in cells if len(cell.prediction.trace) == len(pipeline.steps) - 1]
                usable = usable or [cell for cell in whole if not is_strict or _sound_steps(row, cell, [])]
            if usable:
                cell = min(usable, key=lambda cell: len(_outputs(cell).get(step.name, "")))
                answer = _output(cell, step) if not (is_last and row.answers) else row.answer
                examples += [replace(_shown(row, cell, step), answers=(answer,))] if answer else []
        return list(dict.fromkeys(examples))

    def blame(self, pipeline: Pipeline, missed: Mapping[Row, Cell]) -> dict[Step, list[Mistake]]:
        """Each step that may be edited, with the mistakes that it is to blame for. The worst comes first.

        A mistake starts after the last step that looks sound. If none does, every step is suspected,
        unless other rows show that a sound step would have been recognized.
        """
        runs, editable = self.runs(), [step for step in pipeline.steps if step.prompt and not step.frozen]
        blamed: dict[Step, list[Mistake]] = {step: [] for step in editable}
        weights = Counter[Step]()
        right = [(row, cell) for row, cells in runs.items() for cell in cells if _is_right(cell)]
        shows_answers = 2 * sum(bool(_sound_steps(row, cell, [])) for row, cell in right) > len(right)
        for row, cell in missed.items():
            models = [each for each in runs[row] if _is_right(each)]
            sound = _sound_steps(row, cell, models)
            later = [step for step in pipeline.steps[sound:] if step.prompt]
            suspects = later[:1] if sound or models or shows_answers else later
            for step in filter(blamed.__contains__, suspects):
                blamed[step].append(_mistake(row, cell, step, models))
                weights[step] += len(pipeline.steps) // len(suspects)
        return dict(sorted(blamed.items(), key=lambda item: -weights[item[0]]))


def _is_right(cell: Cell) -> bool:
    return cell.score == 1


def _outputs(cell: Cell) -> dict[str, str]:
    return dict(cell.prediction.trace)


def _output(cell: Cell, step: Step) -> str:
    return _outputs(cell).get(step.name, cell.prediction.answer or "")


def _shown(row: Row, cell: Cell, step: Step) -> Row:
    """The row as the step saw it."""
    fields = dict(row.inputs)
    for name, output in cell.prediction.trace:
        if name == step.name:
            break
        fields[name] = output
    return step.row(fields)


def _sound_steps(row: Row, cell: Cell, models: Sequence[Cell]) -> int:
    """The steps up to the last output that a right run also had, or that has the right answer in it."""

    def is_sound(step: str, output: str) -> bool:
        known = (normalize(_outputs(model)[step]) for model in models)
        return normalize(output) in known or any(mentions(output, answer) for answer in row.answers)

    steps = enumerate(cell.prediction.trace, start=1)
    return max((count for count, traced in steps if is_sound(*traced)), default=0)


def _mistake(row: Row, cell: Cell, step: Step, models: Sequence[Cell]) -> Mistake:
    shown, given, outputs = _shown(row, cell, step), _output(cell, step), _outputs(cell)
    if step.name not in outputs:
        return Mistake(shown, row.answer, given, feedback=cell.grade.feedback)
    later = list(outputs.items())[list(outputs).index(step.name) + 1 :]
    outcome = [f"The step {name} then gave {output!r}." for name, output in later]
    outcome += [f"The final answer should have been {row.answer!r}."] if row.answer else [cell.grade.feedback]
    wanted = min((_outputs(model)[step.name] for model in models), key=len, default="")
    return Mistake(shown, wanted, given, feedback="" if wanted else " ".join(outcome))
