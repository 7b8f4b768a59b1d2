"""The one JSON form in which a program leaves its run: `program.json`, and the bank's files beside it."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .errors import InputError
from .kinds.base import Program
from .reading.decoding import Decoding
from .rows.columns import Columns
from .rows.row import Row

if TYPE_CHECKING:
    from .retrieval.bank import Bank, Embed

FORMAT = 2
PROGRAM, BANK_ROWS, BANK, EMBEDDER = "program.json", "bank.json", "bank.npz", "embedder"
FACTS = ("model", "hub_id", "metric", "functions", "embedder_prefix", "seen")

LoadEmbedder = Callable[[Path, str], "Embed"]  # From its folder, and the prefix that it gives each text.


def load_embedder(folder: Path, prefix: str) -> "Embed":
    from .retrieval.embedder import Embedder

    return Embedder(folder, prefix)


@dataclass(frozen=True)
class Export:
    program: Program
    columns: Columns
    model: str | None = None  # That it was scored on.
    metric: str | None = None
    functions: Mapping[str, str] = field(default_factory=dict)  # By step, as FILE.py:NAME within the folder.
    embedder_prefix: str | None = None  # None if there is no embedder.
    hub_id: str | None = None  # If the model is named by an alias.
    seen: str = ""  # Hashes of the rows that it was searched or fitted on.

    def to_json(self) -> dict[str, Any]:
        program = self.program
        for name, prompt in program.prompts.items():
            program = program.edited(name, examples=tuple(map(as_shown, prompt.examples)))
        own = {name: getattr(self, name) for name in FACTS} | {"columns": asdict(self.columns)}
        return {"format": FORMAT, **own, **program.to_json(), "decoding": program.decoding.to_json()}

    @classmethod
    def from_json(
        cls,
        stored: Mapping[str, Any],
        folder: Path = Path(),
        read: Callable[[Path], Any] = lambda path: json.loads(path.read_bytes()),
        load: LoadEmbedder = load_embedder,
    ) -> Self:
        """`read` and `load` open the bank's rows and its embedder, for a program that has them."""
        prefix, columns = stored["embedder_prefix"], stored["columns"]

        def bank() -> "Bank":
            from .retrieval.bank import read_bank

            rows = list(map(Row.from_json, read(folder / BANK_ROWS)["rows"]))
            embed = None if prefix is None else load(folder / EMBEDDER, prefix)
            return read_bank(folder / BANK, lambda places: rows, embed)

        program = Program.from_json(stored, Decoding.from_json(stored["decoding"]), bank)
        own = Columns(**columns | {name: tuple(columns[name]) for name in ("inputs", "passages")})
        return cls(program, own, **{name: stored[name] for name in FACTS})


def as_shown(row: Row) -> Row:
    """Without the columns that only the user's metric reads. An export carries no more than it shows."""
    return replace(row, cells="")


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turns whatever is wrong with an export, which its user may have edited, into a message."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, re.error) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"Can't read the export {path}: {cause}. Correct it, or export it again.") from error
