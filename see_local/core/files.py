"""Reading, writing and hashing files, and finding the ones that ship with the package."""

import hashlib
import json
import os
import re
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from see_local.program import InputError
from see_local.program.limits import CELL_LENGTH, check_value
from see_local.program.prompts.tools import TOOLS_FORM, tools_of

_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent
"""Where `models.toml` and `tasks/` are: inside an installed wheel, or at the top of a checkout."""
INSTALLED = Path(sys.prefix, "share", "see-local")
"""Where a bundle's installer puts its models and tasks."""
SUMS = "SHA256SUMS"  # A list of hashes, in the form that `sha256sum --check` reads.
WRITE_PROMPT = "Write the prompt in it, or leave it out to start from the rows alone."


def read_text(
    path: Path, encoding: str = "utf-8", remedy: str = "Save it as UTF-8.", most: int | None = CELL_LENGTH
) -> str:
    """The file's text, without a byte-order mark and with its line endings as they are."""
    with read_errors(path, encoding, remedy), path.open("rb") as file:
        content = file.read(most + 1 if most else -1)  # A pipe or a device has no size to ask for.
        if not most or len(content) <= most:
            return content.decode(encoding).removeprefix("\ufeff")
    raise InputError(f"{path} has more than {most:,} bytes, the limit. Check the path, or shorten it.")


@contextmanager
def read_errors(path: Path, encoding: str, remedy: str) -> Iterator[None]:
    """Turns a failure to read or decode the file into an `InputError`. `remedy` is for a wrong encoding."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding.upper()} text. {remedy}") from error
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from error


def write_whole(path: Path, content: str | bytes, private: bool = True) -> None:
    """Write atomically: the path has either its old content or the new."""
    partial = partial_of(path)
    try:
        partial.unlink(missing_ok=True)
        partial.touch(0o600 if private else 0o666)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A draft of the folder, which takes its place only once it is complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as scratch:
        (draft := Path(scratch, folder.name)).mkdir()
        yield draft
        draft.replace(folder)


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def read_instruction(path: Path, if_empty: str = WRITE_PROMPT) -> str:
    if text := read_text(path).replace("\r\n", "\n").strip():
        return text
    raise InputError(f"{path} is empty. {if_empty}")


def read_rubric(path: Path) -> str:
    return read_instruction(path, "Write in it what a good reply must do.")


def read_schema(path: Path) -> dict[str, Any]:
    try:
        schema = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). It should hold a JSON Schema.") from error
    check_value(schema, path)
    if not isinstance(schema, dict):
        raise InputError(f'{path} is not a JSON Schema. One is like {{"type": "object", "properties": …}}.')
    return schema


def read_tools(path: Path) -> str:
    try:
        check_value(value := json.loads(read_text(path)), path)
        return tools_of(value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Can't read the tools in {path}: {error}. {TOOLS_FORM}") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_sums(folder: Path, paths: Iterable[Path]) -> None:
    lines = (f"{sha256(path)}  {path.relative_to(folder).as_posix()}\n" for path in sorted(paths))
    write_whole(folder / SUMS, "".join(lines), private=False)


def read_sums(path: Path) -> dict[str, str]:
    """Each file's hash, by its path."""
    lines = [re.fullmatch(r"([0-9a-f]{64}) [ *](.+)", line) for line in read_text(path).splitlines() if line]
    if not (lines and all(lines)):
        raise InputError(f"{path} is damaged: it is not a list of hashes. Restore it from a copy.")
    return {line[2].removeprefix("./"): line[1] for line in lines if line}
