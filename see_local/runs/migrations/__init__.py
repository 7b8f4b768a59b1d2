"""Brings a stored file up to date as it is read. No other code knows an older form.

Format 1 gained keys between releases, so its migrations add only what a file lacks.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from see_local.program import InputError
from see_local.runs.migrations import exports, runs

# For each file: its newest format, and the migration for a file of format 1, 2 and so on.
MIGRATIONS: dict[str, tuple[int, list[Callable[[dict[str, Any]], dict[str, Any]]]]] = {
    "manifest.json": (2, [runs.manifest_1]),
    "rows.json": (2, [runs.rows_1]),
    "candidates.json": (1, [runs.candidates_1]),
    "result.json": (1, [runs.result_1]),
    "predictions.json": (1, [runs.predictions_1]),
    "messages": (1, [exports.messages_1]),
    "program.json": (2, [exports.program_1]),
    "bank.json": (2, [exports.bank_1]),
}


def upgrade(stored: dict[str, Any], name: str, path: Path) -> dict[str, Any]:
    """`name` says which file it is, and `path` is for the message about a newer one."""
    newest, migrations = MIGRATIONS.get(name, (1, []))
    if (found := stored.get("format", 1)) > newest:
        raise InputError(f"{path} is in format {found}, from a newer see-local. Upgrade to open it.")
    for migration in migrations[found - 1 :]:
        stored = migration(stored)
    return stored
