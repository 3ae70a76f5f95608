"""The front of a mended network, which is traced along with it."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from uqhole.adapters.batches import can_be_cut
from uqhole.adapters.chunks import Chunk
from uqhole.adapters.network import NetworkAdapter, ranged
from uqhole.core.inputs import leaves, mapped
from uqhole.errors import require
from uqhole.model.base import BaseModel
from uqhole.model.export.columns import made_up
from uqhole.model.export.program import MOST_BATCHES, Feed, Front


class NetworkFront(Front):
    """Reads the network's own tensors: ``inputs``, a dictionary's keys, or ``inputs_0`` and so on."""

    def __init__(self, model: BaseModel, adapter: NetworkAdapter) -> None:
        super().__init__()
        self.model, self.adapter, self.network = model, adapter, adapter.network
        self.varies = adapter.inputs.takes_ids and adapter.elements != "pixels"
        self.tree: Any = None

    def forward(self, feed: Feed) -> tuple[Chunk, Tensor]:
        x, observed = self.adapter.observed(mapped(feed.__getitem__, self.tree))
        parts = observed.features, observed.outputs
        return Chunk(observed, ranged(x)), ~torch.cat(
            [part.flatten(1).double() for part in parts], 1
        ).isfinite().all(1)

    def trials(self, example: Any) -> Iterable[tuple[Feed, Chunk]]:
        adapter, shape = self.adapter, self.adapter.inputs.shape
        sets = (
            [] if shape is None or adapter.inputs.takes_ids else [made_up(self.model.ranges, shape).float()]
        )
        sets += [] if example is None else [example]
        require(
            sets,
            f"The {adapter.name} takes ids or several tensors, which cannot be made up. Give a few rows as "
            "predict takes them: export(path, example).",
        )
        for batch, _ in (own for rows in sets for own in islice(adapter.batches(rows), MOST_BATCHES)):
            require(
                adapter.inputs.has_rows and can_be_cut(batch),
                "export takes a network whose inputs are tensors with a row for each example. Use save.",
            )
            x = mapped(Tensor.cpu, adapter.observed(batch)[0])
            names = iter(_names(x))
            self.tree = mapped(lambda _, names=names: next(names), x)
            yield dict(zip(leaves(self.tree), leaves(x), strict=True)), adapter.chunk(batch)

    def about(self) -> dict[str, Any]:
        return {"shape": self.adapter.inputs.shape, "columns": self.adapter.inputs.columns, "categories": {}}


def _names(x: Any) -> list[str]:
    if isinstance(x, Tensor):
        return ["inputs"]
    is_flat = isinstance(x, Mapping) and len(x) == len(leaves(x))
    return list(map(str, x)) if is_flat else [f"inputs_{index}" for index in range(len(leaves(x)))]
