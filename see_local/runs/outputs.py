"""Where `predict` writes. A file has a checkpoint beside it, so that a stopped job can go on."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from see_local.core.files import write_whole
from see_local.data.writers import SUFFIXES, Labelled, Writer
from see_local.engines import Journal
from see_local.program import InputError

NAMED = 3  # Rows that are named for each status.
ELSEWHERE = "Delete it, or choose another --output."


class Tally(BaseModel):
    """What a job has written so far."""

    job: str = ""  # A hash of the rows, the program and the model.
    size: int = 0  # In bytes, without the file's ending.
    statuses: Counter[str] = Counter()
    first_rows: dict[str, list[str]] = {}  # By status.
    defused: int = 0

    @property
    def rows(self) -> int:
        return self.statuses.total()

    def add(self, batch: Sequence[Labelled], defused: int) -> None:
        self.defused += defused
        for record, _, status, _ in batch:
            self.statuses[status] += 1
            if self.statuses[status] <= NAMED:
                self.first_rows.setdefault(status, []).append(record.source)


class Output(NamedTuple):
    tally: Tally
    journal: Journal  # For the replies of the batch that is in progress.
    write: Callable[[Sequence[Labelled]], None]


@contextmanager
def to_stream(send: Callable[[str], None], writer: Writer) -> Iterator[Output]:
    tally = Tally()

    def write(batch: Sequence[Labelled]) -> None:
        text, defused = writer.text(batch, is_first=not tally.rows)
        send(text)
        tally.add(batch, defused)

    try:
        with closing(Journal(":memory:")) as journal:
            yield Output(tally, journal, write)
    finally:
        if tally.rows and writer.ending:
            send(writer.ending)


@contextmanager
def to_file(path: Path, writer: Writer, job: str) -> Iterator[Output]:
    """After each batch, the file is valid and the checkpoint has its size. A restart writes from there."""
    folder = path.with_name(f"{path.name}.unfinished")
    checkpoint = folder / "checkpoint.json"

    def write(batch: Sequence[Labelled]) -> None:
        text, defused = writer.text(batch, is_first=not tally.rows)
        _write_from(tally.size, path, (text + writer.ending).encode())
        tally.size += len(text.encode())
        tally.add(batch, defused)
        write_whole(checkpoint, tally.model_dump_json())

    folder.mkdir(mode=0o700, exist_ok=True)
    lock = FileLock(folder / "lock", blocking=False, mode=0o600)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another see-local is writing {path}. Wait, or choose another --output.") from error
    try:
        if not (resumed := _resumed(checkpoint, path, job)):
            _delete_journal(folder)
        tally = resumed or Tally(job=job)
        write_whole(checkpoint, tally.model_dump_json())
        with Journal.opened(folder / "journal.sqlite") as journal:
            try:
                yield Output(tally, journal, write)
            except BaseException:
                if not (path.exists() or journal.has_replies()):
                    checkpoint.unlink()
                raise
        checkpoint.unlink()
    finally:
        if not checkpoint.exists():
            _delete_journal(folder)
            (folder / "lock").unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()
        lock.release()


def check_output(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Can't write {path}. End --output with one of {', '.join(SUFFIXES)}.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Can't write in {path.parent}. Create that folder, or choose another --output.")


def _delete_journal(folder: Path) -> None:
    for file in folder.glob("journal.sqlite*"):
        file.unlink()


def _resumed(checkpoint: Path, path: Path, job: str) -> Tally | None:
    """The checkpoint, if it is this job's. A file that is not this job's is never overwritten."""
    tally = None
    with suppress(OSError, ValidationError):
        tally = Tally.model_validate_json(checkpoint.read_bytes())
    if not path.exists():
        return tally if tally and tally.job == job and not tally.rows else None
    if tally is None:
        raise InputError(f"{path} exists. {ELSEWHERE}")
    if tally.job != job:
        raise InputError(f"{path} is from an unfinished job with other rows, prompt or model. {ELSEWHERE}")
    if path.stat().st_size < tally.size:
        raise InputError(f"{path} has been changed since its job stopped. {ELSEWHERE}")
    return tally


def _write_from(offset: int, path: Path, content: bytes) -> None:
    try:
        path.touch(0o600)
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(content)
            file.truncate()
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
