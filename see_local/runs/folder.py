"""The run folder: which files it holds, who may write to it, and how they are read and written."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from see_local.core.files import partial_of, read_text, write_whole
from see_local.core.settings import validating
from see_local.core.task import SPLITS, Task
from see_local.program import InputError, Row
from see_local.program.retrieval.bank import Bank, Embed, read_bank
from see_local.results import Result, SavedVerdict
from see_local.runs.manifest import Manifest
from see_local.runs.migrations import upgrade
from see_local.scoring import with_answers

RUNS = Path("see-runs")
MANIFEST, ROWS, CANDIDATES = "manifest.json", "rows.json", "candidates.json"
RESULT, PREDICTIONS, REPORT = "result.json", "predictions.json", "report.html"
BANK, VERDICT, CONFIDENCE = "bank.npz", "verdict.json", "confidence.json"
TO_LABEL, MODEL_LABELLED = "to-label.csv", "model-labelled.csv"
ROW_LISTS = (*SPLITS, "must_pass", "unlabelled")
JOURNAL, LOG, LOCK = "journal.sqlite", "engine.log", ".lock"
ELSEWHERE = "Choose another --run-dir."
RESTORE = "Restore it from a copy, or start a new run."
REWRITE = "Restore it from a copy. Or delete it, and `see-local resume RUN` writes it again."
SHAPES: dict[str, TypeAdapter[Any]] = {RESULT: TypeAdapter(Result), VERDICT: TypeAdapter(SavedVerdict)}


def _began(path: Path) -> datetime:
    """When a run was started. If its manifest doesn't say, its rows were written then."""
    with suppress(InputError):
        if created := RunFolder(path).manifest().created:
            return created.astimezone()
    oldest = min((path / name).stat().st_mtime for name in (ROWS, MANIFEST) if (path / name).exists())
    return datetime.fromtimestamp(oldest).astimezone()


def _runs_in(folder: Path) -> list[Path]:
    """The newest first."""
    return sorted((path.parent for path in folder.glob(f"*/{MANIFEST}")), key=_began, reverse=True)


