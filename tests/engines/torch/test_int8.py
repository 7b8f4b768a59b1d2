"""--quantization int8 on the embedded engine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from embedded import embedded, mixed_batch
from tiny import save_tiny_model

from see_local.engines.torch import linear
from see_local.engines.torch.linear import fastest_linear, require_int8
from see_local.program import InputError

LARGEST_PRODUCT = """
import torch
from see_local.engines.torch.linear import fastest_linear
spike = torch.eye(64)[:1]  # Rotated, every channel has the largest value.
layer = fastest_linear(spike.repeat(32, 1), None, torch.float32, int8=True)
print(min(float(layer(spike.repeat(tokens, 1)).min()) for tokens in (1, 8, 300)))
"""


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("width", [128, 100])
def test_a_layer_stays_near_its_weights_despite_a_large_channel(dtype, width):
    torch.manual_seed(0)
    weight, bias, states = torch.randn(48, width), torch.randn(48), torch.randn(20, width)
    weight[:, 3] /= 30
    states[:, 3] *= 30
    weight[5], states[7] = 0, 0
    layer, exact = fastest_linear(weight, bias, dtype, int8=True), states @ weight.T + bias
    result = layer(states.to(dtype))
    assert (result - exact).norm() < 0.04 * exact.norm()
    assert torch.equal(layer(states[:2].to(dtype)), result[:2])


@pytest.mark.skipif(not linear.IS_X86, reason="only x86 has these instruction sets")
def test_a_product_does_not_overflow_without_vnni():
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": os.pathsep.join(sys.path)}
    product = subprocess.check_output([sys.executable, "-c", LARGEST_PRODUCT], env=environment)
    assert float(product) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("kind", ["qwen2", "phi3"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_model_stays_near_its_weights(tmp_path, kind, dtype):
    folder = save_tiny_model(tmp_path, "llama", kind, initializer_range=0.05, pad_token_id=0)
    engines = embedded(folder), embedded(folder, dtype=dtype, int8=True)
    exact, quantized = ([reply.logprob for reply in engine.score(mixed_batch(10))] for engine in engines)
    assert exact != quantized == pytest.approx(exact, rel=0.01)
    assert len(engines[1].generate(mixed_batch(10))) == 12


def test_a_cpu_without_the_kernels_is_refused(monkeypatch):
    monkeypatch.setattr(linear, "IS_X86", False)
    monkeypatch.setattr(linear, "SLOWEST", 10**9)
    require_int8()
    monkeypatch.setattr(torch.ops, "onednn", object())
    with pytest.raises(InputError, match="no fast int8 kernels"):
        require_int8()


def test_a_run_records_it_and_is_scored_with_it_again(see, few_tickets, tmp_path):
    flags = (
        "--model",
        save_tiny_model(tmp_path / "model", "llama"),
        "--max-tokens",
        20_000,
        "--run-dir",
        "run",
    )
    result = json.loads(see("optimize", few_tickets, "--quantization", "int8", "--json", *flags).out)
    again, plain = (
        json.loads(see("eval", "run", "--json", *more).out) for more in ([], ["--quantization", "none"])
    )
    assert [each["quantization"] for each in (result, again, plain)] == ["int8", "int8", None]
    assert again["score"] == result[result["recommended"]]["test"]
    see("report", "run", "--output", "report.html")
    assert "on torch, in int8," in Path("report.html").read_text()
