"""Migrations of a run's result."""

from see_local.runs.migrations.runs import Stored, program_1


def result_1(stored: Stored) -> Stored:
    return stored | {name: program_1(stored[name]) for name in ("baseline", "best", "short", "reference")}
