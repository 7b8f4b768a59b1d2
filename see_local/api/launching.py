"""Gets a task and the models that it needs ready for each other."""

from collections.abc import Sequence
from dataclasses import replace

from see_local.engines import loading
from see_local.engines.launch import Launch
from see_local.engines.registry import lasting_name
from see_local.errors import InputError
from see_local.events import Emit
from see_local.settings import ModelSettings
from see_local.task import Task


def launch_for(
    task: Task, model: ModelSettings, emit: Emit, writers: Sequence[str] = ()
) -> tuple[Task, Launch]:
    """The task comes back with its judge under the name by which the engine knows it."""
    judge = lasting_name(task.options.judge) if task.options.judge and task.metric == "judge" else None
    launch = loading.prepare(model, emit, [*writers, *filter(None, [judge])])
    guest = launch.proposers.get(judge or "")
    if guest and guest.kind != "chat":
        raise InputError(
            f"{judge} has no chat template, which a judge needs. Name an Instruct or Chat model."
        )
    return replace(task, options=task.options.model_copy(update={"judge": guest and guest.name})), launch


def updated(settings: ModelSettings, changes: ModelSettings | None) -> ModelSettings:
    given = {name: getattr(changes, name) for name in changes.model_fields_set} if changes else {}
    return settings.model_copy(update=given)
