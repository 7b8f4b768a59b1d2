"""A hybrid model's prompt is computed once on vLLM, though its cache blocks are longer than the prompt."""

from contextlib import closing

import pytest
from tiny import save_tiny_model
from transformers import AutoConfig

from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.hybrids import is_hybrid
from see_local.engines.launch.prepare import prepare
from see_local.program import Prompt, Request, Row

SHAPE = {"layer_types": ["linear_attention", "full_attention"], "head_dim": 128, "num_experts": 2}
SHAPE |= {"linear_num_key_heads": 2, "linear_num_value_heads": 8, "num_experts_per_tok": 1}
SHAPE |= {"moe_intermediate_size": 128, "shared_expert_intermediate_size": 128}


def test_a_hybrid_has_both_recurrent_layers_and_attention():
    kinds = ["qwen3_5", "qwen3_next", "jamba", "llama", "gemma3", "gpt_oss", "mamba2"]
    assert [kind for kind in kinds if is_hybrid(AutoConfig.for_model(kind).get_text_config())] == kinds[:3]


@pytest.mark.vllm
def test_a_short_prompt_is_computed_once_and_counted_once(tmp_path):
    folder = save_tiny_model(tmp_path / "model", "llama", "qwen3_next", **SHAPE)
    rows = [Row((("input", f"{number} needs some help. " * 8),), ()) for number in range(3)]
    prompts = Prompt("Send the ticket to its queue. " * 12), Prompt("Name the queue. " * 12)
    requests = [Request(prompt.messages(row), max_tokens=2) for prompt in prompts for row in rows]
    with closing(prepare(ModelSettings(model=str(folder), engine="vllm"), ignore).load()) as engine:
        cold, warm = ([each.usage.cached_tokens for each in engine.generate(requests)] for _ in range(2))
    assert [cached >= 96 for cached in cold] == [False, True, True] * 2
    assert min(warm) >= 96
