"""Writes a public task's folder. A failure leaves nothing behind."""

from functools import partial
from pathlib import Path

import tomli_w

from see_local.core.files import staged
from see_local.data.public.catalogue import public_tasks, pulled_folder
from see_local.data.public.conversion import CONVERTERS
from see_local.data.public.fetching import fetch
from see_local.data.task_file import FORMAT
from see_local.program import InputError
from see_local.program.rows.records import spell


def pull(task: str, copy: str | None) -> Path:
    """A task that is here already is left as it is."""
    entry, folder = public_tasks()[task], pulled_folder() / task
    if (folder / "task.toml").is_file():
        return folder
    if folder.exists():
        raise InputError(f"{folder} is in the way, and holds no task. Move it, and pull again.")
    converted = CONVERTERS[entry.name](task, partial(fetch, entry, copy))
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
            lines = (
                spell(row if isinstance(row, dict) else {"input": row[0], "output": row[1]}) for row in rows
            )
            (draft / f"{key}.jsonl").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        (draft / "task.toml").write_bytes(tomli_w.dumps(keys).encode())
    return folder
