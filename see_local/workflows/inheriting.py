"""What a new run takes from an earlier one."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

from see_local.core.errors import InputError
from see_local.core.prompt import Prompt
from see_local.core.task import Row, Task
from see_local.programs import Program
from see_local.runs.folder import RunFolder


def earlier_prompts(folder: RunFolder, task: Task) -> list[dict[str, Any]]:
    """The earlier run's leaders, as the manifest stores them."""
    if bool(folder.manifest().steps) != bool(task.steps):
        raise InputError(f"Only one of this task and {folder.path} is a pipeline. Leave out --from.")
    train = set(task.train)

    def stored(program: Program) -> dict[str, Any]:
        if not task.steps:
            return _adapted(program.prompt, task.instruction, train).to_json()
        steps = {
            step.name: _adapted(program.prompts[step.name], step.instruction, train).to_json()
            for step in task.steps
            if step.instruction is not None and not step.frozen and step.name in program.prompts
        }
        return {"steps": steps}

    return list(map(stored, folder.leaders() or [folder.program()]))


def _adapted(prompt: Prompt, written: str, train: Container[Row]) -> Prompt:
    """With this task's frame and kept passages. An example that may now be a test row is cut."""
    start = Prompt.written(written)
    moved = start.reworded(prompt.wording).with_guide(dict(prompt.guide)).with_rules(prompt.rules)
    instruction = (prompt if prompt.kept == start.kept else moved).instruction
    examples = tuple(example for example in prompt.examples if example in train)
    return replace(prompt, instruction=instruction, examples=examples, frame=start.frame, kept=start.kept)
