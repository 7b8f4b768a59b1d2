"""Aliases, weights, and the choice of model and engine."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from scripted import ticket, write_rows
from tiny import save_tiny_base_model, save_tiny_model

from see_local.core.settings import ModelSettings
from see_local.engines.failures import explained_failures
from see_local.engines.launch import prepare
from see_local.job.job import model_of
from see_local.models import choosing, weights
from see_local.models.aliases import find_model, known_models
from see_local.models.hardware import Hardware
from see_local.program import EngineError, InputError

LAPTOP = Hardware("cpu", "CPU", 16, "float32")
GPU = Hardware("cuda", "RTX 4090", 24, "bfloat16", gpus=2)


@pytest.fixture
def choose(monkeypatch, tmp_path):
    """Prepares a launch on pretended hardware, and returns its settings and notes."""

    def run(hardware, has_vllm=False, **settings):
        monkeypatch.setattr(choosing, "detect_hardware", lambda: hardware)
        monkeypatch.setattr(choosing, "missing_build_tool", lambda: None)
        monkeypatch.setattr(weights, "fetch_weights", lambda *_, check: tmp_path)
        (tmp_path / "config.json").write_text('{"model_type": "llama"}')
        monkeypatch.setattr(choosing, "vllm_builds", lambda: ["vllm 0.35.0"] * has_vllm)
        notes = []
        launch = prepare.prepare(ModelSettings(**settings), notes.append)
        return launch.settings, " ".join(note.text for note in notes)

    return run


@pytest.mark.parametrize(
    ("hardware", "has_vllm", "engine", "reason"),
    [
        (GPU, True, "vllm", "vLLM can run here"),
        (GPU, False, "torch", "vLLM is not installed"),
        (LAPTOP, True, "torch", "needs a GPU"),
    ],
)
def test_auto_says_which_engine_it_took_and_why(choose, hardware, has_vllm, engine, reason):
    settings, notes = choose(hardware, has_vllm)
    assert settings.engine == engine
    assert f"Engine: {engine}" in notes
    assert reason in notes


@pytest.mark.parametrize(("flags", "gpus"), [({}, 2), ({"tensor_parallel_size": 1}, 1)])
def test_an_alias_s_presets_hold_unless_a_flag_overrides_them(choose, flags, gpus):
    settings, _ = choose(GPU, True, model="llama3.3-70b-fp8", **flags)
    assert (settings.tensor_parallel_size, settings.quantization) == (gpus, "fp8_per_tensor")
    with pytest.raises(InputError, match="only vLLM takes"):
        choose(GPU, False, model="llama3.3-70b-fp8", **flags)


def test_a_missing_extra_gets_its_install_command(choose):
    with pytest.raises(InputError, match=r"pip install '\.\[vllm\]'"):
        choose(GPU, engine="vllm")


@pytest.mark.parametrize(("hardware", "alias"), [(LAPTOP, "smollm2-360m"), (GPU, "qwen2.5-7b")])
def test_with_no_model_named_an_ungated_one_that_fits_is_taken(choose, hardware, alias):
    settings, notes = choose(hardware)
    assert settings.model == alias
    assert f"Model: {alias}" in notes


def test_a_model_too_large_for_the_gpu_is_warned_of(choose):
    assert "needs about 159 GB" in choose(GPU, model="llama3.3-70b")[1]


def test_float32_doubles_the_memory_that_is_warned_of(choose):
    assert "needs about" not in choose(GPU, model="qwen2.5-7b")[1]
    assert "needs about 36 GB in float32" in choose(GPU, model="qwen2.5-7b", dtype="float32")[1]


def test_every_bundled_alias_is_described_in_full():
    models = known_models()
    assert models.keys() >= {"llama3-8b", "mistral-7b", "mistral-nemo", "smollm2-135m"}
    assert all(model.context and model.memory_gb and model.licence for model in models.values())


def test_a_users_file_adds_to_the_aliases_and_may_replace_one(see):
    file = Path("config/see-local/models.toml")
    file.parent.mkdir(parents=True)
    file.write_text('[models.Ours]\nhub_id = "acme/ours"\n[models.llama3-8b]\nhub_id = "/models/llama"')
    assert (find_model("ours").hub_id, find_model("llama3-8b").hub_id) == ("acme/ours", "/models/llama")
    assert {"ours", "mistral-7b"} <= {
        entry["alias"] for entry in json.loads(see("models", "list", "--json").out)
    }
    assert "acme/ours" in see("models", "list").out
    file.write_text('[models.ours]\nhubid = "acme/ours"')
    assert "hubid: no such key" in see("models", "list").err


def test_weights_that_are_present_are_used_without_the_network(real_model, see, tickets, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: attempts.append(host))
    assert see("models", "pull", "smollm2-135m").out == f"{real_model}\n"
    Path("prompt.txt").write_text("Name the queue.")
    write_rows(tickets / "test.jsonl", map(ticket, range(200, 204)))
    ran = see("eval", "prompt.txt", tickets, "--model", "smollm2-135m", "--engine", "torch")
    assert (ran.status, attempts) == (0, [])


def pull_from(answer, model, home, command=("models", "pull")):
    """Runs a command against a hub on loopback. `answer` gives a path's status, headers and body."""

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self.path)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {
            "PATH": os.environ["PATH"],
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(home),
        }
        ran = subprocess.run(
            [sys.executable, "-m", "see_local", *command, model],
            env=environment,
            capture_output=True,
            text=True,
        )
        hub.shutdown()
    return ran


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [(403, "GatedRepo", "is gated. Accept its terms"), (404, "RepoNotFound", "Check the name")],
)
def test_a_hub_that_refuses_is_explained(status, code, message, tmp_path):
    ran = pull_from(lambda path: (status, {"X-Error-Code": code}, b""), "llama3-8b", tmp_path)
    assert ran.returncode == 2
    assert message in ran.stderr


