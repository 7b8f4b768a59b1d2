"""An entry is a run, an export or a prompt file, opened to be scored or to label rows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from see_local.core.events import Emit, Note, ignore
from see_local.core.files import read_instruction, read_text
from see_local.core.settings import MetricOptions, ModelSettings, StepSettings, validating
from see_local.core.task import Task
from see_local.data.families import outside, unseen
from see_local.engines.protocol import Engine
from see_local.job.indexing import LoadedEmbedder
from see_local.job.job import Job, RunPrograms, model_of
from see_local.models.aliases import Model
from see_local.models.embedders import EmbedderFiles
from see_local.program import InputError, Program, Reasoning, Row
from see_local.program.export import PROGRAM, Export, reading
from see_local.program.reading.reasoning import KEPT_FROM_THINKING, REASONING_TOKENS
from see_local.runs import prompt_export
from see_local.runs.folder import resolved
from see_local.runs.migrations import upgrade
from see_local.scoring.grading import Grading
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.base import Metric
from see_local.search.methods import method_for


@dataclass
class Entry:
    path: Path
    job: Job  # The task of an export or a prompt file has no rows until it is given some.
    program: Program
    own_model: str | None = None  # That it was scored on.
    has_decoding: bool = True  # If not, one that suits the task's rows is inferred.
    own_metric: str = ""  # An export's.

    def unseen(self, rows: Sequence[Row]) -> tuple[Row, ...]:
        """Without the families that a search has seen, or that an export shows: its user may add examples."""
        shown = filter(self._shows, () if self.job.folder else rows)
        return unseen(outside(shown, rows), self.job.task.seen)

    def fit_to(self, engine: Engine, limit: int | None) -> Metric:
        """Gives the program its decoding on this engine, and returns its metric. `limit` is on a reply."""
        metric, decoding = self._grading(engine, limit)
        program, emit = replace(self.program, decoding=decoding), self.job.emit
        prompt, lookup = program.prompts[program.last], program.lookup
        if engine.always_thinks and not (prompt.reasoning or decoding.reads_calls):
            if self.has_decoding or prompt.turns or not program.takes_examples:
                emit(Note(KEPT_FROM_THINKING, warning=True))
            else:
                tokens = limit or min(REASONING_TOKENS["thinking"], engine.context // 2)
                program = program.edited(program.last, reasoning=Reasoning("thinking", tokens))
        if lookup and lookup.calibration and program.needs_model:
            if "score" in engine.lacks and not lookup.bank.has_tags:
                raise InputError(
                    "The server can't give each label's probability, which this program needs. Use vLLM. "
                    "Or pass --prompt classifier, which needs no language model."
                )
            if not self.job.model.is_served and self.job.model.model != self.own_model:
                caveat = f"This program was calibrated for {self.own_model}, and may suit no other."
                emit(Note(caveat, warning=True))
        self.program = program
        return metric

    def _grading(self, engine: Engine, limit: int | None) -> Grading:
        """A run's is inferred again for another model, metric or limit. An export is decoded as it says."""
        task, own, options = self.job.task, self.program.decoding, self.job.task.options
        if run := self.job.folder and self.job.folder.manifest():
            names = {"constraint", "json_schema", "tools"}
            is_same = options.model_dump(include=names) == run.options.model_dump(include=names)
            is_same = is_same and (self.job.model.model, task.metric) == (self.own_model, run.metric)
            if run.decoding and is_same and limit is None:
                return Grading.restore(task, run.decoding)
            reasoning = method_for(run.search).chain_of_thought
            return Grading.infer(task, engine, limit or run.search.max_output_tokens, reasoning)
        if task.train:
            return Grading.infer(task, engine, limit)
        metric = metric_for(task.metric or "exact", options, own.labels)
        own = replace(
            own,
            max_output_tokens=limit or own.max_output_tokens,
            validity=own.validity if task.metric == self.own_metric else metric.validity,
            reply_lead=engine.reply_lead,
            json_schema=options.json_schema or own.json_schema,
            tools=options.tools,
        )
        if options.constraint == "none":
            own = replace(own, choices=(), json_schema=None, most_tags=0, pattern="")
        return Grading(metric, own.within(engine.lacks))

    def _shows(self, row: Row) -> bool:
        program, prompt = self.program, self.program.prompts[self.program.last]
        if any(set(row.input_key) <= set(each.input_key) for each in program.examples):
            return True
        if program.lookup or not (program.is_one_prompt and prompt.turns):
            return bool(program.lookup and program.lookup.bank.family(row) >= 0)
        *earlier, question = (text.casefold() for role, text in prompt.messages(row) if role == "user")
        is_turn = any(text == question or text.endswith(f"\n{question}") for text in earlier)
        return is_turn or f"input: {row.text}\noutput:".casefold() in question


def open_entry(path: Path, which: str, changes: ModelSettings, emit: Emit, flag: str = "--prompt") -> Entry:
    """`which` chooses among a run's programs, and `flag` is what sets it."""
    path = _located(path)
    if path.is_dir() and not (path / PROGRAM).exists():
        job = Job.of_run(path, changes, emit)
        program = RunPrograms(job).chosen(which, flag)
        return Entry(path, job, program, job.folder.manifest().model.model if job.folder else None)
    if which != "recommended":
        raise InputError(f"{path} holds only one prompt. Name its run to choose another.")
    with reading(path), validating(str(path)):
        export, has_decoding = (_python_export(path), True) if path.is_dir() else _file_export(path, emit)
    program, metric = export.program, export.metric or ""

    files = {name: str(path / function) for name, function in export.functions.items()}
    written = dict.fromkeys(program.prompts, "")
    steps = tuple(
        StepSettings(name=name, instruction=written.get(name), function_name=files.get(name))
        for name in (() if program.takes_examples else program.steps)
    )
    task = Task(path.stem, (), (), (), metric, "", MetricOptions(tools=program.decoding.tools), steps)
    job = Job(
        replace(task, seen=export.seen),
        export.columns,
        model_of(ModelSettings(model=export.model), changes),
        emit,
    )
    return Entry(path, job, program, export.model, has_decoding, metric)


def is_plain_prompt(path: Path) -> bool:
    """Whether it is a file with only an instruction in it."""
    with reading(path := _located(path)):
        return path.is_file() and prompt_export.as_messages(path, read_instruction(path)) is None


def _located(path: Path) -> Path:
    if not (path := resolved(path)).exists():
        raise InputError(
            f"Can't read {path}: there is no such run or file. Check the path, or see `see-local runs`."
        )
    return path.parent if path.name in {PROGRAM, "program.py"} and (path.parent / PROGRAM).exists() else path


def _python_export(folder: Path) -> Export:
    def read(path: Path) -> dict[str, Any]:
        return upgrade(json.loads(read_text(path, most=None)), path.name, folder)

    def load(own: Path, prefix: str) -> LoadedEmbedder:
        files = EmbedderFiles(own.name, Model(hub_id=str(own), prefix=prefix), own)
        return LoadedEmbedder(files, False, ignore)

    return Export.from_json(read(folder / PROGRAM), folder, read, load)


def _file_export(path: Path, emit: Emit) -> tuple[Export, bool]:
    if (stored := prompt_export.as_messages(path, text := read_instruction(path))) is None:
        return prompt_export.from_instruction(text), False
    export = prompt_export.from_messages(upgrade(stored, "messages", path))
    for caveat in prompt_export.caveats(stored):
        emit(Note(caveat, warning=True))
    return export, "sampling" in stored
