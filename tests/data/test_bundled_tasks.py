"""The tasks that ship with the package."""

import subprocess
import sys
from pathlib import Path

import pytest
from scripted import ScriptedEngine, bare_program, load

from see_local.data.task_file import bundled_tasks
from see_local.scoring.checks import findings

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", sorted(bundled_tasks().keys() - {"order-lookup"}))
def test_a_task_loads_without_warnings_and_its_own_answers_score_1(name):
    task = load(name)
    rows = task.train + task.dev + task.test
    answers = {row.text: row.answer for row in rows}
    engine = ScriptedEngine(lambda request: answers[request.messages[-1].content])
    evaluator, program = bare_program(task, engine)
    evaluator.run([program], rows)
    assert evaluator.score(program, rows) == 1
    assert not findings(task)


def test_the_generated_tasks_are_what_their_script_writes():
    for script in ("generate_tasks.py", "generate_order_lookup.py"):
        subprocess.run([sys.executable, ROOT / "scripts" / script, "tasks"], check=True)
    written = list(Path("tasks").glob("*/*"))
    assert written
    for path in written:
        assert path.read_bytes() == (ROOT / path).read_bytes()
