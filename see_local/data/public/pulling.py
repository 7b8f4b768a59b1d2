"""Fetches a public task's files, checks them and writes its folder. A failure leaves nothing behind."""

import hashlib
from functools import partial
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.request import urlopen

import tomli_w

from see_local.core.files import staged
from see_local.data.public.catalogue import PublicSet, checksums, public_tasks, pulled_folder
from see_local.data.public.conversion import CONVERTERS
from see_local.data.task_file import FORMAT
from see_local.program import InputError
from see_local.program.rows.records import spell

UPSTREAM = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30
MOST_BYTES = 2**25  # Several times the largest file.


def pull(task: str, copy: str | None) -> Path:
    """A task that is here already is left as it is."""
    entry, folder = public_tasks()[task], pulled_folder() / task
    if (folder / "task.toml").is_file():
        return folder
    if folder.exists():
        raise InputError(f"{folder} is in the way, and holds no task. Move it, and pull again.")
    converted = CONVERTERS[entry.name](task, partial(_fetch, entry, copy))
    keys = {
        "format": FORMAT,
        "description": f"From {entry.repository} at commit {entry.commit}.",
        "credit": entry.credit,
        "licence": entry.licence,
        "metric": entry.tasks[task],
        **{key: f"{key}.jsonl" for key in converted.files},
        **({"instruction": converted.instruction} if converted.instruction else {}),
    }
    with staged(folder) as draft:
        for key, rows in converted.files.items():
            (draft / f"{key}.jsonl").write_text("".join(f"{spell(row)}\n" for row in rows), encoding="utf-8")
        (draft / "task.toml").write_bytes(tomli_w.dumps(keys).encode())
    return folder


def _fetch(entry: PublicSet, copy: str | None, file: str) -> str:
    """`copy` is a folder or a URL. `file` is a path within the set."""
    path = PurePosixPath(file)
    upstream = f"{entry.folders[str(path.parent)]}/{path.name}"
    if copy is None:
        place = f"{UPSTREAM}/{entry.repository}/{entry.commit}/{upstream}"
    elif _is_url(copy):
        place = f"{copy.rstrip('/')}/{entry.name}/{file}"
    else:
        place = _find(Path(copy).expanduser(), [f"{entry.name}/{file}", file, upstream])
    content = _download(place) if _is_url(place) else Path(place).read_bytes()
    found, pinned = hashlib.sha256(content).hexdigest(), checksums()[f"{entry.name}/{file}"]
    if found != pinned:
        raise InputError(
            f"The checksum of {place} is {found[:12]}…, and should be {pinned[:12]}…. "
            f"It is damaged, or it is not the file of {entry.repository} at commit {entry.commit[:8]}. "
            "Get it again, with its line endings unchanged."
        )
    return content.decode()


def _is_url(place: str) -> bool:
    return place.startswith(("http://", "https://"))


def _find(folder: Path, layouts: list[str]) -> str:
    """A copy may hold every set, be one set's own folder, or be a checkout of its repository."""
    for layout in layouts:
        if (folder / layout).is_file():
            return str(folder / layout)
    raise InputError(f"{folder} has no {layouts[0]}. Check --from, or name only the sets that it holds.")


def _download(url: str) -> bytes:
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            return bytes(response.read(MOST_BYTES))
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"Can't download {url} ({getattr(error, 'reason', error)}). "
            "Check the network, or name a local copy with --from DIR."
        ) from error
