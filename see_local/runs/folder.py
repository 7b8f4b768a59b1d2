"""The run folder: which files it holds, who may write to it, and how they are read and written."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from see_local.core.errors import InputError
from see_local.core.events import Note
from see_local.core.files import check_format, partial_of, read_text, write_whole
from see_local.core.settings import validating
from see_local.core.task import SPLITS, Row, Task
from see_local.programs import Decoding, Program, Static, program_from_json
from see_local.results import Result
from see_local.runs.manifest import FORMAT, Manifest
from see_local.runs.shapes import check_shape
from see_local.search.methods import method_for

RUNS = Path("see-runs")
MANIFEST, ROWS, CANDIDATES = "manifest.json", "rows.json", "candidates.json"
RESULT, PREDICTIONS, REPORT = "result.json", "predictions.json", "report.html"
JOURNAL, LOG, LOCK = "journal.sqlite", "engine.log", ".lock"
INSTEAD = {
    "baseline": "No gain was proven, so this is the starting prompt.",
    "reference": "The reference did better on the test rows, so this is the reference.",
}
RESTORE = "Restore it from a copy, or start a new run."
REMEDIES = {RESULT: "Restore it from a copy. Or delete it, and `see-local resume RUN` writes it again."}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / JOURNAL
        self.log = path / LOG

    @classmethod
    def for_new_run(cls, path: Path | None, task_name: str) -> Self:
        if path is None:
            stem = f"{re.sub(r'[^A-Za-z0-9_-]+', '-', task_name)}-{datetime.now():%Y%m%d-%H%M%S}"
            names = (f"{stem}-{copy}" if copy > 1 else stem for copy in itertools.count(1))
            path = next(RUNS / name for name in names if not (RUNS / name).exists())
        return cls(path)

    @classmethod
    def existing(cls, path: Path) -> Self:
        if any((path / name).exists() for name in (LOCK, LOG)) and not (path / MANIFEST).exists():
            raise InputError(f"{path} holds no run: it stopped before any work. Run `optimize` again.")
        if not (path / MANIFEST).is_file():
            raise InputError(f"{path} is not a run folder: it has no {MANIFEST}. Look in {RUNS}/.")
        (folder := cls(path)).manifest()  # Reports a newer format before any other file is read.
        return folder

    def check_free(self) -> None:
        """Refuse a folder that is not empty. Files that a failed start left behind are allowed."""
        if self.has(MANIFEST):
            with self.locked():
                if self.has(JOURNAL) or self.has(RESULT):
                    raise InputError(
                        f"{self.path} already holds a run. Continue it with `see-local resume {self.path}`, "
                        "or choose another --run-dir."
                    )
        written = [self.path / name for name in ((LOCK, LOG, ROWS, MANIFEST) if self.has(LOG) else (LOCK,))]
        own = {*written, *map(partial_of, written)}
        if self.path.exists() and (self.path.is_file() or set(self.path.iterdir()) - own):
            raise InputError(f"{self.path} is not an empty folder. Choose another --run-dir.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path / LOCK, blocking=False, is_singleton=True, mode=0o600)
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise InputError(
                f"{self.path} is in use by another see-local. Wait for it. Or choose another --run-dir."
            ) from error
        except OSError as error:
            raise InputError(
                f"Can't write to {self.path}: {error.strerror}. Choose another --run-dir."
            ) from error
        try:
            yield
        finally:
            lock.release()

    def begin(self, manifest: Manifest, task: Task) -> None:
        rows = {
            name: [r.to_json() | {"source": r.source} for r in rows] for name, rows in task.splits.items()
        }
        self.path.chmod(0o700)  # It may have been made by the user, and is about to hold their rows.
        self.abandon()  # Otherwise a kill could leave the two files from different runs.
        self.log.touch(0o600)
        self.write(ROWS, rows)
        self.write_manifest(manifest)

    def abandon(self) -> None:
        """Free the folder of a run that could not start."""
        for name in (MANIFEST, ROWS):
            (self.path / name).unlink(missing_ok=True)

    def write_manifest(self, manifest: Manifest) -> None:
        self.write(MANIFEST, manifest.model_dump(mode="json"))

    def manifest(self) -> Manifest:
        stored = self.read(MANIFEST)
        check_format(stored, FORMAT, self.path)
        with validating(str(self.path / MANIFEST)):
            return Manifest.model_validate(stored)

    def task(self) -> Task:
        manifest = self.manifest()
        with self.opened(ROWS) as stored:
            train, dev, test = (
                tuple(Row.from_json(row, row["source"]) for row in stored[name]) for name in SPLITS
            )
        return Task(manifest.task, train, dev, test, manifest.metric, manifest.instruction, manifest.options)

    def leaders(self) -> list[Program]:
        """The best programs so far, best first."""
        if not self.has(CANDIDATES):
            return []
        with self.opened(CANDIDATES) as stored:
            return [program_from_json(member, self._decoding()) for member in stored["pool"]]

    def program(self, which: str = "recommended") -> Program:
        """An unfinished run recommends its best so far."""
        if self.has(RESULT):
            result = self.result()
            return program_from_json(
                result[result[which] if which == "recommended" else which], self._decoding()
            )
        if which in {"short", "reference"}:
            raise InputError(f"An unfinished run has no {which} prompt. Run `see-local resume {self.path}`.")
        if which != "baseline" and (leaders := self.leaders()):
            return leaders[0]
        manifest = self.manifest()
        return Static(method_for(manifest.search).baseline(manifest.instruction), self._decoding())

    def _decoding(self) -> Decoding:
        """A run that stopped before its model had loaded has none of its own."""
        return self.manifest().grading or Decoding()

    def caveat(self, which: str) -> Note | None:
        """What someone who is about to use that prompt should know."""
        if not self.has(RESULT):
            return Note("This run is unfinished, so its prompts are untested.", warning=True)
        result = self.result()
        if which not in {"recommended", result["recommended"]}:
            return None
        if not result.get("ship", True):
            return Note(
                "This prompt is not proven better than always giving the commonest answer.", warning=True
            )
        if which == "recommended" and self.program() != self.program("best"):
            return Note(f"{INSTEAD[result['recommended']]} --prompt best gives the search's winner.")
        return None

    def result(self) -> dict[str, Any]:
        """The folder may have been moved since its result was written."""
        with self.opened(RESULT) as stored:
            check_shape(stored, Result)
        return stored | {"run_dir": str(self.path)}

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> dict[str, Any]:
        with self.opened(name) as stored:
            return stored

    @contextmanager
    def opened(self, name: str) -> Iterator[dict[str, Any]]:
        """A file's JSON object. A parse error, or a key that the caller can't find, is reported as damage."""
        try:
            yield {**json.loads(read_text(self.path / name, remedy=RESTORE, most=None))}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self.path / name} is damaged ({error!r}). {REMEDIES.get(name, RESTORE)}"
            ) from error

    def write(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
        write_whole(self.path / name, text + "\n")