def resolved(path: Path, is_finished: bool = True) -> Path:
    """`latest` is the newest finished run in see-runs/, and `DIR/latest` in DIR, unless a file has that name.

    For `resume`, it is the newest unfinished one, if there is any.
    """
    if path.name != "latest" or path.exists():
        return path
    if not (runs := _runs_in(home := RUNS if path == Path("latest") else path.parent)):
        raise InputError(f"There is no run in {home}/, so none is the latest. Name a run's folder.")
    fitting = [run for run in runs if (run / RESULT).exists() == is_finished]
    if is_finished and not fitting:
        raise InputError(f"No run in {home}/ has finished. Run `see-local resume {path}`, or name {runs[0]}.")
    return (fitting or runs)[0]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.journal, self.log = path, path / JOURNAL, path / LOG
        self._manifest: Manifest | None = None

    @classmethod
    def for_new_run(cls, path: Path | None, task_name: str) -> Self:
        if path is None:
            stem = f"{re.sub(r'[^A-Za-z0-9_-]+', '-', task_name)}-{datetime.now():%Y%m%d-%H%M%S}"
            names = (f"{stem}-{copy}" if copy > 1 else stem for copy in itertools.count(1))
            path = next(RUNS / name for name in names if not (RUNS / name).exists())
        return cls(path)

    @classmethod
    def existing(cls, path: Path) -> Self:
        path = resolved(path)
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
                    remedy = f"Continue it with `see-local resume {self.path}`, or choose another --run-dir."
                    raise InputError(f"{self.path} already holds a run. {remedy}")
        early = (LOCK, LOG, ROWS, MANIFEST, BANK, TO_LABEL) if self.has(LOG) else (LOCK,)
        written = [self.path / name for name in early]
        own = {*written, *map(partial_of, written)}
        if self.path.exists() and (self.path.is_file() or set(self.path.iterdir()) - own):
            raise InputError(f"{self.path} is not an empty folder. {ELSEWHERE}")

    def locked(self) -> AbstractContextManager[object]:
        """For a `with` block, whose end releases the lock."""
        lock = FileLock(self.path / LOCK, blocking=False, is_singleton=True, mode=0o600)
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            return lock.acquire()
        except Timeout as error:
            remedy = "Wait for it. Or choose another --run-dir."
            raise InputError(f"{self.path} is in use by another see-local. {remedy}") from error
        except OSError as error:
            raise InputError(f"Can't write to {self.path}: {error.strerror}. {ELSEWHERE}") from error

    @contextmanager
    def begun(self, manifest: Manifest, task: Task, to_label: str = "") -> Iterator[None]:
        def stored(row: Row) -> dict[str, Any]:
            places = {"group": row.group, "id": row.id, "family": row.family}
            given = {key: text for key, text in places.items() if text}
            return row.to_json() | {"source": row.source} | given

        rows = {name: list(map(stored, getattr(task, name))) for name in ROW_LISTS}
        with self.locked():
            self.check_free()  # Another run may have used the folder during a download.
            self.path.chmod(0o700)  # It may have been made by the user, and is about to hold their rows.
            self.abandon()  # Otherwise a kill could leave the two files from different runs.
            self.log.touch(0o600)
            self.write(ROWS, {"format": 2, **rows, "seen": task.seen})
            self.write_manifest(manifest)
            if to_label:
                write_whole(self.path / TO_LABEL, to_label)
            yield

    def abandon(self) -> None:
        """Free the folder of a run that could not start."""
        for name in (MANIFEST, ROWS, BANK, TO_LABEL):
            (self.path / name).unlink(missing_ok=True)

    def write_manifest(self, manifest: Manifest) -> None:
        self.write(MANIFEST, manifest.model_dump(mode="json"))
        self._manifest = None

    def manifest(self) -> Manifest:
        if not self._manifest:
            with validating(str(self.path / MANIFEST)):
                own = Manifest.model_validate(self.read(MANIFEST))
            # These can run code, so only the command line may set them.
            self._manifest = own.edit(model=own.model.edit(trust_remote_code=False, vllm_options={}))
        return self._manifest

    def task(self) -> Task:
        own = self.manifest()
        with self.opened(ROWS) as stored:
            lists = [tuple(map(Row.from_json, stored[name])) for name in ROW_LISTS]
            seen = stored["seen"]
        train, dev, test, must_pass, unlabelled = lists
        settings = own.metric, own.instruction, own.options, own.steps
        task = Task(own.task, train, dev, test, *settings, must_pass, unlabelled, seen)
        return with_answers(replace(task, app=own.app, prompt_files=own.prompt_files))

    def write_bank(self, bank: Bank, task: Task) -> None:
        places = {id(row): place for place, row in enumerate(task.train + task.dev)}
        arrays: dict[str, Any] = {"places": [places[id(row)] for row in bank.rows], **vars(bank.fit)}
        if bank.index.embeddings is not None:
            arrays["embeddings"] = bank.index.embeddings
        np.savez(content := io.BytesIO(), names=np.array(bank.labels, str), **arrays)
        write_whole(self.path / BANK, content.getvalue())

    def bank(self, task: Task, embed: Embed | None) -> Bank:
        known = task.train + task.dev
        return read_bank(self.path / BANK, lambda places: [known[place] for place in places], embed)

    def tested(self) -> dict[str, Any] | None:
        """The result, or else the verdict that was saved before the rest of the test pass."""
        if self.has(RESULT):
            return self.result()
        return self.read(VERDICT) if self.has(VERDICT) else None

    def result(self) -> dict[str, Any]:
        """The folder may have been moved since its result was written."""
        return self.read(RESULT) | {"run_dir": str(self.path)}

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> dict[str, Any]:
        with self.opened(name) as stored:
            return stored

    @contextmanager
    def opened(self, name: str) -> Iterator[dict[str, Any]]:
        """A file's JSON object. A parse error, or a key that the caller can't find, is reported as damage."""
        try:
            text = read_text(self.path / name, remedy=RESTORE, most=None)
            stored = upgrade(json.loads(text), name, self.path)
            if name in SHAPES:
                SHAPES[name].validate_python(stored, strict=True)
            yield stored
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            fault, remedy = repr(error), REWRITE if name in SHAPES else RESTORE
            if isinstance(error, ValidationError):
                first = error.errors()[0]
                fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise InputError(f"{self.path / name} is damaged ({fault}). {remedy}") from error

    def write(self, name: str, content: dict[str, Any]) -> None:
        indent = None if name == CANDIDATES else 1  # Indenting is slow, and that file is large.
        text = json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False)
        write_whole(self.path / name, text + "\n")


def list_runs(folder: Path) -> list[dict[str, Any]]:
    """Past runs, the newest first. One that can't be opened is listed with the reason."""
    return list(map(_listed, _runs_in(folder)))


def _listed(path: Path) -> dict[str, Any]:
    entry: dict[str, Any] = {"run_dir": str(path), "date": _began(path).isoformat(timespec="seconds")}
    entry |= dict.fromkeys(["task", "model", "metric", "score", "verdict", "ship", "error"])
    entry["is_estimate"] = False
    try:
        folder = RunFolder.existing(path)
        manifest, tested = folder.manifest(), folder.tested()
    except InputError as error:
        return entry | {"error": str(error)}
    entry |= {"task": manifest.task, "model": manifest.model.model, "metric": manifest.metric}
    if tested:
        entry |= {key: tested[key] for key in ("verdict", "is_estimate")}
        own = tested[tested["recommended"]]  # A verdict that was saved early has only its score.
        entry |= {"score": own["test"], "ship": tested["ship"]} if isinstance(own, dict) else {"score": own}
    return entry
