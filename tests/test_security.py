"""What the security page promises."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from tiny import save_tiny_model

WATCHED = """
import os, sys
from see_local.cli import cli

def watch(event, arguments):
    if event.startswith(("socket.connect", "socket.send", "socket.getaddr", "socket.gethostby", "pickle.")):
        print(event, arguments, file=sys.__stderr__, flush=True)
        os._exit(9)

sys.addaudithook(watch)
for line in sys.argv[1:]:
    try:
        cli(line.split())
    except SystemExit as ending:
        assert not ending.code or line == "doctor", line  # Its status depends on the machine.
"""


@pytest.fixture
def model(tmp_path):
    return save_tiny_model(tmp_path / "model", "llama")


def test_no_command_makes_a_lookup_or_a_connection_or_unpickles(model, few_tickets):
    commands = [
        f"check few --model {model}",
        f"optimize few --model {model} --engine torch --max-tokens 8000 --max-examples 1 --run-dir run",
        *("resume run", "report run", "export run", "eval run", "predict run few/dev.jsonl"),
        *("doctor", "models list", f"models verify {model} --record", "tasks list"),
    ]
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    ran = subprocess.run(
        [sys.executable, "-c", WATCHED, *commands], capture_output=True, text=True, env=online
    )
    assert ran.returncode == 0, ran.stderr
    assert "://" not in Path("run/report.html").read_text()


def test_only_its_owner_can_read_a_run(script, optimize, see):
    script()
    Path("run").mkdir(mode=0o777)
    optimize("--max-time", "5s")
    see("report", "run")
    assert {
        path.name for path in [Path("run"), *Path("run").iterdir()] if path.stat().st_mode & 0o077
    } == set()


def test_pickled_weights_are_refused(see, tickets, model):
    (model / "model.safetensors").unlink()
    (model / "pytorch_model.bin").write_bytes(pickle.dumps({}))
    refused = see("optimize", tickets, "--model", model)
    assert (refused.status, "safetensors" in refused.err) == (2, True)


def test_a_models_own_code_runs_only_with_the_flag_each_time(see, model, few_tickets, tmp_path, monkeypatch):
    config = json.loads((model / "config.json").read_text())
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (model / "config.json").write_text(json.dumps(config | {"model_type": "own", "auto_map": classes}))
    (model / "own.py").write_text(
        "import pathlib, transformers\n"
        "pathlib.Path('it-ran').touch()\n"
        "class Config(transformers.LlamaConfig): model_type = 'own'\n"
        "class Model(transformers.LlamaForCausalLM): config_class = Config\n"
    )
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    budget = "--max-tokens", 6000, "--max-examples", 0
    command = ["optimize", few_tickets, "--model", model, *budget, "--run-dir", "run"]
    refused = see(*command)
    assert (refused.status, "--trust-remote-code" in refused.err) == (2, True)
    assert not Path("it-ran").exists()
    assert see(*command, "--trust-remote-code").status == 0
    assert Path("it-ran").exists()
    assert "trust_remote" not in Path("run/manifest.json").read_text()
    manifest = json.loads(Path("run/manifest.json").read_text())
    manifest["model"] |= {"trust_remote_code": True, "vllm_options": {"worker_cls": "theirs.Worker"}}
    Path("run/manifest.json").write_text(json.dumps(manifest))
    assert "--trust-remote-code" in see("eval", "run").err


@pytest.mark.parametrize(
    ("address", "port", "status"),
    [("127.0.0.1", 4000, 0), ("127.0.0.53", 53, 1), ("0.0.0.0", 0, 1), ("192.0.2.1", 80, 1)],
)
def test_the_air_gap_proof_fails_on_a_lookup_or_an_address_beyond_loopback(address, port, status):
    call = f'7 connect(3, {{sin_port=htons({port}), sin_addr=inet_addr("{address}")}}, 16) = 0'
    Path("trace.txt").write_text(call)
    judge = Path(__file__).parents[1] / "scripts" / "judge_trace.py"
    assert subprocess.run([sys.executable, judge, "trace.txt"], capture_output=True).returncode == status