def test_a_model_without_a_chat_template_is_refused_before_its_weights_are_fetched(tmp_path):
    files, asked = {path.name: path for path in save_tiny_base_model(tmp_path / "base").iterdir()}, []

    def answer(path):
        if path.startswith("/api/models/acme/base"):
            listing = {"id": "acme/base", "siblings": [{"rfilename": name} for name in files]}
            return 200, {}, json.dumps(listing).encode()
        if (name := path.rpartition("/")[2]) not in files:
            return 404, {}, b""
        asked.append(name)
        headers = {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha1(name.encode()).hexdigest()}
        return 200, headers, files[name].read_bytes()

    ran = pull_from(answer, "acme/base", tmp_path, ("optimize", "--embedder", "none", "--model"))
    assert (ran.returncode, "has no chat template" in ran.stderr) == (2, True)
    assert ("tokenizer.json" in asked, "model.safetensors" in asked) == (True, False)


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [("Llama3-8B", True), ("meta-llama/Meta-Llama-3-8B-Instruct", True), ("mistral-7b", False)],
)
def test_naming_a_runs_own_model_keeps_its_data_type_and_quantization(name, is_kept):
    own = ModelSettings(model="llama3-8b", engine="vllm", dtype="float16", quantization="fp8")
    model = model_of(own, ModelSettings(model=name))
    assert model == (own if is_kept else ModelSettings(model=name))


def test_an_alias_with_presets_is_not_the_bare_model_that_a_run_stored():
    own = ModelSettings(model=known_models()["llama3.1-8b-fp8"].hub_id, dtype="float16")
    quantized, plain = ModelSettings(model="llama3.1-8b-fp8"), ModelSettings(model="llama3.1-8b")
    assert [model_of(own, each) for each in (quantized, plain)] == [quantized, own]


def test_a_mirror_without_tree_listings_gives_only_the_files_that_are_needed(tmp_path):
    needed = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    names = [*needed, "consolidated.safetensors", "modeling.py", "original/tokenizer.model"]

    def answer(path):
        if path.partition("?")[0] == "/api/models/acme/small":
            return (
                200,
                {},
                json.dumps({"id": "acme/small", "siblings": [{"rfilename": n} for n in names]}).encode(),
            )
        if path.startswith("/acme/small/resolve/"):
            name = path.rpartition("/")[2]
            return (
                200,
                {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha1(name.encode()).hexdigest()},
                name.encode(),
            )
        return 404, {}, b""

    ran = pull_from(answer, "acme/small", tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert {file.name: file.read_text() for file in Path(ran.stdout.strip()).iterdir()} == {
        name: name for name in needed
    }


def test_a_model_that_fails_to_load_leaves_the_run_folder_free(see, tickets, tmp_path):
    model = save_tiny_model(tmp_path / "model", "llama")
    command = ["optimize", tickets, "--model", model, "--engine", "torch", "--run-dir", "run"]
    assert "at most 1024 tokens" in see(*command, "--max-model-len", 2048).err
    (model / "model.safetensors").write_text("cut short")
    failed = see(*command)
    assert failed.status == 1
    assert "engine.log" in failed.err
    assert see(*command).err == failed.err


@pytest.mark.parametrize(
    ("complaint", "flag"),
    [
        ("CUDA out of memory. Tried to allocate 2.00 GiB", "--max-model-len"),
        ("No available memory for the cache blocks.", "--quantization"),
        ("Free memory on device is less than desired GPU memory utilization", "--gpu-memory-utilization"),
        ("To serve at least one request with the model's max seq len", "--max-model-len"),
    ],
)
def test_running_out_of_gpu_memory_names_the_flags_to_change(complaint, flag):
    with pytest.raises(EngineError, match=flag), explained_failures():
        raise RuntimeError("Engine core initialization failed") from ValueError(complaint)
