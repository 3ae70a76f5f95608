"""Inducing points, which span a Gaussian process, from a bounded sample of a stream of rows."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uqhole.core.batch import Pairs
from uqhole.posteriors.matern import distances

OF_EACH_CLASS = 12
APART = 1e3  # in the kernel's lengths: rows of two classes, which mix only where one has too few
ALIKE = 0.05  # in a column's standard deviations: two values that may be one, measured twice
MOST_SHARED = 2 / 3
CANDIDATES, BLOCK_VALUES = 28, 1_000_000


@dataclass(frozen=True)
class RowSample:
    """Holds shuffled rows. The first ``uniform`` are a fair sample, and the rest make up rare classes.

    ``rows`` are their indices among all ``count`` rows.
    """

    x: Tensor
    y: Tensor
    rows: Tensor
    uniform: int
    count: int

    @classmethod
    def draw(cls, batches: Pairs, size: int, of_each: int, seed: int) -> "RowSample":
        """Draw it in one pass, with as many rows ``of_each`` class. The rows' batches do not change it."""
        random, count = np.random.default_rng(seed), 0
        held: list[tuple[Tensor, ...]] = []

        def thinned() -> tuple[Tensor, ...]:
            x, y, rows, turns = (torch.cat(parts) for parts in zip(*held, strict=True))
            order = turns.argsort()
            kept = torch.arange(len(order)) < size
            if of_each:
                kept |= _rank_in_class(y[order]) < of_each
            return tuple(part[order[kept]] for part in (x, y, rows, turns))

        waiting = 0
        for x, y in batches:
            turns = torch.from_numpy(random.random(len(y)))
            held.append((x.cpu(), y.cpu(), torch.arange(count, count + len(y)), turns))
            count, waiting = count + len(y), waiting + len(y)
            if waiting > size:
                held, waiting = [thinned()], 0
        x, y, rows, _ = thinned()
        return cls(x.double(), y, rows, min(size, count), count)


def _rank_in_class(labels: Tensor) -> Tensor:
    ordered, indices = labels.sort(stable=True)
    ranks = torch.arange(len(labels)) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(ranks).index_copy_(0, indices, ranks)


def digests(x: Tensor, random: torch.Generator) -> Tensor:
    """Give each float64 row a number, which only an equal row shares."""
    return (x * torch.rand(x.shape[1], generator=random)).sum(1)


def means_of_three(x: Tensor, labels: Tensor, count: int, random: torch.Generator) -> Tensor:
    """Make ``count`` points, each a mean of three rows that are near, but that are not one person's.

    The rows are of one class where it has such rows. Nothing says which rows are one person's, so
    ``_partners`` goes by their values. Each value has uneven weights of its own, since the plain mean of
    three evenly spaced rows is the middle one, and lines through whole rows would cross at those rows.
    """
    first = np.sort(np.unique(digests(x, random), return_index=True)[1])
    x, labels = x[first], labels[first]
    apart = _all_distances(x)
    seeds = _spread_out(apart, count)
    # Neighbours at ever wider steps, which get past any number of visits at little cost.
    ranks = np.unique(np.geomspace(1, len(x), CANDIDATES).round().astype(int)) - 1
    near = (apart[seeds] + APART * (labels[seeds, None] != labels)).numpy().argsort(1)[:, ranks]
    near[:, 0] = seeds
    tolerance, median = ALIKE * x.std(0, correction=0), x.median(0).values
    is_usual = (x - median).abs() <= tolerance
    is_telling = ~(is_usual & (is_usual.sum(0) > len(x) / 2))
    points = []
    for part in torch.from_numpy(near).split(BLOCK_VALUES // x[0].numel() // len(ranks) + 1):
        three = _partners(x[part], is_telling[part], tolerance)
        weights = 1 + torch.rand(three.shape, generator=random).double()
        points.append((weights * three).sum(1) / weights.sum(1))
    return torch.cat(points)


def _partners(near: Tensor, is_telling: Tensor, tolerance: Tensor) -> Tensor:
    """Choose [points, 3, width] from rows [points, candidates, width]: the first, and two unlike it.

    A value is telling unless most rows have it. A row that repeats most of a chosen row's telling values is
    passed over. A telling value that all three still share, within the ``tolerance``, is mixed with the
    nearest one that differs. So that holds for any few columns, whatever the others do.
    """
    each, chosen = torch.arange(len(near)), [torch.zeros(len(near), dtype=torch.long)]
    copies = torch.zeros(near.shape[:2])
    for _ in range(2):
        row, telling = near[each, chosen[-1], None], is_telling[each, chosen[-1], None]
        copies += ((near == row) & telling).sum(2) > MOST_SHARED * telling.sum(2)
        copies[each, chosen[-1]] = 3  # worse than a copy of both
        chosen.append(copies.argmin(1))
    first, second, third = (near[each, indices] for indices in chosen)
    shares = ((near - first[:, None]).abs_() <= tolerance) & is_telling[:, :1]
    differing = near.gather(1, shares.byte().argmin(1, keepdim=True))[:, 0]
    is_exposed = shares[each, chosen[1]] & shares[each, chosen[2]]
    return torch.stack([first, second, differing.where(is_exposed, third)], 1)


def rows_as_points(x: Tensor, count: int) -> Tensor:
    return x if count >= len(x) else x[_spread_out(_all_distances(x), count)]


def _all_distances(x: Tensor) -> Tensor:
    return torch.cat([distances(part, x).float() for part in x.split(256)])


def _spread_out(apart: Tensor, count: int) -> Tensor:
    """Choose ``count`` rows' indices, each the farthest from those before, so that none is far from all."""
    rows, nearest, chosen = apart.numpy(), np.full(len(apart), np.inf, np.float32), [0]
    for _ in range(min(count, len(apart)) - 1):
        np.minimum(nearest, rows[chosen[-1]], out=nearest)[chosen[-1]] = -1
        chosen.append(int(nearest.argmax()))
    return torch.tensor(chosen)[torch.arange(count) % len(chosen)]
