"""A Dataset whose inputs are several tensors, packed into one row an example so that it can be split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from uqhole.core.inputs import Inputs, leaves, mapped
from uqhole.errors import require


@dataclass(frozen=True)
class Tree:
    """Packs a tree of tensors. ``dtypes`` is a tree of their types, and ``shapes`` lists their largest.

    A tensor's first axis may vary in length. NaN marks its end in a row, and a batch is padded with zeros.
    """

    dtypes: Any
    shapes: list[list[int]]

    @classmethod
    def of(cls, inputs: Sequence[Inputs]) -> "Tree":
        kinds = [mapped(lambda part: str(part.dtype).removeprefix("torch."), x) for x in inputs]
        require(
            all(kind == kinds[0] for kind in kinds),
            "data.source: every example must have the same tensors, of the same types.",
        )
        shapes = []
        for parts in zip(*map(leaves, inputs), strict=True):
            require(
                len({(part.dim(), part.shape[1:]) for part in parts}) == 1,
                "data.source: only the first axis of a tensor may differ from example to example.",
            )
            shapes.append(list(max(part.shape for part in parts)))
        return cls(mapped(lambda name: "float32" if "float" in name else name, kinds[0]), shapes)

    @property
    def form(self) -> tuple[Any, Any]:
        """Give the ``shape`` and the ``dtypes`` of a description."""
        shapes = iter(self.shapes)
        return mapped(lambda _: tuple(next(shapes)), self.dtypes), self.dtypes

    def pack(self, inputs: Sequence[Inputs]) -> Tensor:
        sizes = list(map(math.prod, self.shapes))
        rows = torch.full((len(inputs), sum(sizes)), math.nan, dtype=torch.float64)
        for row, x in zip(rows, inputs, strict=True):
            for room, part in zip(row.split(sizes), leaves(x), strict=True):
                require(
                    part.isfinite().all(),
                    "data.source has NaN or an infinity. Correct or remove that example.",
                )
                room[: part.numel()] = part.flatten()
        return rows

    def unpack(self, rows: Tensor) -> Inputs:
        parts = iter(zip(rows.split(list(map(math.prod, self.shapes)), 1), self.shapes, strict=True))

        def part(dtype: str) -> Tensor:
            values, shape = next(parts)
            values = values.reshape(len(rows), *shape)
            if shape:
                lengths = (~values.isnan()).reshape(len(rows), shape[0], -1).any(2).sum(1)
                values = values[:, : int(lengths.max())]
            return values.nan_to_num().to(getattr(torch, dtype))

        return mapped(part, self.dtypes)
