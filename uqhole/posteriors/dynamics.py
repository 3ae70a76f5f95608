"""Underdamped Langevin dynamics at temperature 1, for chains whose prior is standard in θ = weight / std.

With g the gradient of the summed NLL in θ, a = exp(−2ε) and ξ standard noise, a step is

    v ← v − ε·(g + θ),   θ ← θ + ε/2·v,   v ← a·v + √(1 − a²)·ξ,   θ ← θ + ε/2·v.

In this order (Leimkuhler and Matthews, 2013) a Gaussian is sampled exactly, by any step that is stable.
"""

import math

import torch
from torch import Tensor

from uqhole.core.processes import add_up
from uqhole.posteriors.chains import Chains
from uqhole.posteriors.gradients import Slope, by_autograd, by_hand

_ODD_BYTES, _BYTE_STD = 0x0101010101010101, math.sqrt((128**2 - 1) / 3)


class Dynamics:
    """Moves the flat weights and velocities of all the chains, in place."""

    def __init__(self, chains: Chains, position: Tensor, velocity: Tensor) -> None:
        weights = chains.split(position)
        self._gradients = by_hand(weights) if chains.stacks else by_autograd(chains, weights)
        self._words = torch.empty(len(position) // 8 + 1, dtype=torch.int64, device=position.device)
        noise = self._words.view(torch.int8)[: len(position)]
        self._blocks = [*zip(chains.blocks, weights, *map(chains.split, (velocity, noise)), strict=True)]

    def advance(self, x: Tensor, slope: Slope, step: float, kept: float) -> None:
        """Take one step on a batch, whose gradient is summed over any processes. ``kept`` is a."""
        gradients = self._gradients(x, slope)
        for gradient in gradients:
            add_up(gradient)
        self._draw()
        heat = math.sqrt(1 - kept**2) / _BYTE_STD
        for (block, weights, speeds, kicks), gradient in zip(self._blocks, gradients, strict=True):
            if std := block.std:
                speeds.add_(gradient, alpha=-step * std).add_(weights, alpha=-step / std)
                weights.add_(speeds, alpha=step / 2 * std)
                speeds.mul_(kept).add_(kicks, alpha=heat)
                weights.add_(speeds, alpha=step / 2 * std)

    def _draw(self) -> None:
        """Draw uniform noise from random bytes, at a tenth of Gaussian's cost. The velocity sums it."""
        # Apple's GPUs draw no full words before PyTorch 2.13.
        words = self._words.cpu() if self._words.is_mps else self._words
        words.random_(-(2**63), None).bitwise_or_(_ODD_BYTES)
        self._words.copy_(words)


def stiffness(chains: Chains, position: Tensor, x: Tensor, rounds: int = 6) -> float:
    """Measure how strongly the weights move an output, as any chain's top eigenvalue of J·Jᵀ / batch.

    J is the first output's Jacobian in θ. By power iteration, with J·u as a finite difference.
    """
    weights = [part.detach().requires_grad_() for part in chains.split(position)]
    with torch.enable_grad():
        outputs = chains(weights, x)[..., 0]
    direction = 1 + torch.randn(outputs.shape).to(outputs)
    for _ in range(rounds):
        direction = direction / direction.norm(dim=1, keepdim=True).clamp(min=1e-30)
        pulled = torch.autograd.grad(outputs, weights, direction, retain_graph=True, materialize_grads=True)
        moves = [block.std * pull for block, pull in zip(chains.blocks, pulled, strict=True)]
        top = float(sum(move.flatten(1).square().sum(1) for move in moves).max())  # type: ignore[union-attr]
        nudge = 0.1 / math.sqrt(top or 1)
        nudged = [
            w.detach() + nudge * b.std * m for w, b, m in zip(weights, chains.blocks, moves, strict=True)
        ]
        direction = chains(nudged, x)[..., 0] - outputs.detach()
    return top / len(x)
