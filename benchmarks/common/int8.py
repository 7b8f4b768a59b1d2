"""Runs the embedded engine's linear layers in 8 bits, which doubles its speed on a CPU without bfloat16.

Activations have a few large channels, which 8 bits can't hold beside the rest. So each layer's input and
weights are turned by the same Hadamard matrix, which spreads those channels out and keeps the product.
"""

import warnings
from pathlib import Path

import scipy
import torch
from torch import nn

from see_local.engines.text.chat import ChatFormat
from see_local.engines.torch.engine import TorchEngine
from see_local.models.weights import from_folder

CONTEXT = 8192
BLOCK = 64  # Channels that are turned together.
ROTATION = torch.tensor(scipy.linalg.hadamard(BLOCK) / BLOCK**0.5, dtype=torch.float32)


def _rotated(values: torch.Tensor) -> torch.Tensor:
    return (values.reshape(-1, BLOCK) @ ROTATION).view(values.shape)


class Int8Linear(nn.Module):
    """It has a scale for each row of weights and for each token."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weights = _rotated(linear.weight.detach().float())
        scales, zeros = weights.abs().amax(1) / 127, torch.zeros(len(weights), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # torch calls its quantized tensors deprecated.
            quantized = torch.quantize_per_channel(weights, scales, zeros, 0, torch.qint8)
        self.packed = torch.ops.quantized.linear_prepack(quantized, None)
        self.bias, self.outputs = linear.bias, linear.out_features

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        if not states.numel():
            return states.new_empty(*states.shape[:-1], self.outputs)
        states = _rotated(states)
        scales = states.abs().amax(-1, keepdim=True).clamp_min(1e-9)
        # A fixed scale keeps a token's result independent of its batch. More than 7 bits overflow on AVX2.
        linear = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        result: torch.Tensor = linear(states / scales, 1 / 63, 64, self.packed).mul_(scales)
        return result if self.bias is None else result + self.bias


def load_in_8_bits(folder: Path) -> TorchEngine:
    from transformers import AutoModelForCausalLM

    torch.backends.quantized.engine = "fbgemm"
    model = from_folder(AutoModelForCausalLM, folder, False, dtype="bfloat16")
    for name, layer in list(model.named_modules()):
        if type(layer) is nn.Linear:
            model.set_submodule(name, Int8Linear(layer))
    return TorchEngine(model.float(), ChatFormat.load(folder), CONTEXT)
