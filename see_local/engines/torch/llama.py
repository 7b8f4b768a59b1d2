"""The forward pass of Llama and the models that are built like it.

It fuses the projections that share an input, and makes far fewer calls a layer than transformers does.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu

from see_local.engines.torch.checkpoint import Checkpoint
from see_local.engines.torch.linear import fastest_linear
from see_local.engines.torch.packed_attention import Pack
from see_local.models.weights import head_width

MODEL_TYPES = {"llama", "mistral", "qwen2", "qwen3", "smollm3"}
ROPE_TYPES = {"default", "linear", "llama3", "yarn"}
EMBEDDINGS = "model.embed_tokens.weight"


def is_like_llama(config: Any, checkpoint: Checkpoint) -> bool:
    is_stock = not any(hasattr(config, key) for key in ("auto_map", "quantization_config"))
    if not (config.model_type in MODEL_TYPES and is_stock and EMBEDDINGS in checkpoint):
        return False
    return config.hidden_act == "silu" and config.rope_parameters.get("rope_type") in ROPE_TYPES


class Layer:
    def __init__(self, checkpoint: Checkpoint, config: Any, number: int) -> None:
        own = f"model.layers.{number}"
        self._number, self._epsilon = number, config.rms_norm_eps
        self._heads, self._key_heads = config.num_attention_heads, config.num_key_value_heads
        self._rotates = not hasattr(config, "no_rope_layers") or config.no_rope_layers[number]
        kinds = getattr(config, "layer_types", None)
        slides = kinds[number] == "sliding_attention" if kinds else config.model_type == "mistral"
        self._window = config.sliding_window if slides else None
        self._first_norm = checkpoint.weight(f"{own}.input_layernorm")
        self._qkv = checkpoint.linear(*(f"{own}.self_attn.{part}_proj" for part in "qkv"))
        self._head_norm = None
        if f"{own}.self_attn.q_norm.weight" in checkpoint:
            names = [f"{own}.self_attn.{part}_norm" for part in "q" * self._heads + "k" * self._key_heads]
            self._head_norm = torch.stack(list(map(checkpoint.weight, names)))
        self._output = checkpoint.linear(f"{own}.self_attn.o_proj")
        self._second_norm = checkpoint.weight(f"{own}.post_attention_layernorm")
        self._gate_up = checkpoint.linear(f"{own}.mlp.gate_proj", f"{own}.mlp.up_proj")
        self._down = checkpoint.linear(f"{own}.mlp.down_proj")

    def attend(self, states: Tensor, cos: Tensor, sin: Tensor, pack: Pack) -> Tensor:
        """Each token's attention output, with its keys and values stored."""
        heads = self._qkv(rms_norm(states, states.shape[1:], self._first_norm, self._epsilon))
        heads = heads.view(len(states), self._heads + 2 * self._key_heads, -1)
        rotating = heads[:, : -self._key_heads]  # The queries and the keys.
        if self._head_norm is not None:
            torch.mul(rms_norm(rotating, heads.shape[2:], None, self._epsilon), self._head_norm, out=rotating)
        if self._rotates:
            partners = rotating.roll(heads.shape[2] // 2, 2)
            rotating.mul_(cos).addcmul_(partners, sin)
        queries, entries = heads[:, : self._heads], heads[:, self._heads :]
        return pack.attend(self._number, queries, entries, heads.shape[2] ** -0.5, self._window).flatten(1)

    def feed_forward(self, states: Tensor, attended: Tensor) -> Tensor:
        states = self._output(attended).add_(states)
        normed = rms_norm(states, states.shape[1:], self._second_norm, self._epsilon)
        gate, up = self._gate_up(normed).chunk(2, 1)
        return self._down(silu(gate).mul_(up)).add_(states)


class Llama:
    def __init__(self, config: Any, checkpoint: Checkpoint) -> None:
        self.config, self.device, self.dtype = config, checkpoint.device, checkpoint.dtype
        self._embeddings = checkpoint.stacked(EMBEDDINGS)
        if config.tie_word_embeddings and "lm_head.weight" not in checkpoint:
            self._head = fastest_linear(self._embeddings, None, self.dtype, checkpoint.int8)
        else:
            self._head = checkpoint.linear("lm_head")
        self._layers = [Layer(checkpoint, config, number) for number in range(config.num_hidden_layers)]
        self._norm = checkpoint.weight("model.norm")
        frequencies, self._rope_scale = _rope(config)
        self._frequencies = frequencies.to(self.device)

    def __call__(self, tokens: Tensor, positions: Tensor, read: Tensor, pack: Pack) -> Tensor:
        angles = positions[:, None, None] * self._frequencies
        cos, sin = angles.cos() * self._rope_scale, angles.sin() * self._rope_scale
        cos, sin = torch.cat([cos, cos], 2).to(self.dtype), torch.cat([-sin, sin], 2).to(self.dtype)
        states = self._embeddings[tokens].to(self.dtype)
        *others, last = self._layers
        for layer in others:
            states = layer.feed_forward(states, layer.attend(states, cos, sin, pack))
        attended = last.attend(states, cos, sin, pack)
        if not len(read):
            return states.new_empty(0, self.config.vocab_size)
        states = last.feed_forward(states[read], attended[read])
        return self._head(rms_norm(states, states.shape[1:], self._norm, self.config.rms_norm_eps))


def _rope(config: Any) -> tuple[Tensor, float]:
    """The rotary embedding's frequencies, and the factor on its cosines and sines."""
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    if (kind := config.rope_parameters["rope_type"]) != "default":
        return ROPE_INIT_FUNCTIONS[kind](config)
    width = head_width(config)
    return 1 / config.rope_parameters["rope_theta"] ** (torch.arange(0, width, 2) / width), 1.0
