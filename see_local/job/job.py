"""A job: the task, the models and the run folder that a command works with. Each is opened once."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from see_local.core.events import Emit, Note
from see_local.core.settings import ModelSettings
from see_local.core.task import Task
from see_local.data.steps import with_functions
from see_local.engines.launch import prepare
from see_local.engines.launch.base import Launch
from see_local.engines.protocol import Engine
from see_local.fitting.calibration import classifier_alone
from see_local.job.indexing import Indexer
from see_local.models.aliases import is_same_model, stored_name
from see_local.program import Columns, Decoding, InputError, Program
from see_local.program.functions import StepFunction
from see_local.program.retrieval.bank import Bank
from see_local.runs.folder import CANDIDATES, MANIFEST, RESULT, RunFolder
from see_local.search.methods import method_for

INSTEAD = {
    "baseline": "No gain was proven, so this is the starting prompt.",
    "reference": "The reference did better on the test rows, so this is the reference.",
}


@dataclass
class Job:
    task: Task
    columns: Columns
    model: ModelSettings
    emit: Emit
    folder: RunFolder | None = None
    indexer: Indexer | None = None  # If it has a bank.
    launch: Launch | None = None

    @classmethod
    def of_run(cls, path: Path, changes: ModelSettings, emit: Emit) -> Self:
        run = (folder := RunFolder.existing(path)).manifest()
        indexer = Indexer(run.bank, run.model.under(changes), emit) if run.bank else None
        return cls(folder.task(), run.columns, model_of(run.model, changes), emit, folder, indexer)

    @cached_property
    def bank(self) -> Bank | None:
        """The run's own if it has one, so that every row gets the same neighbours again."""
        if not self.indexer:
            return None
        if self.folder and self.folder.manifest().bank:
            return self.folder.bank(self.task, self.indexer.embed)
        return self.indexer.build(self.task, adaptive=False)

    def load_embedder(self) -> None:
        """Call this before the language model loads, which takes whatever memory is free."""
        _ = self.indexer and self.indexer.embedder

    def load_functions(self, named: Mapping[str, str | StepFunction]) -> None:
        """A pipeline's: those that the user has named."""
        self.task = replace(self.task, steps=with_functions(self.task.steps, named))

    def prepare_models(self, proposers: Sequence[str] = ()) -> Launch:
        """Settles the model's settings, and gives the judge the name that the engine knows it by."""
        if not self.launch:
            name = self.task.options.judge and stored_name(self.task.options.judge)
            self.launch = prepare.prepare(self.model, self.emit, [*proposers, *filter(None, [name])])
            if judge := self.launch.auxiliary_info.get(name or ""):
                judge.require_chat("a judge")
            self.task = replace(self.task, options=self.task.options.edit(judge=judge and judge.name))
        self.model = self.launch.settings
        return self.launch


@contextmanager
def started(launch: Launch, emit: Emit, in_service: bool = False) -> Iterator[Engine]:
    """An engine outside a run. Its log is kept only after a failure."""
    with tempfile.NamedTemporaryFile(prefix="see-local-", suffix=".log", delete=False) as file:
        log = Path(file.name)
    with launch.start(log, emit, in_service) as engine:
        yield engine
    log.unlink()


def model_of(own: ModelSettings, changes: ModelSettings) -> ModelSettings:
    """The settings that loaded a run's `own` model are not used for another model or another engine."""
    if changes.is_served and not own.is_served:
        return changes.edit(model=changes.model or own.model)
    if changes.model and own.model and not own.is_served and is_same_model(changes.model, str(own.model)):
        changes = changes.edit(model=own.model)
    same = (own.is_served or changes.model in {None, own.model}) and changes.engine in {"auto", own.engine}
    return (own if same else ModelSettings(model=own.model)).under(changes)


class RunPrograms:
    def __init__(self, job: Job) -> None:
        assert job.folder, "only a run holds programs"
        self._job, self._folder, self._run = job, job.folder, job.folder.manifest()
        self._decoding = self._run.decoding or Decoding()  # It has none if its model never loaded.

    def leaders(self) -> list[Program]:
        """The best so far, best first."""
        if not self._folder.has(CANDIDATES):
            return []
        with self._folder.opened(CANDIDATES) as stored:
            return list(map(self._revived, stored["pool"]))

    def named(self, which: str = "recommended") -> Program:
        """An unfinished run recommends its best so far, unless that has been tested and proved nothing."""
        folder = self._folder
        if which == "classifier":
            if not ((bank := self._job.bank) and bank.labels):
                raise InputError("This run has no classifier. A new run on a task with labels has one.")
            return classifier_alone(bank, self._decoding)
        if which == "recommended" and (tested := folder.tested()):
            which = tested["recommended"]
        if folder.has(RESULT):
            with folder.opened(RESULT):
                return self._revived(folder.result()[which])
        if which in {"short", "reference"}:
            remedy = f"Run `see-local resume {folder.path}`."
            raise InputError(f"An unfinished run has no {which} prompt. {remedy}")
        if which != "baseline" and (leaders := self.leaders()):
            return leaders[0]
        if self._run.baseline:
            with folder.opened(MANIFEST):
                return self._revived(self._run.baseline)
        return method_for(self._run.search).program(self._job.task, self._decoding)

    def chosen(self, which: str, flag: str = "--prompt") -> Program:
        """For someone who is about to use it, and is told what they should know. `flag` chooses another."""
        program, result, emit = self.named(which), self._folder.tested(), self._job.emit
        if not result:
            emit(Note("This run is unfinished, so its prompts are untested.", warning=True))
        elif which in {"recommended", result["recommended"]} and result.get("ship") is False:
            caveat = "This prompt is not proven better than always giving the commonest answer."
            caveat = "Many test rows never reached the model." if result["is_often_unread"] else caveat
            emit(Note(caveat, warning=True))
        elif which == "recommended" and program != self.named("best"):
            emit(Note(f"{INSTEAD[result['recommended']]} {flag} best gives the search's winner."))
        return program

    def _revived(self, stored: dict[str, Any]) -> Program:
        return Program.from_json(stored, self._decoding, self._bank)

    def _bank(self) -> Bank:
        if not self._job.bank:
            raise ValueError("a program is adaptive, and the run has no bank")
        return self._job.bank
