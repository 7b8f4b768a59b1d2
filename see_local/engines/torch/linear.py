"""Linear layers in the form that is fastest on their device, and in 8 bits on a CPU."""

import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from see_local.models.hardware import IS_X86
from see_local.program import InputError

TYPICAL_TOKENS = 64
BLOCK = 64  # Channels that are rotated together.
CHUNK = 2**20  # Weights that are quantized at a time, so that their float32 copy stays in the CPU's cache.
SLOWEST = 10  # Times float32, on a matrix so small that quantizing the input is most of the work.

Linear = Callable[[Tensor], Tensor]


def fastest_linear(weight: Tensor, bias: Tensor | None, dtype: torch.dtype, int8: bool) -> Linear:
    """On an x86 CPU, the weights are laid out for oneDNN once, which halves the time of a decoding step."""
    bias = bias if bias is None else bias.to(dtype)
    if int8:
        return Int8Linear(weight, bias, input_bits())
    if not (weight.is_cpu and IS_X86 and torch.backends.mkldnn.is_available()):
        plain = weight.to(dtype)
        return lambda states: linear(states, plain, bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), TYPICAL_TOKENS)
    product = torch.ops.mkldnn._linear_pointwise.default
    return lambda states: product(states, packed, bias, "none", [], "")


class Int8Linear:
    """It has a scale for each row of weights and for each token, so a token doesn't depend on its batch.

    Activations have a few large channels, which 8 bits can't hold beside the rest. So the input and the
    weights are rotated by the same Hadamard matrix, which spreads those channels out and keeps the product.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, bits: int) -> None:
        """`bits` are the input's. The weights have 8."""
        outputs, inputs = weight.shape
        self._padding = -inputs % BLOCK
        integers = torch.empty(outputs, inputs + self._padding, dtype=torch.int8)
        self._scales, self._zeros = torch.empty(outputs), torch.zeros(outputs, dtype=torch.long)
        rows = max(1, CHUNK // inputs)
        for start in range(0, outputs, rows):
            rotated = self._rotated(weight[start : start + rows].float())
            scales = rotated.abs().amax(1, keepdim=True).clamp_min_(1e-20) / 127
            integers[start : start + rows] = rotated.div_(scales).round_()
            self._scales[start : start + rows] = scales[:, 0] / BLOCK
        self._packed = torch.ops.onednn.qlinear_prepack(integers, [TYPICAL_TOKENS, integers.shape[1]])
        self._bias, self._zero = bias, 2 ** (bits - 1)

    def __call__(self, states: Tensor) -> Tensor:
        rotated = self._rotated(states)
        # The largest value stays a level short of the range, since rounding in 16 bits may raise it.
        scales = rotated.abs().amax(-1, keepdim=True).div_(self._zero - 2).clamp_min_(1e-9)
        # torch converts to signed bytes far faster than to unsigned ones.
        integers = rotated.div_(scales).round_().to(torch.int8).view(torch.uint8).add_(self._zero)
        inputs = integers, 1.0, self._zero, self._packed, self._scales, self._zeros, None
        outputs = 1.0, 0, states.dtype, "none", (), ""  # Not quantized, and with no activation function.
        result: Tensor = torch.ops.onednn.qlinear_pointwise.default(*inputs, *outputs)
        return result.mul_(scales) if self._bias is None else torch.addcmul(self._bias, result, scales)

    def _rotated(self, values: Tensor) -> Tensor:
        values = pad(values, (0, self._padding)) if self._padding else values
        return _rotation(values.dtype)(values.reshape(-1, BLOCK)).view(values.shape)


@cache
def input_bits() -> int:
    """Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit inputs overflow."""
    spikes = torch.eye(BLOCK)[:1].repeat(TYPICAL_TOKENS, 1)  # Rotated, every channel has the largest value.
    return 8 if Int8Linear(spikes, None, 8)(spikes).min() > 0.99 else 7


def require_int8() -> None:
    """Off x86, torch may lack the operators, or have only oneDNN's reference code, which is far too slow."""
    if IS_X86 and torch.backends.mkldnn.is_available():
        return
    weight, states = torch.eye(256), torch.ones(TYPICAL_TOKENS, 256)
    with suppress(AttributeError, RuntimeError):
        layers = Int8Linear(weight, None, input_bits()), partial(linear, weight=weight)
        quantized, plain = (min(timeit.repeat(partial(each, states), number=1, repeat=10)) for each in layers)
        if quantized < SLOWEST * plain and torch.allclose(layers[0](states), states, atol=0.05):
            return
    cause = f"torch {torch.__version__} has no fast int8 kernels for this CPU."
    raise InputError(f"{cause} Pass --quantization none.")


@cache
def _rotation(dtype: torch.dtype) -> Linear:
    matrix = torch.ones(1, 1)
    while len(matrix) < BLOCK:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return fastest_linear(matrix, None, dtype, int8=False)
