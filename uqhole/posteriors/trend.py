"""A quantity's level in time, which a model of the other inputs cannot carry into the future.

The level is a Gaussian process: a straight line, plus a random walk, plus a walk of the line's slope. That is
the local linear trend (Harvey, 1989). It sees only the means of blocks of rows, beside a ridge regression on
the other inputs. The sizes of its parts are averaged over by their evidence, since few blocks pin none down.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from uqhole.core.batch import Level
from uqhole.core.rarity import FEWEST_ROWS
from uqhole.core.seeds import generator

MOST_BLOCKS, FEWEST_BLOCKS = 60, 4
FEATURES = 128
CLEAR = 3.0  # the log Bayes factor from which there is a trend
LIKELIEST = 40  # sizes that are averaged over
MOST_GROWTH = 20.0  # of a logarithm
BEYOND = torch.logspace(-2.2, 2, 36, dtype=torch.float64)  # in spans of the dates
PENALTIES = torch.logspace(-4, 4, 17, dtype=torch.float64)
# Each part's variances, over that of the blocks' means. The last part belongs to one block alone.
SIZES = {
    "line": (0.1, 10.0),
    "walk": tuple(10 ** (power / 2) for power in range(-8, 3)),
    "turn": tuple(10.0**power for power in range(-2, 4)),
    "own": tuple(10.0**power for power in range(-4, 1)),
}


@dataclass(frozen=True)
class Curve:
    """Holds one quantity's level as a broken line through ``days``, in plain values.

    Attributes:
        undated: The mean and the variance for a row with no date, which could be of any day that was seen.
        multiplies: Whether the level is the logarithm of a factor. Otherwise it is added.
    """

    days: list[float]
    means: list[float]
    variances: list[float]
    undated: list[float]
    multiplies: bool = False

    def at(self, days: Tensor) -> Tensor:
        """Give the mean and the variance as [rows, 2]. A date before the line's start is a placeholder."""
        knots, values = days.new_tensor(self.days), days.new_tensor([self.means, self.variances])
        passed = ((days[:, None] - knots[:-1]) / (knots[1:] - knots[:-1])).clamp(0, 1)
        found = values[:, 0] + (passed[:, None] * (values[:, 1:] - values[:, :-1])).sum(-1)
        return torch.where(days[:, None] >= knots[0], found, days.new_tensor(self.undated))


FLAT = Curve([0.0, 1.0], [0.0, 0.0], [0.0, 0.0], [0.0, 0.0])


@dataclass(frozen=True)
class Trend:
    """Holds the ``place`` of the dates among the raw inputs, and a curve for each quantity."""

    place: int
    curves: list[Curve]

    @classmethod
    def fit(cls, place: int, days: Tensor, inputs: Tensor, labels: Tensor) -> "Trend | None":
        """Fit it to labels [rows, targets] beside the prepared ``inputs``, if any of them has a trend."""
        is_dated, curves = _are_in_bulk(days), []
        features = _features(inputs)
        for own in labels.double().T:
            rows = is_dated & own.isfinite()
            curves.append(_curve(days[rows], features[rows], own[rows]))
        return None if all(curve is FLAT for curve in curves) else cls(place, curves)

    @classmethod
    def stored(cls, state: dict) -> "Trend":
        return cls(state["place"], [Curve(**curve) for curve in state["curves"]])

    def at(self, raw: Tensor) -> Level:
        """Give the level of each of these raw inputs."""
        days = raw[:, self.place].double()
        mean, variance = torch.stack([curve.at(days) for curve in self.curves], 1).unbind(-1)
        multiplies = days.new_tensor([float(curve.multiplies) for curve in self.curves])
        std, adds = variance.clamp(min=0).sqrt(), 1 - multiplies
        factor = (multiplies * mean).exp()
        parts = factor, adds * mean, multiplies * factor * std, adds * std
        return Level(*(part.float() for part in parts))  # which every device has


def _are_in_bulk(days: Tensor) -> Tensor:
    """Say which rows have a date, other than one so far from the rest that it must be a slip."""
    low, high = days.nanquantile(days.new_tensor([0.05, 0.95]))
    return (days >= 2 * low - high) & (days <= 2 * high - low)


