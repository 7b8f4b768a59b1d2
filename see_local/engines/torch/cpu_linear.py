"""Linear layers whose weights are laid out for oneDNN once, not on every call.

This about halves the time of a step that holds only a few tokens, as every decoding step does.
"""

import torch
from torch import nn

TYPICAL_TOKENS = 64


class PrepackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), TYPICAL_TOKENS)
        self.bias = linear.bias

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        if not states.numel():  # The output head, in a step that only reads prompts.
            return states.new_empty(*states.shape[:-1], self.packed.shape[0])
        linear = torch.ops.mkldnn._linear_pointwise
        result: torch.Tensor = linear(states, self.packed, self.bias, "none", [], "")
        return result


def prepack(model: nn.Module) -> None:
    """Swap the model's linear layers in place, one at a time, so that the weights are never held twice."""
    for name, child in model.named_children():
        if type(child) is nn.Linear:
            setattr(model, name, PrepackedLinear(child))
        else:
            prepack(child)
