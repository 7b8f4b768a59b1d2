"""Each family of models gives on the embedded engine what it gives on plain transformers."""

import json
from dataclasses import replace

import pytest
import torch
from embedded import DEVICE, assert_agrees, embedded, mixed_batch
from plain_transformers import PlainTransformers
from tiny import save_tiny_model
from transformers import AutoModelForCausalLM

from see_local.engines.torch import packed_attention
from see_local.engines.torch.decoders import load_decoder
from see_local.engines.torch.llama import Llama
from see_local.engines.torch.model import plain_logprobs
from see_local.program import Message, Request

SCALED = {"rope_theta": 1e4, "factor": 8.0, "original_max_position_embeddings": 128}
LLAMA_3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
SLIDING = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
LIKE_LLAMA = [
    ("llama", {"rope_parameters": LLAMA_3, "tie_word_embeddings": True, "head_dim": 16}),
    ("llama", {"rope_parameters": SCALED | {"rope_type": "yarn"}, "attention_bias": True, "mlp_bias": True}),
    ("mistral", {"sliding_window": None, "rms_norm_eps": 0.1}),
    ("qwen2", SLIDING | {"use_sliding_window": True}),
    ("qwen3", {"head_dim": 64}),
    ("smollm3", {"no_rope_layers": [1, 0], "pad_token_id": 0}),
]
OTHERS = [
    ("llama", {"hidden_act": "gelu"}),
    ("gemma3_text", SLIDING | {"head_dim": 32}),
    ("phi3", {"pad_token_id": 0}),
    ("deepseek_v3", {"num_key_value_heads": 4, "q_lora_rank": 32, "kv_lora_rank": 32, "v_head_dim": 64}),
]


@pytest.mark.parametrize(("kind", "settings"), LIKE_LLAMA + OTHERS)
def test_a_family_agrees_with_transformers(tmp_path, kind, settings, monkeypatch):
    folder = save_tiny_model(tmp_path, "llama", kind, **settings)
    is_ours = isinstance(load_decoder(folder, DEVICE, "float32", False, 1024, False), Llama)
    assert is_ours == ((kind, settings) in LIKE_LLAMA)
    assert_agrees(embedded(folder), PlainTransformers(folder), mixed_batch(5), monkeypatch)


def test_a_model_in_several_files_is_read_by_its_index(tmp_path):
    whole, requests = save_tiny_model(tmp_path / "whole", "llama"), mixed_batch(3)
    expected = embedded(whole).score(requests)
    AutoModelForCausalLM.from_pretrained(whole).save_pretrained(whole / "parts", max_shard_size="200KB")
    (whole / "model.safetensors").rename(whole / "model.stale.safetensors")
    for part in (whole / "parts").glob("model*"):
        part.rename(whole / part.name)
    assert embedded(whole).score(requests) == expected


@pytest.mark.parametrize("call_cost", [0, 10**9])
def test_16_bits_stay_near_32_however_the_attention_is_grouped(tmp_path, call_cost, monkeypatch):
    folder, requests = save_tiny_model(tmp_path, "llama", "llama", initializer_range=0.05), mixed_batch(20)
    exact = [reply.logprob for reply in embedded(folder).score(requests)]
    monkeypatch.setitem(packed_attention.CALL_COST, DEVICE, call_cost)
    rounded = [reply.logprob for reply in embedded(folder, dtype="bfloat16").score(requests)]
    assert rounded == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize("context", [64, 1024])
def test_under_long_rope_a_long_row_changes_no_other(tmp_path, context):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [4.0] * 16, "rope_theta": 1e4}
    settings = {"rope_parameters": rope, "original_max_position_embeddings": 64, "pad_token_id": 0}
    folder = save_tiny_model(tmp_path, "llama", "phi3", **settings)
    short = Request((Message("user", "Send the ticket"),), continuation=" to its queue")
    long = replace(short, messages=(Message("user", "It needs some help. " * 8),))
    [alone], (beside, _) = (embedded(folder, context).score(batch) for batch in ([short], [short, long]))
    [plain] = plain_logprobs(folder, DEVICE, "float32", False, context, [short])
    assert [beside.logprob, sum(plain)] == pytest.approx([alone.logprob] * 2, abs=1e-3)
    uses_short_factors = alone.logprob == pytest.approx(PlainTransformers(folder).score(short), abs=1e-3)
    assert uses_short_factors == (context == 64)
    assert json.loads((folder / "config.json").read_text())["rope_parameters"]["short_factor"] == [1.0] * 16


def test_attention_never_goes_to_cudnn(tmp_path):
    seen = set()
    engine = embedded(
        save_tiny_model(tmp_path, "llama"),
        before_step=lambda _: seen.add(torch.backends.cuda.cudnn_sdp_enabled()),
    )
    engine.generate(mixed_batch(1))
    assert (seen, torch.backends.cuda.cudnn_sdp_enabled()) == ({False}, True)