def _features(inputs: Tensor) -> Tensor:
    """Give features whose products approximate a linear kernel plus a smooth one."""
    random, x = generator("trend"), inputs.double() - inputs.double().mean(0)
    x = x / x.square().sum(1).mean().sqrt().clamp(min=1e-12)
    projected = x @ torch.randn(x.shape[1], FEATURES, generator=random, dtype=x.dtype)
    phases = 2 * math.pi * torch.rand(FEATURES, generator=random, dtype=x.dtype)
    linear = x if x.shape[1] <= FEATURES else projected / math.sqrt(FEATURES)
    return torch.cat([linear, (projected + phases).cos() * math.sqrt(2 / FEATURES)], 1)


class _Blocks(NamedTuple):
    """Holds what the other inputs leave of each block's mean, and the covariances of two errors in that."""

    days: Tensor
    means: Tensor
    noise: Tensor
    confounding: Tensor
    """From inputs that change slowly, whose effect the rows within a block hardly show."""
    evidence: float
    """The log likelihood of the differences within the blocks."""


def _block_of(days: Tensor) -> Tensor:
    """Number blocks of consecutive days. Each has enough rows to hide any one of them."""
    _, which, counts = days.unique(return_inverse=True, return_counts=True)
    least, blocks, block, rows = max(FEWEST_ROWS, len(days) / MOST_BLOCKS), [], 0, 0
    for count in reversed(counts.tolist()):  # so that any rows left over join the earliest block
        blocks.append(block)
        block, rows = (block + 1, 0) if rows + count >= least else (block, rows + count)
    return (block - 1 - torch.tensor(blocks[::-1], dtype=torch.long)).clamp(min=0)[which]


def _blocks(block: Tensor, days: Tensor, features: Tensor, y: Tensor) -> _Blocks:
    """Regress on the features within the blocks, where the level is no confounder, and take their means."""
    counts, columns = block.bincount(), torch.cat([days[:, None], y[:, None], features], 1)
    means = columns.new_zeros(len(counts), columns.shape[1]).index_add_(0, block, columns) / counts[:, None]
    within, freedom = columns - means[block], len(y) - len(counts)
    if (time := within[:, :1]).norm() > 1e-6:  # the level also moves within a block
        within, freedom = within - time @ (time.T @ within) / time.square().sum(), freedom - 1
    strengths, axes = torch.linalg.eigh(within[:, 2:].T @ within[:, 2:])
    strengths, products = strengths.clamp(min=0), axes.T @ (within[:, 2:].T @ within[:, 1])
    gains = 1 / (strengths + PENALTIES[:, None])
    noises = (within[:, 1].square().sum() - gains @ products.square()) / freedom
    noises = noises.clamp(min=1e-8 * float(y.var()))
    evidences = -(freedom * noises.log() + (1 + strengths / PENALTIES[:, None]).log().sum(1)) / 2
    best, between = evidences.argmax(), (means[:, 2:] - means[:, 2:].mean(0)) @ axes
    noise, confounding = torch.diag(noises[best] / counts), noises[best] * (between * gains[best]) @ between.T
    left = means[:, 1] - between @ (gains[best] * products)
    return _Blocks(means[:, 0], left - left.mean(), noise, confounding, float(evidences[best]))


def _kernels(s: Tensor, t: Tensor) -> Tensor:
    """Give the kernels of a constant, the line, the walk and the turn, between times that broadcast."""
    near, far = s.abs().minimum(t.abs()) * (s * t > 0), s.abs().maximum(t.abs())
    return torch.stack([torch.ones_like(near), s * t, near, near.square() * (3 * far - near) / 6])


