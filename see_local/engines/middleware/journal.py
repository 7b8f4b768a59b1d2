"""A run's journal, in SQLite: every reply, and what each batch of the search cost."""

import hashlib
import itertools
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Literal, TypeVar

from see_local.core.events import Emit, Progress
from see_local.engines.middleware import Middleware, call_on_some
from see_local.engines.protocol import Engine
from see_local.program import InputError, Reply, Request, SeeLocalError, Usage, Watch
from see_local.program.requests import Call

SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY, batch TEXT NOT NULL);
"""

UNWRITABLE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN}

BatchState = Literal["running", "done", "out_of_time", "out_of_tokens"]
Stored = TypeVar("Stored", Reply, "Batch")

_NAMES = [part.name for part in fields(Request) if part.compare and part.name not in {"messages", "bias"}]
_OPTIONS = attrgetter(*_NAMES)


@dataclass(frozen=True)
class Batch:
    """One call of the search. Its seconds run from the end of the call before it."""

    digest: str
    state: BatchState = "running"
    seconds: float = 0.0
    usage: Usage = Usage()
    attended: int = 0  # Each computed token, times the length of its prompt.
    replies: int = 0  # That were computed.
    longest_reply: int = 0
    # Proposals are "writing" on the task model and "proposer" on another. Each kind has its own speed.
    work: Literal["scoring", "writing", "proposer"] = "scoring"
    answered: Sequence[int] = ()  # If a limit cut it off, the requests that had their replies by then.


class Journal:
    """A journal belongs to one run. The manifest ensures that its model never changes."""

    def __init__(self, path: Path | str) -> None:
        if isinstance(path, Path):
            path.touch(0o600)
        self._database = sqlite3.connect(path)
        self._database.executescript(SCHEMA)
        self.commit, self.close = self._database.commit, self._database.close

    @classmethod
    @contextmanager
    def opened(cls, path: Path) -> Iterator["Journal"]:
        """Turns a failure of the file or the disk into a message."""
        try:
            with closing(cls(path)) as journal:
                yield journal
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) % 256 in UNWRITABLE:
                remedy = "If the disk is full, free some space."
                raise SeeLocalError(f"Can't write {path} ({error}). {remedy}") from error
            remedy = "Delete it, and its work is done again."
            raise InputError(f"{path} is damaged ({error}). {remedy}") from error

    def reply(self, key: str) -> Reply | None:
        found = self._database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        return _from_json(Reply, found[0]) if found else None

    def add_reply(self, key: str, reply: Reply) -> None:
        self._database.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", (key, _to_json(reply)))

    def batch(self, number: int) -> Batch | None:
        found = self._database.execute("SELECT batch FROM batches WHERE number = ?", (number,)).fetchone()
        return _from_json(Batch, found[0]) if found else None

    def set_batch(self, number: int, batch: Batch) -> None:
        self._database.execute("REPLACE INTO batches VALUES (?, ?)", (number, _to_json(batch)))
        self.commit()

    def has_replies(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM replies LIMIT 1").fetchone())

    def forget(self, table: Literal["replies", "batches"]) -> None:
        self._database.execute(f"DELETE FROM {table}")
        self.commit()


class JournaledEngine(Middleware):
    """Answers repeated requests from the journal. Replies are stored step by step; failures never are."""

    def __init__(self, engine: Engine, journal: Journal, emit: Emit) -> None:
        super().__init__(engine)
        self.journal = journal
        self._emit = emit
        self._latest: tuple[Call, Sequence[Request], list[str]] = "generate", (), []

    def digest(self, call: Call, requests: Sequence[Request]) -> str:
        return hashlib.sha256("".join(self._keys(call, requests)).encode()).hexdigest()

    def answered(self, call: Call, requests: Sequence[Request]) -> list[int]:
        """The places of the requests that would cost nothing."""
        return [place for place, key in enumerate(self._keys(call, requests)) if self.journal.reply(key)]

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        """`watch` sees only the replies that are computed now."""
        keys = self._keys(call, requests)
        places = {key: place for place, key in enumerate(keys)}
        replies = {key: reply for key in places if (reply := self.journal.reply(key))}
        missing = [place for key, place in places.items() if key not in replies]

        def store(finished: Mapping[int, Reply]) -> None:
            for place, reply in finished.items():
                replies[keys[place]] = reply
                self.journal.add_reply(keys[place], reply)
            watch(finished)
            self.journal.commit()
            self._emit(Progress(len(replies), len(places)))

        call_on_some(self._engine, call, requests, missing, store)
        return [replies[key] for key in keys]

    def _keys(self, call: Call, requests: Sequence[Request]) -> list[str]:
        """A batch's digest is taken just before it runs, so the latest keys are kept."""
        if self._latest[0] != call or self._latest[1] is not requests:
            self._latest = call, requests, list(_keys(call, requests))
        return self._latest[2]


def _keys(call: Call, requests: Sequence[Request]) -> Iterator[str]:
    """Requests that share a prompt share the start of their keys, so they are stored side by side."""
    for parts, alike in itertools.groupby(requests, _shared_parts):
        shared = _hash((call, *parts))
        for request in alike:
            own = shared + (request.messages[-1].content if request.messages else "")
            yield shared[:8] + hashlib.sha256(own.encode(errors="surrogatepass")).hexdigest()[:32]


def _shared_parts(request: Request) -> tuple[object, ...]:
    messages = request.messages
    return messages[:-1], messages[-1].role if messages else "", _OPTIONS(request), *request.bias


@lru_cache(maxsize=256)
def _hash(parts: tuple[object, ...]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _to_json(record: Reply | Batch) -> str:
    return json.dumps(vars(record) | {"usage": vars(record.usage)})


def _from_json(kind: type[Stored], stored: str) -> Stored:
    try:
        record = json.loads(stored)
        lists = {name: tuple(value) for name, value in record.items() if isinstance(value, list)}
        return kind(**record | lists | {"usage": Usage(**record["usage"])})
    except (ValueError, LookupError, TypeError) as error:
        raise sqlite3.DatabaseError("a record can't be read") from error
