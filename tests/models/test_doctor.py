"""`doctor` and `models verify`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from tiny import save_tiny_model

from see_local.engines.torch.engine import TorchEngine
from see_local.models import choosing, doctor
from see_local.models.hardware import Hardware

CPU, GPU = Hardware("cpu", "CPU", 16, "float32"), Hardware("cuda", "RTX 4090", 24, "bfloat16")


@pytest.fixture
def machine(monkeypatch):
    def pretend(hardware, driver="580.1", vllm=True, free_gb=24, here="Llama-3-8B"):
        monkeypatch.setattr(doctor.hardware, "detect_hardware", lambda: hardware)
        monkeypatch.setattr(doctor.hardware, "nvidia_driver", lambda: driver)
        monkeypatch.setattr(doctor.hardware, "free_bytes", lambda device: free_gb * 1e9)
        monkeypatch.setattr(doctor, "local_weights", lambda model: Path() if here in model.hub_id else None)
        monkeypatch.setattr(choosing, "missing_build_tool", lambda: None)
        monkeypatch.setattr(torch.version, "cuda", None)
        for module in (doctor, choosing):
            monkeypatch.setattr(module, "vllm_builds", lambda: ["vllm 0.35.0"] * vllm)

    return pretend


def test_a_sound_machine_has_no_problems(machine, see):
    machine(GPU)
    found = json.loads(see("doctor", "--json").out)
    models = {model["alias"]: (model["present"], model["fits"]) for model in found["models"]}
    assert (found["gpu"], found["driver"], found["problems"]) == ("RTX 4090", "580.1", [])
    assert (models["llama3-8b"], models["llama3.3-70b"]) == ((True, True), (False, False))


@pytest.mark.parametrize(
    ("hardware", "state", "remedy"),
    [
        (GPU, {"vllm": False}, "pip install '.[vllm]'"),
        (GPU, {"free_gb": 3}, "--gpu-memory-utilization"),
        (GPU, {"here": "70B"}, "models pull qwen2.5-7b"),
        (GPU, {"here": "nothing"}, "see-local bundle"),
        (CPU, {}, "CUDA build of torch"),
        (CPU, {"driver": None}, "nvidia-smi"),
    ],
)
def test_each_problem_comes_with_its_remedy(machine, see, hardware, state, remedy):
    machine(hardware, **state)
    assert remedy in see("doctor").out


def test_a_cluster_without_ray_is_a_problem(machine, see, monkeypatch):
    machine(GPU)
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    assert "on head:6379" in see("doctor").out
    monkeypatch.setattr(doctor.util, "find_spec", lambda name: None)
    assert "pip install '.[ray]'" in see("doctor").out


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("see_local.commands.doctor.TIMED_SECONDS", 0)


@pytest.mark.parametrize("flags", [[], ["--quantization", "int8"]])
def test_the_self_test_passes_on_a_real_model(see, real_model, quick, flags):
    ran = see("doctor", "--run", "--model", real_model, "--engine", "torch", "--json", *flags)
    test = json.loads(ran.out)["self_test"]
    assert [check["state"] for check in test["checks"]] == ["passed"] * 6
    assert (ran.status, min(test["speed"].values()) > 0) == (0, True)


def test_the_self_test_fails_an_engine_whose_log_probabilities_are_wrong(see, tmp_path, quick, monkeypatch):
    right = TorchEngine.score
    monkeypatch.setattr(
        TorchEngine, "score", lambda *arguments: [replace(each, logprob=-1) for each in right(*arguments)]
    )
    ran = see("doctor", "--run", "--model", save_tiny_model(tmp_path / "model", "llama"), "--engine", "torch")
    assert (ran.status, "Log-probabilities: failed" in ran.out.partition("```")[2]) == (1, True)
    assert str(tmp_path) not in ran.out


def test_the_self_test_skips_what_a_server_cannot_show(see, serve, quick):
    test = json.loads(see("doctor", "--run", "--base-url", serve("llama").url, "--json").out)["self_test"]
    states = {check["name"]: check["state"] for check in test["checks"]}
    assert (states["Label constraint"], states["Label scores"]) == ("passed", "skipped")


def states(ran):
    return json.loads(ran.out)[0]["files"]


def test_a_folder_is_checked_against_what_was_recorded(see, tmp_path):
    model = save_tiny_model(tmp_path / "model", "llama")
    unrecorded = see("models", "verify", model)
    assert (unrecorded.status, "--record" in unrecorded.out) == (1, True)
    assert see("models", "verify", model, "--record").status == 0
    weights = bytearray((model / "model.safetensors").read_bytes())
    weights[len(weights) // 2] ^= 1
    (model / "model.safetensors").write_bytes(weights)
    (model / "tokenizer.json").unlink()
    damaged = see("models", "verify", model, "--record", "--json")
    assert damaged.status == 1
    assert {name: state for name, state in states(damaged).items() if state != "ok"} == {
        "model.safetensors": "changed",
        "tokenizer.json": "missing",
    }


def test_a_download_is_checked_against_the_hubs_hashes(see, real_model, tmp_path):
    assert set(states(see("models", "verify", "smollm2-135m", "--json")).values()) == {"ok"}
    copy = shutil.copytree(real_model, tmp_path / "copy", symlinks=True)
    blob = tmp_path / (copy / "config.json").readlink().name
    blob.write_text("{}")
    (copy / "config.json").unlink()
    (copy / "config.json").symlink_to(blob)
    assert states(see("models", "verify", copy, "--json"))["config.json"] == "changed"