class _Posterior:
    """Weighs every combination of ``SIZES``. Each part is as likely to be absent as present."""

    def __init__(self, blocks: _Blocks) -> None:
        self.blocks, days = blocks, blocks.days
        self.middle, self.span = (days[0] + days[-1]) / 2, days[-1] - days[0]
        self.times = (days - self.middle) / self.span
        sizes = torch.cartesian_prod(*(days.new_tensor([0, *own]) for own in SIZES.values()))
        priors = -(sizes > 0).double() @ days.new_tensor([len(own) for own in SIZES.values()]).log()
        unit = blocks.means.var() + blocks.noise.diagonal().min()
        self.sizes = unit * torch.cat([torch.full_like(sizes[:, :1], 10), sizes], 1)
        kernels = torch.cat([_kernels(self.times[:, None], self.times), torch.eye(len(days))[None]])
        self.covariances = torch.tensordot(self.sizes, kernels, 1) + blocks.noise
        self.factors = torch.linalg.cholesky(self.covariances + blocks.confounding)
        self.whitened = torch.linalg.solve_triangular(self.factors, blocks.means[:, None], upper=False)
        costs = self.whitened.square().sum((1, 2)) / 2 + self.factors.diagonal(0, 1, 2).log().sum(1)
        self.weights, is_flat = priors - costs, (sizes[:, :-1] == 0).all(1)
        self.evidence = blocks.evidence + float(self.weights.logsumexp(0))
        odds = self.weights[~is_flat].logsumexp(0) - self.weights[is_flat].logsumexp(0)
        self.is_clear = odds - priors[~is_flat].logsumexp(0) + priors[is_flat].logsumexp(0) > CLEAR

    def moments(self, days: Tensor) -> tuple[Tensor, Tensor]:
        """Give the level's mean and variance on these days."""
        weights, kept = self.weights.topk(LIKELIEST)
        weights, sizes, times = weights.softmax(0), self.sizes[kept, :-1], (days - self.middle) / self.span
        between = torch.tensordot(sizes, _kernels(self.times[:, None], times), 1)
        solved = torch.linalg.solve_triangular(self.factors[kept], between, upper=False)
        means = (solved * self.whitened[kept]).sum(1)
        # The variance has no confounding: what the level misses of a slow input, the model will learn.
        solved = torch.linalg.solve_triangular(
            torch.linalg.cholesky(self.covariances[kept]), between, upper=False
        )
        variances = sizes @ _kernels(times, times) - solved.square().sum(1)
        mean = weights @ means
        # Standard deviations are averaged, since a few unlikely large sizes would rule a mean of variances.
        return mean, (weights @ variances.clamp(min=0).sqrt()).square() + weights @ (means - mean).square()


def _curve(days: Tensor, features: Tensor, y: Tensor) -> Curve:
    block = _block_of(days)
    if len(block.unique()) < FEWEST_BLOCKS or y.min() == y.max():
        return FLAT
    posterior, multiplies = _Posterior(_blocks(block, days, features, y)), False
    if y.min() >= 0 and y.quantile(0.05) > 0:
        logs = y.clamp(min=y[y > 0].min() / 2).log()
        of_logs = _Posterior(_blocks(block, days, features, logs))
        if multiplies := of_logs.evidence - float(logs.sum()) > posterior.evidence:  # with the Jacobian
            posterior = of_logs
    if not posterior.is_clear:
        return FLAT
    seen, beyond = posterior.blocks.days, posterior.span * BEYOND
    knots = torch.cat([seen[0] - beyond[BEYOND < 2].flip(0), seen, seen[-1] + beyond])
    (means, variances), (usual, doubts) = posterior.moments(knots), posterior.moments(seen)
    undated = [float(usual.mean()), float(usual.var() + doubts.mean())]
    means = means.clamp(-MOST_GROWTH, MOST_GROWTH) if multiplies else means
    curve = Curve(knots.tolist(), means.tolist(), variances.tolist(), undated, multiplies)
    return curve if multiplies or y.min() < 0 else _leaving_positive(curve, y - curve.at(days)[:, 0])


def _leaving_positive(curve: Curve, left: Tensor) -> Curve:
    """Lower the level until what is ``left`` is positive too, as a Poisson loss or a logarithm needs."""
    step = float(left.std()) or 1.0
    drop = step * max(math.ceil(1 - float(left.min()) / step), 0)  # whole steps, which tell of no one row
    means, (mean, variance) = [mean - drop for mean in curve.means], curve.undated
    return Curve(curve.days, means, curve.variances, [mean - drop, variance])
