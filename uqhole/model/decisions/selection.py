"""Which rows to label next: those whose labels would most lower a Gaussian process's variance over the pool.

With Σ the posterior covariance and n the noise, it picks the row i with the largest Σⱼ wⱼ Σᵢⱼ² / (Σᵢᵢ + n),
conditions Σ on it, which needs no label, and repeats. The weight wⱼ says how much row j's variance matters.
"""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.core.seeds import generator
from uqhole.posteriors.matern import distances, matern
from uqhole.posteriors.process import ProcessOptions, ProcessPosterior

MOST_SCORED, MOST_CANDIDATES = 20_000, 3000
FEWEST_LABELS, FEWEST_TO_WEIGHT = 8, 100
LEAST_NOISE = 0.01


@dataclass(frozen=True)
class Selector:
    """Chooses rows to label. ``inputs`` is as for ``ProcessOptions``.

    Labels are class indices if it ``classifies``, or else quantities.
    """

    inputs: Any
    classifies: bool
    seed: int = 0

    def posterior(self, x: Tensor, y: Tensor) -> ProcessPosterior:
        """Fit a posterior. It is never stored, so the rows themselves are its points."""
        classes = max(int(y.max()) + 1, 2) if self.classifies else None
        weighting = float(len(y) >= FEWEST_TO_WEIGHT)
        options = ProcessOptions(self.inputs, classes, 2000, 2, True, weighting, self.seed)
        posterior = ProcessPosterior(options)
        posterior.fit([(x, y)])
        return posterior

    def choose(self, x: Tensor, y: Tensor, pool: Tensor, count: int) -> Tensor:
        """Return the indices of ``count`` rows of a pool that has no copies, best first."""
        random = generator(self.seed, "select", len(y))
        rows = torch.randperm(len(pool), generator=random)[: max(MOST_SCORED, 2 * count)]
        most = max(MOST_CANDIDATES, min(2 * count, count + 1000))
        if len(y) < FEWEST_LABELS or len(y.unique()) < 2:
            rows = rows[:most]
            return rows[greedy(*_prior(x, pool[rows]), torch.ones(len(rows)), count)]
        # Several targets have a posterior each, and a label informs them all.
        posteriors = [self.posterior(x, own) for own in y.reshape(len(y), -1).T]
        weights = torch.cat(
            [sum(self._weights(p, pool[part]) for p in posteriors) for part in rows.split(2048)]  # type: ignore[misc]
        )
        weights = (weights / weights.mean().clamp(min=1e-300)).nan_to_num(0) + 1e-3
        if len(rows) > most:  # a sample that favours the rows that matter, weighted to stand for them all
            kept = torch.multinomial(weights, most, generator=random)
            rows, weights = rows[kept], weights[kept].clamp(min=len(rows) / most)
        covariance: Any = sum(p.covariance(pool[rows]) for p in posteriors) / len(posteriors)
        noise = fmean(float(p["noise"]) for p in posteriors)
        return rows[greedy(covariance, max(noise, LEAST_NOISE), weights, count)]

    def _weights(self, posterior: ProcessPosterior, pool: Tensor) -> Tensor:
        """Weight rows by the density with which their top two classes could swap; for a quantity, alike."""
        if not self.classifies:
            return torch.ones(len(pool), dtype=torch.float64)
        mean, variance = posterior.moments(pool)
        top, spread = mean.topk(2).values, (2 * variance).sqrt().clamp(min=1e-9)
        return (-0.5 * ((top[:, 0] - top[:, 1]) / spread).square()).exp() / spread


def _prior(labelled: Tensor, pool: Tensor) -> tuple[Tensor, float]:
    """Return a covariance and a noise for too few labels to fit to. The length is the median distance."""
    x = torch.cat([labelled, pool]).double()
    apart, known, noise = distances(x, x), len(labelled), 0.1
    kernel = matern(apart / apart[:100].median().clamp(min=1e-12))
    seen = kernel[:known, :known] + noise * torch.eye(known)
    explained = kernel[known:, :known] @ torch.linalg.solve(seen, kernel[:known, known:])
    return kernel[known:, known:] - explained, noise


def greedy(covariance: Tensor, noise: float, weights: Tensor, count: int) -> Tensor:
    """Pick rows one by one. Each adds a column to a factor F, and the covariance is then Σ − FFᵀ."""
    weights = weights.to(covariance)
    gains, variances = covariance.square() @ weights, covariance.diagonal().clone()
    factor = covariance.new_zeros(count, len(weights))
    chosen: list[int] = []
    for step in range(count):
        worth = gains / (variances.clamp(min=0) + noise)
        worth[chosen] = -np.inf
        chosen.append(best := int(worth.argmax()))
        earlier = factor[:step]
        spread = (variances[best].clamp(min=0) + noise).sqrt()
        column = (covariance[best] - earlier[:, best] @ earlier) / spread
        weighted = weights * column
        gains += column * (
            column * (column @ weighted) - 2 * (covariance @ weighted - (earlier @ weighted) @ earlier)
        )
        variances -= column.square()
        factor[step] = column
    return torch.tensor(chosen)


def score(selector: Selector, x: Tensor, y: Tensor, test: tuple[Tensor, Tensor]) -> float:
    """Measure the accuracy or the R² of a Gaussian process that is fitted to these rows."""
    if y.dim() > 1:
        return fmean(
            score(selector, x, own, (test[0], truth)) for own, truth in zip(y.T, test[1].T, strict=True)
        )
    mean, truth = selector.posterior(x, y).moments(test[0]).mean, test[1]
    if selector.classifies:
        return float((mean.argmax(1) == truth).double().mean())
    return 1 - float((mean[:, 0] - truth).square().mean() / truth.var(correction=0))
