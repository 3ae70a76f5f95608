"""How far apart two inputs are to a Gaussian process: a weight for each column, and the kernel's length."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from uqhole.posteriors.matern import distances, gradient_sizes, matern

LENGTHS = [2 ** (step / 2) for step in range(-8, 5)]  # in median distances
MEDIAN = LENGTHS.index(1)
NOISES = [10 ** (step / 2) for step in range(-8, 3)]  # as shares of the amplitude
ROUNDS = 2
LEAST_WEIGHT = 0.05  # so that no column is unseen when it moves far


@dataclass(frozen=True)
class Metric:
    """Holds the ``scales`` that put inputs in the kernel's lengths. ``cost`` is −2 log evidence."""

    scales: Tensor
    indices: tuple[int, int]  # among LENGTHS and NOISES
    cost: float
    coefficients: Tensor

    @property
    def noise(self) -> float:
        return NOISES[self.indices[1]]


def likeliest_metric(x: Tensor, y: Tensor, weighting: float, text: int = 0) -> Metric:
    """Find the metric with the most evidence, for inputs [rows, width] and targets [rows, outputs].

    Columns are weighted by how much the fit depends on them, to the power ``weighting``. The last ``text``
    share one weight, since a word that no row has had must count no less than the others.
    """
    # The evidence hardly tells long kernels apart, but the share of variance that they leave differs a
    # hundredfold. A quantity's amplitude makes up for that, and the fixed prior of classes' logits cannot.
    climb = partial(_climb, x, y, MEDIAN if y.shape[1] > 1 else len(LENGTHS) - 1)
    best = climb(x.new_ones(x.shape[1]), (MEDIAN, 4))
    is_text, weights = torch.arange(x.shape[1]) >= x.shape[1] - text, x.new_ones(x.shape[1])
    varies = (x != x[0]).any(0) & ~is_text
    for factor in (2, 0.5) if text and varies.any() else ():
        while LEAST_WEIGHT < weights[-1] * factor < 1 / LEAST_WEIGHT:
            tried = climb(changed := weights.where(~is_text, weights * factor), best.indices)
            if not tried.cost < best.cost:
                break
            best, weights = tried, changed
    for _ in range(ROUNDS if weighting and varies.sum() > 1 else 0):
        sizes = (gradient_sizes(x * best.scales, best.coefficients) * best.scales) ** weighting
        relative = (sizes / sizes[varies].square().mean().sqrt()).nan_to_num(1).clamp(min=LEAST_WEIGHT)
        tried = climb(relative.where(varies, weights), best.indices)
        if not tried.cost < best.cost:
            break
        best = tried
    return best


def _climb(x: Tensor, y: Tensor, longest: int, weights: Tensor, start: tuple[int, int]) -> Metric:
    """Climb from one length and noise to the likeliest, by steps to a likelier neighbour."""
    apart = distances(x * weights, x * weights).fill_diagonal_(0)
    some = apart[:100]
    median = float(some[some > 1e-6 * some.max()].median().nan_to_num(1))
    kernels: dict[int, Tensor] = {}
    tried: dict[tuple[int, int], Metric] = {}

    def at(length: int, noise: int) -> Metric:
        indices = length, noise = min(max(length, 0), longest), min(max(noise, 0), len(NOISES) - 1)
        if indices not in tried:
            if length not in kernels:
                kernels[length] = matern(apart / (median * LENGTHS[length]))
            covariance = kernels[length].clone()
            covariance.diagonal().add_(NOISES[noise])
            factor = torch.linalg.cholesky(covariance)
            coefficients = torch.cholesky_solve(y, factor)
            fit = max(float((y * coefficients).sum()), 1e-300)
            cost = len(y) * math.log(fit) + 2 * float(factor.diagonal().log().sum())
            tried[indices] = Metric(weights / (median * LENGTHS[length]), indices, cost, coefficients)
        return tried[indices]

    best, before = at(*start), None
    while best is not before:
        before = best
        # A longer kernel needs less noise to fit as closely, so the evidence has a ridge that way.
        for step in ((0, -1), (0, 1), (1, -1), (-1, 1), (1, 0), (-1, 0)):
            while (other := at(best.indices[0] + step[0], best.indices[1] + step[1])).cost < best.cost - 0.01:
                best = other
    return best
