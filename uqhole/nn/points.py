"""Inducing points, which span a Gaussian process, from a bounded sample of a stream of rows."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uqhole.batch import Pairs
from uqhole.nn.matern import distances

OF_EACH_CLASS = 12
APART = 1e3  # in the kernel's lengths: rows of two classes, which mix only where one has too few


@dataclass(frozen=True)
class RowSample:
    """In a random order. The first ``uniform`` are a fair sample, and the rest make up rare classes.

    ``rows`` are their places among all ``count`` rows.
    """

    x: Tensor
    y: Tensor
    rows: Tensor
    uniform: int
    count: int

    @classmethod
    def draw(cls, batches: Pairs, size: int, by_class: bool, seed: int) -> "RowSample":
        """In one pass. It does not depend on how the rows are batched."""
        random, count = np.random.default_rng(seed), 0
        held: list[tuple[Tensor, ...]] = []

        def thinned() -> tuple[Tensor, ...]:
            x, y, rows, turns = (torch.cat(parts) for parts in zip(*held, strict=True))
            order = turns.argsort()
            kept = torch.arange(len(order)) < size
            if by_class:
                kept |= _rank_in_class(y[order]) < OF_EACH_CLASS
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
    ordered, places = labels.sort(stable=True)
    ranks = torch.arange(len(labels)) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(ranks).index_copy_(0, places, ranks)


def digests(x: Tensor, random: torch.Generator) -> Tensor:
    """A number for each float64 row, which only an equal row shares."""
    return (x * torch.rand(x.shape[1], generator=random)).sum(1)


def means_of_three(x: Tensor, labels: Tensor, count: int, random: torch.Generator) -> Tensor:
    """``count`` points, each a mean of three different rows that are near, and of one class if it has three.

    The weights are uneven, since the plain mean of three evenly spaced rows is the middle one.
    """
    first = np.sort(np.unique(digests(x, random), return_index=True)[1])
    x, labels = x[first], labels[first]
    apart = _all_distances(x)
    seeds = _spread_out(apart, count)
    near = (apart[seeds] + APART * (labels[seeds, None] != labels)).topk(min(3, len(x)), largest=False)
    weights = 1 + torch.rand(near.indices.shape, generator=random).double()
    return torch.einsum("pt,ptd->pd", weights / weights.sum(1, keepdim=True), x[near.indices])


def rows_as_points(x: Tensor, count: int) -> Tensor:
    return x if count >= len(x) else x[_spread_out(_all_distances(x), count)]


def _all_distances(x: Tensor) -> Tensor:
    return torch.cat([distances(part, x).float() for part in x.split(256)])


def _spread_out(apart: Tensor, count: int) -> Tensor:
    """The places of ``count`` rows, each the farthest from those before it, so that none is far from all."""
    rows, nearest, chosen = apart.numpy(), np.full(len(apart), np.inf, np.float32), [0]
    for _ in range(min(count, len(apart)) - 1):
        np.minimum(nearest, rows[chosen[-1]], out=nearest)[chosen[-1]] = -1
        chosen.append(int(nearest.argmax()))
    return torch.tensor(chosen)[torch.arange(count) % len(chosen)]
