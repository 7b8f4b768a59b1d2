"""Runs an exported program where see-local can't be imported."""

import json
import subprocess
import sys
from pathlib import Path

from scripted import write_rows

NO_SEE_LOCAL = """
import runpy, sys
sys.modules["see_local"] = None
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_export(*flags, rows=(), text=None):
    needs_only_python = len(Path("out/requirements.txt").read_text().splitlines()) == 1
    command = [
        sys.executable,
        "-I",
        *["-S"] * needs_only_python,
        "-c",
        NO_SEE_LOCAL,
        "out/program.py",
        *flags,
    ]
    text = text or "".join(json.dumps(row) + "\n" for row in rows)
    return subprocess.run(command, input=text, capture_output=True, text=True)


def predicted_both_ways(see, server, rows, *flags):
    """The best program's answers from `predict`, once the export has asked and answered in the same way."""
    new = write_rows(Path("new.jsonl"), rows)
    predicted = see("predict", "run", new, "--prompt", "best", "--json", *flags)
    assert predicted.status == 0, predicted.err
    asked, server.chats = [(chat["messages"], chat.get("tools")) for chat in server.chats], []
    assert see("export", "run", "--format", "python", "--output", "out", "--prompt", "best").status == 0
    ran = run_export("--base-url", server.url, rows=rows)
    answers = [json.loads(line)["prediction"] for line in ran.stdout.splitlines()]
    assert answers == [row["prediction"] for row in json.loads(predicted.out)], ran.stderr
    assert [chat for chat in server.chats if (chat["messages"], chat.get("tools")) not in asked] == []
    return answers
