"""What a new run takes from an earlier one: its settings, its splits and its prompts."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from random import Random
from typing import Any

from see_local.core.events import Emit, Note
from see_local.core.settings import DataSettings, MetricOptions, ModelSettings, SearchSettings
from see_local.core.task import Source, Task
from see_local.data.dataset import Dataset
from see_local.job.job import Job, RunPrograms
from see_local.job.tasks import dataset_of
from see_local.program import InputError, Program, Prompt, Row, Static, normalize
from see_local.program.prompts import markup
from see_local.program.reading.text import labels_mentioned, tags_named

# A flag that sets one of a group's settings replaces them all.
GROUPS = ({"max_time", "max_tokens"}, {"method", "extensions"})
FOLLOW_THE_METHOD = {"ape", "adaptive", "reasoning"}


class Inheritance:
    def __init__(self, job: Job, flags: DataSettings) -> None:
        assert job.folder, "only a run is continued"
        self._job, self._flags, self._programs = job, flags, RunPrograms(job)
        self._path, self._manifest = job.folder.path, job.folder.manifest()
        self.task, self._shipped = job.task, self._programs.named()
        self._old_labels = _vocabulary(self.task)

    def model(self, flags: ModelSettings) -> ModelSettings:
        return self._job.model.edit(embedder=flags.embedder or self._manifest.model.embedder)

    def search(self, flags: SearchSettings) -> SearchSettings:
        own, given = self._manifest.search, flags.model_fields_set
        replaced = set(given).union(*(group for group in GROUPS if group & given))
        if "method" in replaced and (flags.method, flags.extensions) != (own.method, own.extensions):
            replaced |= FOLLOW_THE_METHOD
        return own.edit(**{name: getattr(flags, name) for name in replaced})

    def dataset(self, source: Source | None, emit: Emit) -> Dataset:
        """With no source named and no task file here, the earlier run's own files are read again."""
        manifest, flags = self._manifest, self._flags
        files = list(map(Path, manifest.data_files))
        if source is None and files and not Path("task.toml").exists():
            source = files[0] if len(files) == 1 else files[0].parent
            emit(Note(f"No task was named, so this reads {source} again."))
        if isinstance(source, str | Path) and Path(source).resolve() in files:
            reading = manifest.model_dump(include={"encoding", "sheet"}, exclude_none=True)
            flags = DataSettings(**reading).under(flags)
        options = {name: getattr(manifest.options, name) for name in MetricOptions.model_fields}
        own = {name: getattr(manifest, name) for name in ("metric", "instruction", "steps")}
        own |= options | {"group_column": manifest.columns.group}
        defaults = DataSettings.model_validate({name: value for name, value in own.items() if value})
        return dataset_of(source, flags, emit, manifest.columns, defaults=defaults)

    def is_same_task(self, task: Task) -> bool:
        return list(map(markup.plain, task.columns)) == list(map(markup.plain, self.task.columns))

    def baseline(self, task: Task, adaptive: bool, emit: Emit) -> dict[str, Any] | None:
        """The program that was shipped, unless the user has given another starting prompt."""
        if not self._is_continued(task):
            return None
        program, is_held_out = self._shipped, _held_out(task.test)
        for name, prompt in program.prompts.items():
            program = program.edited(name, examples=tuple(filterfalse(is_held_out, prompt.examples)))
        stored, lookup, what = program.to_json(), program.lookup, "recommended prompt"
        if lookup and not adaptive:
            stored = Static(program.prompts, program.decoding).to_json()
            what = "shared prompt, without its bank"
        elif lookup and lookup.calibration and lookup.calibration.bias and not lookup.bank.has_tags:
            bias = dict(zip(map(normalize, lookup.bank.labels), lookup.calibration.bias, strict=False))
            stored["adaptive"]["calibration"]["bias"] = [bias.get(label, 0) for label in task.answers.labels]
        emit(Note(f"This continues from {self._path}. The baseline is its {what}."))
        return stored

    def prompts(self, task: Task) -> list[dict[str, Any]]:
        """For the search to start from: the shipped prompts, and each leader's with any new labels shown."""
        if bool(self.task.steps) != bool(task.steps):
            raise InputError(f"Only one of this task and {self._path} is a pipeline. Leave out --from.")
        shipped, is_held_out = self._shipped, _held_out(task.dev + task.test)
        written = {step.name: step.instruction for step in task.steps if not step.frozen}
        written, train = written or {shipped.last: task.instruction}, {*task.train, *task.must_pass}
        is_continued = self._is_continued(task)
        new = self._new_labels(task) if shipped.takes_examples else frozenset()

        def is_usable(row: Row) -> bool:
            return row in train if shipped.takes_examples else is_continued and not is_held_out(row)

        def adapted(program: Program, labels: Set[str]) -> tuple[tuple[str, Prompt], ...]:
            return tuple(
                (name, _showing(_adapted(prompt, text, is_usable), labels, task.train))
                for name, prompt in program.prompts.items()
                if (text := written.get(name)) is not None
            )

        leaders = [shipped, *self._programs.leaders()]
        starts = [adapted(shipped, set()), *(adapted(each, new) for each in leaders)]
        return [{name: prompt.to_json() for name, prompt in each} for each in dict.fromkeys(starts)]

    def findings(self, task: Task) -> Iterator[str]:
        searched = {row.input_key for row in self.task.train + self.task.dev}
        if leaked := sum(row.input_key in searched for row in task.test):
            yield f"The earlier run searched on {leaked:,} of these test rows, which inflates the scores."
        old, new = (Prompt.written(each.instruction) for each in (self.task, task))
        if set(old.kept) - set(new.kept) or (old.frame and not new.frame):
            yield (
                "The earlier prompts get the new prompt's <keep> passages and frame, and lose their own. "
                "To keep those, write them in the new prompt."
            )
        yield from self._unknown_labels(task, new)

    def _unknown_labels(self, task: Task, written: Prompt) -> Iterator[str]:
        """Warns if a prompt gives the model the old labels, and not the new ones."""
        before, new = self._old_labels, self._new_labels(task)

        def lacking(known: Set[str]) -> str:
            return ", ".join(map(repr, sorted(new - known))) if 2 * len(known & before) > len(before) else ""

        baseline = self._shipped.prompts[self._shipped.last] if self._is_continued(task) else written
        own, user = (labels_mentioned(each.instruction, before | new) for each in (baseline, written))
        shown = own.union(*(tags_named(row.answer, list(before)) for row in baseline.examples))
        if names := lacking(own) or lacking(user):
            yield (
                f"The prompt lists its labels, but not the new {names}. "
                "Add that to the list, and pass the prompt as --instruction-file."
            )
        elif names := lacking(shown):
            is_mended = self._shipped.takes_examples and not baseline.reasoning
            remedy = "The search tries it with some added." if is_mended else "Name that in the instruction."
            yield f"The earlier prompt's examples lack the new {names}. {remedy}"

    def _new_labels(self, task: Task) -> frozenset[str]:
        return _vocabulary(task) - self._old_labels if self._old_labels else frozenset()

    def _is_continued(self, task: Task) -> bool:
        def written(each: Task) -> list[object]:
            return [each.instruction, *((step.name, step.instruction) for step in each.steps)]

        is_given = self._flags.instruction is not None or written(task) != written(self.task)
        return self.is_same_task(task) and not is_given


