"""An application is tuned as it is: a key is taken from a ticket, looked up, and turned into a queue."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import jinja2
import psutil
import pytest
from scripted import QUEUES, numbers_in, text_of, ticket, write_rows

from see_local.apps import running, workers

AGENT = f"""
import json, os, pathlib, time, urllib.request

HOME = pathlib.Path(__file__).resolve().with_name("prompts")
KEY, QUEUE = (HOME / "key.txt").read_text(), (HOME / "queue.txt").read_text()
URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"

def ask(text):
    body = {{"model": "gpt-4o", "messages": [{{"role": "user", "content": text}}], "temperature": 0}}
    headers = {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
    request = urllib.request.Request(URL, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def answer(text):
    print("working")
    key = ask(KEY.format(text=text))
    record = "it is with " + {QUEUES}[int(key) % 4] if key.isdigit() else "not found"
    return ask(QUEUE.format(record=record)).lower()
"""
APP = "--app", "desk/agent.py:answer"
FILES = "--prompt-file", "desk/prompts/key.txt", "--prompt-file", "desk/prompts/queue.txt"
SMALL = "--max-computed-tokens", 5000, "--concurrency", 4


def model(request):
    """Without examples, the first step only apologises and the last always gives one queue."""
    text = text_of(request)
    if "Record:" in text:
        found = (queue for queue in QUEUES if queue in text.rpartition("Record:")[2] and "assistant" in text)
        return next(found, QUEUES[0]).upper()
    return str(numbers_in(request)[-1]) if "assistant" in text else "Sorry, I can't."


@pytest.fixture
def desk(script):
    (folder := Path("desk/prompts")).mkdir(parents=True)
    (folder / "key.txt").write_text("Give the number.\n\nTicket: {text}\n")
    (folder / "queue.txt").write_text("Name the queue.\n\nRecord: {record}\n")
    Path("desk/agent.py").write_text(AGENT)
    rows = [
        each | {"input": f"{each['input']} (#{number})"} for number, each in enumerate(map(ticket, range(80)))
    ]
    return script(model), write_rows(Path("rows.jsonl"), rows)


def edit(old, new):
    Path("desk/agent.py").write_text(AGENT.replace(old, new))


def contents():
    return {path: path.read_bytes() for path in Path("desk").rglob("*") if path.is_file()}


def test_a_first_step_that_fails_is_mended_and_the_exported_files_score_the_same(desk, optimize, see):
    (engine, rows), before = desk, contents()
    result = optimize(*APP, *FILES, *SMALL, task=rows)
    steps = result["best"]["steps"]
    assert (result["baseline"]["test"], result["best"]["test"], list(steps)) == (
        0.25,
        1,
        ["key.txt", "queue.txt"],
    )
    assert all(example["answers"][0].isdigit() for example in steps["key.txt"]["examples"])
    assert ("not found" not in json.dumps(steps), contents() == before) == (True, True)
    assert not any("@@SEE" in text_of(request) for request in engine.requests)
    assert "Sorry, I can" in Path(see("report", "run").out.strip()).read_text()
    assert "--format files" in see("resume", "run").out

    assert "Pass --app=" in see("eval", "run").err
    assert json.loads(see("eval", "run", *APP, "--json").out)["score"] == 1
    compared = see("compare", "run", "run", "--prompt-a", "baseline", *APP, "--json")
    assert json.loads(compared.out)["gain"]["mean"] == 0.75
    continued = optimize("--from", "run", *APP, "--max-computed-tokens", 2000, task=rows, folder="next")
    assert continued["baseline"]["test"] == 1

    assert see("export", "run", "--format", "python", "--output", "out").status == 2
    assert see("export", "run", "--format", "files", "--output", "tuned").status == 0
    for file in Path("tuned").iterdir():
        file.replace(Path("desk/prompts", file.name))
    assert optimize(*APP, *FILES, *SMALL, task=rows, folder="alone")["baseline"]["test"] == 1


def test_a_stopped_run_resumes_to_the_same_end(desk, script, optimize, see):
    engine, rows = desk
    whole = optimize(*APP, *FILES, *SMALL, task=rows, folder="whole")
    script(model).fail_after(len(engine.requests) // 2, KeyboardInterrupt())
    stopped = see("optimize", rows, *APP, *FILES, *SMALL, "--run-dir", "run")
    assert (stopped.status, "--app=" in stopped.err, psutil.Process().children()) == (130, True, [])
    script(model)
    assert json.loads(see("resume", "run", *APP, "--json").out)["best"] == whole["best"]


def test_a_command_is_tuned_with_64_rows_in_flight_and_no_real_key(desk, optimize, monkeypatch):
    (engine, _), sizes = desk, []
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret")
    loop = "import sys\nassert 'secret' not in os.environ.values()\nfor line in sys.stdin:\n"
    Path("desk/agent.py").write_text(
        AGENT + loop + "    print(json.dumps({'prediction': answer(json.loads(line)['input'])}))"
    )
    generate = engine.generate
    engine.generate = lambda batch, watch: sizes.append(len(batch)) or generate(batch, watch)
    many = write_rows(Path("many.jsonl"), map(ticket, range(200)))
    command = "--app-command", f"{sys.executable} -S desk/agent.py"
    result = optimize(*command, *FILES, "--max-computed-tokens", 1600, "--max-examples", 0, task=many)
    assert (max(sizes), result["best"]["failures"]["failed"]) == (64, 0)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise KeyError('gone')", "KeyError: 'gone' (agent.py line"),
        ("time.sleep(99)", "no result in 0.5 s"),
        ("[ask('Again') for _ in iter(int, 1)]", "over 5 calls"),
        ("os._exit(3)", "The application ended"),
    ],
)
def test_a_fault_fails_only_its_row_and_is_named(desk, optimize, see, monkeypatch, fault, cause):
    monkeypatch.setattr(running, "MOST_CALLS", 5)
    monkeypatch.setattr(workers, "ROW_SECONDS", 0.5)
    edit("    return ask(QUEUE", f"    if 'no9' in text: {fault}\n    return ask(QUEUE")
    splits = {"train": range(10, 20), "dev": range(20, 30), "test": range(4, 10)}
    Path("task").mkdir()
    for split, numbers in splits.items():
        write_rows(Path("task", f"{split}.jsonl"), map(ticket, numbers))
    result = optimize(*APP, *FILES, "--max-computed-tokens", 1600, "--concurrency", 2, task="task")
    assert (result["baseline"]["failures"]["failed"], cause in " ".join(result["warnings"])) == (1, True)


@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ("    print(", "    return 'billing'\n    print(", (*APP, *FILES), "No call from the application"),
        ("import json", "import nothing_such, json", (*APP, *FILES), "No module named 'nothing_such'"),
        ("QUEUE.format(record=record)", "record", (*APP, *FILES), "queue.txt was in no call"),
        ("", "", APP, "--prompt-file"),
        ("", "", FILES, "Pass --app"),
        ("", "", ("--app", "desk/other.py:answer", *FILES), "There is no function"),
        ("", "", (*APP, *FILES, "--adaptive"), "needs the default method"),
        ("", "", (*APP, *FILES, "--instruction", "Hi"), "its own prompts"),
    ],
)
def test_what_cannot_be_tuned_is_refused_before_the_search(desk, see, old, new, flags, message):
    edit(old, new)
    ran = see("optimize", desk[1], *flags, *SMALL, "--run-dir", "run")
    assert (ran.status, message in ran.err, Path("run/manifest.json").exists()) == (2, True, False), ran.err


def test_no_worker_and_no_copy_outlives_a_kill(tmp_path):
    (home := tmp_path / "app").mkdir()
    start = (
        "import time; from see_local.apps.workers import Workers; from see_local.core.settings import App\n"
        f"worker = Workers(App(root={str(home)!r}, command='sleep 99 & sleep 99'), 1).free((), [])\n"
        "print(flush=True); time.sleep(99)"
    )
    with subprocess.Popen([sys.executable, "-c", start], stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        others = psutil.Process(owner.pid).children(recursive=True)
        copy = Path(others[-1].cwd())
        os.kill(owner.pid, signal.SIGKILL)

    def remains():
        living = (each for each in others if each.is_running() and each.status() != "zombie")
        return copy.exists() or any(living)

    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        with suppress(psutil.NoSuchProcess):
            if not remains():
                break
        time.sleep(0.02)
    assert not remains()


def test_a_call_that_the_chat_template_refuses_is_named(desk, see):
    engine, rows = desk
    count = engine.count
    engine.count = lambda request: (
        jinja2.Template("{{ a.b }}").render() if "Ticket: ticket" in text_of(request) else count(request)
    )
    assert "chat template refuses" in see("optimize", rows, *APP, *FILES, *SMALL).err
