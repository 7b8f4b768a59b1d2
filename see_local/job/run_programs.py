"""The programs that a run holds, finished or not."""

from typing import Any

from see_local.core.events import Note
from see_local.fitting.calibration import classifier_alone
from see_local.job.job import Job
from see_local.program import Decoding, InputError, Program
from see_local.program.retrieval.bank import Bank
from see_local.runs.folder import CANDIDATES, MANIFEST, RESULT
from see_local.search.methods import method_for

INSTEAD = {
    "baseline": "No gain was proven, so this is the starting prompt.",
    "reference": "The reference did better on the test rows, so this is the reference.",
}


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
            raise InputError(
                f"An unfinished run has no {which} prompt. Run `see-local resume {folder.path}`."
            )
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
            emit(
                Note(
                    "This prompt is not proven better than always giving the commonest answer.", warning=True
                )
            )
        elif which == "recommended" and program != self.named("best"):
            emit(Note(f"{INSTEAD[result['recommended']]} {flag} best gives the search's winner."))
        return program

    def _revived(self, stored: dict[str, Any]) -> Program:
        return Program.from_json(stored, self._decoding, self._bank)

    def _bank(self) -> Bank:
        if not self._job.bank:
            raise ValueError("a program is adaptive, and the run has no bank")
        return self._job.bank
