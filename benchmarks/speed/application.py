"""What see-local adds to each call of an application, beside an engine that answers at once.

    python -m benchmarks.speed.application

The application is a few lines of Python, which makes five calls for a row. All of its own time counts too.
"""

import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import by_row
from see_local.apps.running import with_code
from see_local.core.events import ignore
from see_local.core.settings import CodeFlags
from see_local.core.task import Task, starting_program
from see_local.engines import Journal, JournaledEngine, NoModel
from see_local.job.application import WORKERS, with_app, with_files
from see_local.program import Decoding, Prompt, Reply, Request, Row, Watch
from see_local.program.requests import Call

ROWS = 640
APPLICATION = """
import http.client, json, os, sys
prompt, address = open("prompt.txt").read(), os.environ["OPENAI_BASE_URL"].split("/")[2]
for line in sys.stdin:
    for step in range(5):
        body = json.dumps({"messages": [{"role": "user", "content": prompt.format(row=line + str(step))}]})
        server, key = http.client.HTTPConnection(address), "Bearer " + os.environ["OPENAI_API_KEY"]
        server.request("POST", "/v1/chat/completions", body, {"Authorization": key})
        reply = json.load(server.getresponse())["choices"][0]["message"]["content"]
    print(json.dumps({"prediction": reply}))
"""


class Instant(NoModel):
    def __init__(self) -> None:
        self.batches: list[int] = []

    def count(self, request: Request) -> int:
        return 0

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        self.batches.append(len(requests))
        watch(dict(enumerate(replies := [Reply("yes")] * len(requests))))
        return replies


def measure(folder: Path) -> Values:
    (folder / "app.py").write_text(APPLICATION)
    (folder / "prompt.txt").write_text("Say yes. " * 50 + "\n\n{row}")
    flags, engine = CodeFlags(app_command=f"{sys.executable} -S app.py"), Instant()
    task = with_app(with_files(Task("", (), (), ()), flags, [folder / "prompt.txt"]), flags)
    assert task.app
    task = replace(task, app=task.app.edit(workers=WORKERS))
    program = starting_program(task, Prompt(), Decoding())
    rows = [Row((("input", str(number)),), ()) for number in range(WORKERS + ROWS)]
    with with_code(engine, task) as running, Journal.opened(folder / "journal.sqlite") as journal:
        journaled = JournaledEngine(running, journal, ignore)
        program.run(rows[:WORKERS], journaled)  # The workers start.
        engine.batches, began = [], time.monotonic()
        assert {each.answer for each in program.run(rows[WORKERS:], journaled)} == {"yes"}
        seconds = time.monotonic() - began
    return {"in_flight": max(engine.batches), "milliseconds": 1000 * seconds / sum(engine.batches)}


def table(records: Sequence[Values]) -> str:
    return by_row({"Rows in flight": "{in_flight}", "Milliseconds a call": "{milliseconds:.1f}"}, records)


def main() -> None:
    results = Results("speed.application", parser_for(__doc__).parse_args())
    with tempfile.TemporaryDirectory() as folder:
        print(table([results.add(measure(Path(folder)))]))


if __name__ == "__main__":
    main()
