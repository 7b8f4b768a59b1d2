"""Works out a task's labels, tags and schema from its train and dev rows. The task then carries them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from see_local.core.task import Answers, Task
from see_local.data.vocabulary import are_labels
from see_local.program import Row, normalize
from see_local.program.reading.tags import NONE
from see_local.scoring.metrics import metric_for
from see_local.scoring.schemas import infer_schema


def with_answers(task: Task) -> Task:
    """Call this again if the task's metric or its options change."""
    rows, metric = task.train + task.dev, metric_for(task.metric)
    are_forced = task.options.constraint == "labels"
    separator = ";" if any(";" in row.answer for row in rows) else ","
    infers_schema = metric.infers_schema and not are_forced
    schema = task.options.json_schema or (infer_schema(rows) if infers_schema else None)
    use = "never" if schema else "always" if are_forced else metric.uses_labels
    labels = {} if use == "never" else _labels(rows, are_certain=use == "always")
    tags = _tags(rows, separator) if metric.uses_tags and not (are_forced or schema) else ()
    return replace(task, answers=Answers(labels, tags, separator, schema))


def _labels(rows: Sequence[Row], are_certain: bool) -> dict[str, str]:
    answers = [(answer.strip(), row) for row in rows for answer in row.answers]
    spellings = Counter(spelling for spelling, _ in answers)
    normal = {spelling: normalize(spelling) for spelling in spellings}
    labels: dict[str, str] = {}
    for spelling, _ in spellings.most_common():
        labels.setdefault(normal[spelling], spelling)
    found = [(normal[spelling], row) for spelling, row in answers]
    return dict(sorted(labels.items())) if are_certain or are_labels(found) else {}


def _tags(rows: Sequence[Row], separator: str) -> tuple[str, ...]:
    pieces = ((piece.strip(), row) for row in rows for piece in row.answer.split(separator))
    found = [(piece, row) for piece, row in pieces if piece and normalize(piece) != NONE]
    is_plain = not any("\n" in piece or piece.startswith("[") for piece, _ in found)
    if not (is_plain and are_labels([(normalize(piece), row) for piece, row in found])):
        return ()
    commonest_last = reversed(Counter(piece for piece, _ in found).most_common())
    return tuple(sorted({normalize(piece): piece for piece, _ in commonest_last}.values()))
