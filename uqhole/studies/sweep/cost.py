"""Estimates each cell's cost, well enough to order them and to tell minutes from days."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from uqhole.posteriors.variational import LAYERS

OPERATIONS_PER_SECOND = 70e9  # of one core
SECONDS_PER_STEP = 2e-3
SECONDS_PER_CELL = 0.5
GPU_CORES = 50  # that one is as fast as, on small products


@dataclass(frozen=True)
class Workload:
    """Counts the floating-point operations for one example, in training and in testing."""

    training: float
    testing: float

    @classmethod
    def of(cls, method: Any, x: Tensor, y: Tensor) -> "Workload":
        """Count them on one batch, which also shows that the method's loss and sampling run."""
        if not (method.network_count or method.capabilities.takes_steps):
            return cls(0, 0)
        operations = 0

        def count(layer: Any, _: Any, output: Tensor) -> None:
            nonlocal operations
            operations += 2 * output.numel() * layer.weight[0].numel() // len(y)

        network = method.new_network().eval()
        for layer in network.modules():
            if isinstance(layer, LAYERS):
                layer.register_forward_hook(count)
        with torch.no_grad():
            network(x)
            if method.capabilities.takes_steps:
                samples = len(method.eval().sample(x))
                networks = method.batch_plan().members or len(method.loss(x, y))
            else:  # it cannot sample yet, and is taken to cost what its members would
                samples, networks = getattr(method, "samples", 1), getattr(method, "members", 1)
        # The backward pass costs twice the forward one, less the inputs' gradient.
        return cls(2.5 * operations * networks, operations * samples)

    def is_small(self, batch_size: int, on_gpu: bool) -> bool:
        """Say whether a step's overhead takes longer than its arithmetic."""
        speed = OPERATIONS_PER_SECOND * (GPU_CORES if on_gpu else 1)
        return self.training * batch_size / speed < SECONDS_PER_STEP

    def seconds(self, train_size: int, batch_size: int, epochs: int, test_size: int) -> float:
        operations = self.training * train_size * epochs + self.testing * test_size
        steps = math.ceil(train_size / batch_size) * epochs if self.training else 0
        return operations / OPERATIONS_PER_SECOND + steps * SECONDS_PER_STEP + SECONDS_PER_CELL
