"""What a launch chooses or refuses on a GPU. The hardware is pretended, and the model's files are real."""

import json
import sys
from types import SimpleNamespace

import pytest
import torch
from tiny import save_tiny_model

from see_local.core.settings import ModelSettings
from see_local.engines import vllm as vllm_engine
from see_local.engines.launch import prepare
from see_local.engines.vllm import ENVIRONMENT, arguments_for, check_options
from see_local.models import choosing, weights
from see_local.models.choosing import missing_build_tool
from see_local.models.hardware import Hardware
from see_local.program import InputError

CPU, T4 = Hardware("cpu", "CPU", 16, "float32"), Hardware("cuda", "T4", 16, "float16", 7)
H100, B200 = Hardware("cuda", "H100", 80, "bfloat16", 9), Hardware("cuda", "B200", 180, "bfloat16", 10)


@pytest.fixture
def launch(monkeypatch, tmp_path):
    """Prepares a tiny model's launch. `launch.notes` has what the user was told."""

    def prepared(hardware, others=(), **settings):
        for module in (choosing, prepare):
            monkeypatch.setattr(module, "detect_hardware", lambda: hardware)
        return prepare.prepare(
            ModelSettings(model=str(prepared.folder), **settings), prepared.notes.append, others
        )

    monkeypatch.setattr(choosing, "vllm_builds", lambda: ["vllm 0.36.0"])
    monkeypatch.setattr(choosing, "missing_build_tool", lambda: None)
    prepared.folder, prepared.notes = save_tiny_model(tmp_path / "model", "llama"), []
    return prepared


def test_without_a_compiler_vllm_is_refused_before_it_loads(launch, monkeypatch):
    monkeypatch.setattr(choosing, "missing_build_tool", missing_build_tool)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(InputError, match=r"needs a C compiler.*python3-dev"):
        launch(H100, engine="vllm")
    assert launch(H100).settings.engine == "torch"
    monkeypatch.setenv("CC", sys.executable)
    monkeypatch.setattr(choosing.sysconfig, "get_path", lambda name: "nowhere")
    assert missing_build_tool() == "Python.h"


def test_a_driver_that_is_too_old_is_named_with_the_one_that_is_needed(launch, monkeypatch):
    monkeypatch.setattr(choosing, "nvidia_driver", lambda: "550.54.15")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    launch(CPU)
    assert "needs driver 580 or later, and the driver is 550.54.15" in launch.notes[0].text
    assert launch.notes[0].warning


@pytest.mark.parametrize(
    ("gigabytes", "given", "share"), [(16, None, 0.76), (16, 0.5, 0.5), (40, None, None)]
)
def test_vllm_leaves_room_for_a_proposer_if_both_fit(launch, monkeypatch, tmp_path, gigabytes, given, share):
    monkeypatch.setattr(weights, "weight_bytes", lambda *_: gigabytes * 1e9)
    monkeypatch.setattr(
        vllm_engine, "VllmEngine", lambda *given: SimpleNamespace(**vars(given[-1]), warm_up=list)
    )
    proposer = str(save_tiny_model(tmp_path / "proposer", "llama"))
    assert launch(
        H100, [proposer], gpu_memory_utilization=given
    ).load().gpu_memory_utilization == pytest.approx(share, abs=0.01)
    assert launch(H100).load().gpu_memory_utilization is None


def test_gemma_gets_float32_on_a_gpu_without_bfloat16(launch):
    assert launch(T4).settings.dtype == "float16"
    (launch.folder / "config.json").write_text(json.dumps({"model_type": "gemma2"}))
    assert [launch(gpu).settings.dtype for gpu in (T4, H100)] == ["float32", "bfloat16"]


@pytest.mark.parametrize(("asked", "dtype"), [("auto", "float32"), ("float16", "float16")])
def test_a_proposer_gets_the_data_type_that_was_asked_for(launch, tmp_path, asked, dtype):
    proposer = save_tiny_model(tmp_path / "proposer", "llama")
    (proposer / "config.json").write_text(json.dumps({"model_type": "gemma2"}))
    assert launch(T4, [str(proposer)], dtype=asked).auxiliaries[0].dtype == dtype


def test_a_script_without_a_main_guard_is_told_of_it(launch, monkeypatch, tmp_path):
    (script := tmp_path / "tune.py").write_text("optimize()")
    monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(__file__=str(script)))
    assert launch(H100).settings.engine == "vllm"
    with pytest.raises(InputError, match=r"tune\.py again.*__main__"):
        launch(H100, tensor_parallel_size=2)
    script.write_text('if __name__ == "__main__": optimize()')
    assert launch(H100, tensor_parallel_size=2).settings.tensor_parallel_size == 2


def test_blackwell_gets_a_back_end_that_needs_no_download():
    backends = [
        arguments_for(ModelSettings(), 512, gpu)["attention_config"].get("backend") for gpu in (H100, B200)
    ]
    assert backends == [None, "TRITON_ATTN"]
    assert "VLLM_HAS_FLASHINFER_CUBIN" not in ENVIRONMENT


def test_a_vllm_option_overrides_ours_and_keeps_the_rest_of_its_group():
    settings = ModelSettings(vllm_options={"attention_config.backend": "FLASHINFER", "block_size": 64})
    arguments = arguments_for(settings, 512, B200)
    assert arguments["attention_config"] == {"use_trtllm_attention": False, "backend": "FLASHINFER"}
    assert (arguments["block_size"], arguments["language_model_only"]) == (64, True)


@pytest.mark.parametrize(
    ("key", "remedy"), [("dtype", "Use --dtype"), ("blok_size", "Did you mean block_size")]
)
def test_a_wrong_vllm_option_gets_its_remedy(key, remedy):
    with pytest.raises(InputError, match=remedy):
        check_options(ModelSettings(vllm_options={key: 1}), ["block_size", "dtype"])


@pytest.mark.parametrize(
    ("option", "message"),
    [("enforce_eager", "KEY=VALUE"), ("enforce-eager=true", "Only vLLM takes --vllm-option")],
)
def test_the_flag_is_refused_where_it_can_have_no_effect(see, tickets, option, message):
    ran = see("optimize", tickets, "--model", "smollm2-135m", "--engine", "torch", "--vllm-option", option)
    assert (ran.status, message in ran.err) == (2, True)
