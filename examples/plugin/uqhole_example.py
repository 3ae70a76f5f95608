"""A backbone and a method that plug into uqhole."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from uqhole import Method


class TanhNet(nn.Sequential):
    """One hidden layer. ``shape`` and ``outputs`` come from the data, and ``width`` from the config."""

    def __init__(self, shape: tuple[int, ...], outputs: int, width: int = 64) -> None:
        super().__init__(
            nn.Flatten(), nn.Linear(math.prod(shape), width), nn.Tanh(), nn.Linear(width, outputs)
        )


class SharedTrunk(Method):
    """One backbone that gives ``features``, under several linear ``heads``. Each head is a sample."""

    def __init__(self, heads: int = 5, features: int = 32, **shared: Any) -> None:
        super().__init__(**shared)
        self.head_count, self.features = heads, features

    def create(self) -> None:
        self.trunk = self.new_network(outputs=self.features)
        self.heads = nn.ModuleList(nn.Linear(self.features, self.outputs) for _ in range(self.head_count))

    def sample(self, x: Tensor) -> Tensor:
        features = self.trunk(x).relu()
        return torch.stack([head(features) for head in self.heads])

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self.sample(x), y).mean(0, keepdim=True)