def _vocabulary(task: Task) -> frozenset[str]:
    """Its labels or tags, normalized."""
    return frozenset(map(normalize, task.answers.vocabulary))


def _showing(prompt: Prompt, labels: Set[str], train: Sequence[Row]) -> Prompt:
    """With as many examples of each of these labels as it has of a usual one, spread among the others."""
    if not (examples := list(prompt.examples)) or prompt.reasoning:
        return prompt
    count, rng = round(len(examples) / len({row.answer for row in examples})), Random(0)
    for label in sorted(labels):
        for row in [row for row in train if tags_named(row.answer, [label]) and row not in examples][:count]:
            examples.insert(rng.randrange(len(examples)), row)
    return replace(prompt, examples=tuple(examples))


def _held_out(rows: tuple[Row, ...]) -> Callable[[Row], bool]:
    """Whether an example shows one of these rows. A step's example has other fields beside a row's own."""
    keys = {row.input_key for row in rows}
    return lambda example: example.input_key in keys or any((text,) in keys for text in example.input_key)


def _adapted(prompt: Prompt, written: str, is_usable: Callable[[Row], bool]) -> Prompt:
    """With this task's frame and kept passages."""
    start = Prompt.written(written)
    moved = start.reworded(prompt.wording).with_guide(dict(prompt.guide)).with_rules(prompt.rules)
    instruction = (prompt if prompt.kept == start.kept else moved).instruction
    examples = tuple(filter(is_usable, prompt.examples))
    return replace(prompt, instruction=instruction, examples=examples, frame=start.frame, kept=start.kept)
