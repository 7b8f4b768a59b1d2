"""Past runs, a line each."""

from pathlib import Path
from typing import Any

from see_local.program import InputError
from see_local.runs.folder import RunFolder, began, runs_in


def list_runs(folder: Path) -> list[dict[str, Any]]:
    """The newest first. One that can't be opened is listed with the reason."""
    return list(map(_entry, runs_in(folder)))


def _entry(path: Path) -> dict[str, Any]:
    entry: dict[str, Any] = {"run_dir": str(path), "date": began(path).isoformat(timespec="seconds")}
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
