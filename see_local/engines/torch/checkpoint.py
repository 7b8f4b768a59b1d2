"""Reads a model's weights a tensor at a time, so that it is never in memory in two forms."""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from see_local.engines.torch.linear import Linear, fastest_linear
from see_local.models.weights import INDEX, WEIGHTS


class Checkpoint:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype, int8: bool) -> None:
        self.device, self.dtype, self.int8, self._folder = device, dtype, int8, folder
        if (folder / WEIGHTS).exists():
            self._files = dict.fromkeys(safe_open(folder / WEIGHTS, "pt").keys(), WEIGHTS)
        else:
            self._files = json.loads((folder / INDEX).read_bytes())["weight_map"]

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def stacked(self, *names: str) -> Tensor:
        """These tensors, end to end, in their stored type."""
        parts = (safe_open(self._folder / self._files[name], "pt").get_tensor(name) for name in names)
        return torch.cat([part.to(self.device) for part in parts])

    def weight(self, name: str) -> Tensor:
        return self.stacked(f"{name}.weight").to(self.dtype)

    def linear(self, *names: str) -> Linear:
        """One layer that gives the outputs of all these, side by side."""
        weight = self.stacked(*(f"{name}.weight" for name in names))
        bias = self.stacked(*(f"{name}.bias" for name in names)) if f"{names[0]}.bias" in self else None
        return fastest_linear(weight, bias, self.dtype, self.int8)
