"""Hamiltonian Monte Carlo (Neal, 2011) for a Gaussian process with a softmax likelihood."""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from uqhole.backbones.products import product
from uqhole.metrics.uncertainty import in_float64

CURVATURE = 0.02  # a typical one of the NLL in a logit, which sets each direction's mass
DURATION = 2.0  # of a typical trajectory. In π/2, a direction that the data leaves alone gets a fresh draw
ACCEPTANCE = 0.75
MOST_LEAPS = 100


def draw_posterior(factor: Tensor, y: Tensor, classes: int, chains: int, warm_up: int) -> Iterator[Tensor]:
    """Yield draws [chains, directions, classes] of z ~ N(0, I) given y ~ softmax(factor · z), endlessly.

    ``factor`` is [examples, directions], with orthogonal columns.
    """
    mass = (1 + CURVATURE * factor.square().sum(0))[:, None, None]
    truth, transposed = one_hot(y, classes)[:, None].to(factor), factor.T.contiguous()

    def energy_and_force(z: Tensor) -> tuple[Tensor, Tensor]:
        log_p = product(factor, z.flatten(1)).unflatten(1, z.shape[1:]).log_softmax(-1)
        energy = _total(z.square()) / 2 - _total(log_p * truth)
        return energy, product(transposed, (truth - log_p.exp()).flatten(1)).view_as(z) - z

    z = torch.randn(factor.shape[1], chains, classes).to(factor) / mass.sqrt()
    (energy, force), step = energy_and_force(z), 0.1
    for draw in itertools.count():
        leaps = min(math.ceil(DURATION * (0.5 + float(torch.rand(()))) / step), MOST_LEAPS)
        momentum = torch.randn(z.shape).to(z) * mass.sqrt()
        before, moved, new_force = energy + _total(momentum.square() / mass) / 2, z, force
        for _ in range(leaps):
            momentum = momentum + step / 2 * new_force
            moved = moved + step * momentum / mass
            new_energy, new_force = energy_and_force(moved)
            momentum = momentum + step / 2 * new_force
        chance = (before - new_energy - _total(momentum.square() / mass) / 2).clamp(max=0).exp().nan_to_num()
        accepted = torch.rand(chains).to(chance) < chance
        z, force = (
            new.where(accepted[:, None].to(z.device), old) for new, old in ((moved, z), (new_force, force))
        )
        energy = new_energy.where(accepted, energy)
        if draw < warm_up:
            step *= math.exp((float(chance.mean()) - ACCEPTANCE) * 2 / math.sqrt(draw + 4))
        else:
            # A softmax ignores the logits' mean over the classes, and the chains explore it slowly.
            yield (z - z.mean(-1, keepdim=True)).transpose(0, 1)


def _total(values: Tensor) -> Tensor:
    """Sum each chain's values in float64, since acceptance turns on a small difference of large sums."""
    return in_float64(values.sum(2)).sum(0)


def r_hat(draws: Tensor) -> Tensor:
    """Compute split R̂ (Gelman et al., 2013) over [draws, chains, ...]. Near 1, the chains agree."""
    length = len(draws) // 2
    halves = torch.cat([draws[:length], draws[-length:]], dim=1)
    within, between = halves.var(0).mean(0), halves.mean(0).var(0)
    return ((length - 1) / length + between / within).sqrt()
