"""Prepares the models that a task needs."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from see_local.core.events import Emit
from see_local.core.settings import ModelSettings
from see_local.core.task import Task
from see_local.engines.launch import prepare
from see_local.engines.launch.base import Launch
from see_local.engines.protocol import Engine
from see_local.models.resolving import stored_name


def launch_for(
    task: Task, model: ModelSettings, emit: Emit, proposers: Sequence[str] = ()
) -> tuple[Task, Launch]:
    """The task is returned with its judge under the name that the engine knows it by."""
    name = task.options.judge and stored_name(task.options.judge)
    launch = prepare.prepare(model, emit, [*proposers, *filter(None, [name])])
    if judge := launch.auxiliary_info.get(name or ""):
        judge.require_chat("a judge")
    return replace(task, options=task.options.edit(judge=judge and judge.name)), launch


@contextmanager
def started(launch: Launch, emit: Emit, in_service: bool = False) -> Iterator[Engine]:
    """An engine outside a run. Its log is kept only after a failure."""
    with tempfile.NamedTemporaryFile(prefix="see-local-", suffix=".log", delete=False) as file:
        log = Path(file.name)
    with launch.start(log, emit, in_service) as engine:
        yield engine
    log.unlink()
