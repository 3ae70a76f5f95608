"""The gradient of a loss in each chain's weights, at every step of a long run."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from uqhole.backbones.products import product_into
from uqhole.posteriors.chains import Chains

Slope = Callable[[Tensor], Tensor]
"""From outputs [chains, batch, outputs] to the loss's derivative in each."""
Gradients = Callable[[Tensor, Slope], list[Tensor]]
"""From inputs [batch, *shape] and a slope to a gradient for each block, which the next call may overwrite."""


def by_autograd(chains: Chains, weights: Sequence[Tensor]) -> Gradients:
    leaves = [part.detach().requires_grad_() for part in weights]

    def gradients(x: Tensor, slope: Slope) -> list[Tensor]:
        with torch.enable_grad():
            outputs = chains(leaves, x)
        found = torch.autograd.grad(outputs, leaves, slope(outputs.detach()), materialize_grads=True)
        return [gradient.contiguous() for gradient in found]

    return gradients


def by_hand(weights: Sequence[Tensor]) -> Gradients:
    """Backpropagate through stacked MLPs, in memory that is kept from step to step.

    Autograd's graph and fresh tensors take a small network longer than its arithmetic does.
    """
    matrices, biases = list(weights[::2]), [bias[..., None] for bias in weights[1::2]]
    first = matrices[0].flatten(0, 1)  # the chains share their inputs, and so one product
    buffers = [torch.empty_like(matrix) for matrix in (first, *matrices[1:])]

    @cache
    def room(batch: int) -> list[Tensor]:
        """Allocate [chains, units, batch] twice for each layer: for its outputs, and for their gradient."""
        return [bias.new_empty(2, *bias.shape[:2], batch) for bias in biases]

    def gradients(x: Tensor, slope: Slope) -> list[Tensor]:
        x, layers = x.flatten(1), room(len(x))
        sums = product_into(layers[0][0].flatten(0, 1), first, x.T).view(layers[0].shape[1:]).add_(biases[0])
        hidden = []
        for matrix, bias, layer in zip(matrices[1:], biases[1:], layers[1:], strict=True):
            hidden.append(sums.relu_())
            sums = product_into(layer[0], matrix, sums).add_(bias)
        pull, found = slope(sums.mT).mT.contiguous(), []
        for depth in range(len(hidden), 0, -1):
            below = hidden[depth - 1]
            found += [pull.sum(2), product_into(buffers[depth], pull, below.mT)]
            pull = product_into(layers[depth - 1][1], matrices[depth].mT, pull)
            torch.ops.aten.threshold_backward.grad_input(pull, below, 0, grad_input=pull)
        of_first = product_into(buffers[0], pull.flatten(0, 1), x)
        return [of_first.view_as(matrices[0]), pull.sum(2), *reversed(found)]

    return gradients
