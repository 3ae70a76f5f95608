"""The front of a model that takes a table or an array: one matrix, in the training file's order."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.adapters.chunks import Chunk
from uqhole.core.ranges import Ranges
from uqhole.core.seeds import generator
from uqhole.core.timestamps import is_impossible, to_days, to_numbers
from uqhole.data.tables.table import LARGEST
from uqhole.model.base import BaseModel
from uqhole.model.export.program import MOST_BATCHES, Feed, Front
from uqhole.model.export.texts import FEATURES, TextColumns
from uqhole.storage.migrations.scaling import without_stand_ins

MOST_ROWS, FEWEST_ROWS, MOST_VALUES = 512, 4, 100_000
NEW_GAP = -2
"""The code of a gap in a column of categories that had none, which does not count as a rare category."""


def made_up(ranges: Ranges | None, shape: list[int]) -> Tensor:
    """Draw rows evenly within the training range. The first lies far outside it."""
    count = min(max(MOST_VALUES // int(np.prod(shape)), FEWEST_ROWS), MOST_ROWS)
    low, high = torch.tensor([ranges.low, ranges.high] if ranges else [[-1], [1]], dtype=torch.float64)
    rows = low.lerp(high, torch.rand(count, *shape, generator=generator("export"), dtype=torch.float64))
    rows[0] += 20 * (high - low)
    return rows


class ColumnsFront(Front):
    """Reads ``inputs`` [rows, *shape], in which a category is its index and a gap is NaN."""

    def __init__(self, model: BaseModel) -> None:
        super().__init__()
        self.model, self.scaling, self.table = model, model.intake.scaling, model.intake.reader.columns
        self.shape = list(self.scaling.raw_shape if self.scaling else model.intake.shape)
        # ONNX fixes the inputs' type, and a table's dates and large numbers need all of float64.
        self.dtype = torch.float64 if self.table else torch.float32
        self.texts = TextColumns(self.table) if self.table and self.table.texts else None
        order = (self.table.order or self.table.inputs) if self.table else []
        self.order = [name for name in order if not (self.texts and name in self.texts.names)]
        self.missing_codes = _missing_codes(model)
        dates = self.table.dates.items() if self.table else ()
        self.numberings = {self.place(name): own["numbering"] for name, own in dates if own.get("numbering")}

    def place(self, name: str) -> int:
        """Find a column among the raw inputs."""
        assert self.table
        return self.table.inputs.index(name)

    def raw(self, feed: Feed) -> tuple[Tensor, Tensor]:
        """Give the raw inputs as the reader would, and the rows that it would refuse."""
        parts, order = [feed["inputs"]] if "inputs" in feed else [], self.order
        if self.texts:
            gaps, features = self.texts.read(feed[FEATURES])
            parts, order = [*parts, gaps], [*order, *self.texts.names]
        # By promotion, since a cast would tie the program to the type of the example that it is traced on.
        x = torch.cat([part * torch.ones(1, dtype=torch.float64) for part in parts], 1)
        if table := self.table:
            x = without_stand_ins(x[:, [order.index(name) for name in table.inputs]], self.missing_codes)
            if max(table.rare_codes, default=-1) >= 0:
                x = torch.where(x == -1, x.new_tensor([-1] * len(table.numeric) + table.rare_codes), x)
        refused = (x.abs() > LARGEST).flatten(1).any(1)
        for place, numbering in self.numberings.items():
            refused = refused | is_impossible(x[:, place], numbering)
            x = torch.cat([x[:, :place], to_days(x[:, place : place + 1], numbering), x[:, place + 1 :]], 1)
        if self.texts:
            return torch.cat([x, features.double()], 1), refused | ~features.isfinite().all(1)
        return x, refused

    def prepared(self, raw: Tensor) -> Tensor:
        return (self.scaling(raw) if self.scaling else raw).to(self.model.sampler.dtype)

    def forward(self, feed: Feed) -> tuple[Chunk, Tensor]:
        raw, refused = self.raw(feed)
        return Chunk(self.prepared(raw), raw), refused

    def trials(self, example: Any) -> Iterable[tuple[Feed, Chunk]]:
        return ((self.feed(chunk), chunk) for chunk in self.chunks(example))

    def chunks(self, example: Any) -> Iterable[Chunk]:
        raw = without_stand_ins(self.made_up(), self.missing_codes)
        raw = self.texts.appended(raw) if self.texts else raw
        return [Chunk(self.prepared(raw), raw), *self.first_chunks(example)]

    def first_chunks(self, rows: Any) -> Iterable[Chunk]:
        if rows is None:
            return ()
        examples, chunks = self.model.adapter.read(rows)
        chunks = list(islice(chunks, MOST_BATCHES))
        if self.texts and chunks:
            self.texts.note(torch.cat([chunk.raw for chunk in chunks]), examples.texts)
        return chunks

    def feed(self, chunk: Chunk) -> Feed:
        """Write raw inputs as the program takes them."""
        x = chunk.raw.to(self.dtype, copy=True)
        for place, numbering in self.numberings.items():
            x[:, place] = torch.as_tensor(to_numbers(x[:, place].numpy(), numbering))
        if not self.table:
            return {"inputs": x}
        found = {"inputs": x[:, list(map(self.place, self.order))]} if self.order else {}
        return found | ({FEATURES: self.texts.features(chunk.raw)} if self.texts else {})

    def made_up(self) -> Tensor:
        """Draw raw inputs like the training rows, with their gaps and categories."""
        scaling, ranges, random = self.scaling, self.model.ranges, generator("export")
        if not (scaling and ranges and len(self.shape) == 1):
            rows = made_up(ranges, self.shape)
            return rows.clamp(0, 255).round() if scaling and scaling.pixels else rows
        numbers = made_up(ranges, [len(scaling.mean)])
        mean, std = numbers.new_tensor([scaling.mean, scaling.std])
        usual = mean + std * torch.randn(numbers.shape, generator=random, dtype=torch.float64)
        numbers[1::2] = usual.clamp(*numbers.new_tensor([ranges.low, ranges.high]))[1::2]
        dates = list({*scaling.cycles, *self.numberings})
        numbers[:, dates] = usual[:, dates].round()
        for decimals in range(3):  # since real values lie on a tree's thresholds, where rounding shows
            numbers[1 + decimals :: 5] = numbers[1 + decimals :: 5].round(decimals=decimals)
        is_gap = (torch.rand(numbers.shape, generator=random) < 0.1) & torch.tensor(
            ranges.gaps, dtype=torch.bool
        )
        odds = (torch.tensor(seen) + 1e-9 for seen in ranges.categories)
        codes = [torch.multinomial(own, len(numbers), True, generator=random) for own in odds]
        return torch.column_stack([numbers.masked_fill(is_gap, torch.nan), *codes])

    def spellings(self) -> dict[str, list[Any]]:
        """Give each column's categories as they were written, in the training file's order of columns."""
        known = self.table.categories | self.table.spellings if self.table else {}
        return {name: known[name] for name in self.order if name in known}

    def about(self) -> dict[str, Any]:
        titles, dates = (self.table.titles, self.table.dates) if self.table else ({}, {})
        found: dict[str, Any] = {
            "shape": self.shape,
            "columns": [titles.get(name, name) for name in self.order] or None,
            "categories": {titles.get(name, name): values for name, values in self.spellings().items()},
        }
        forms = {
            titles.get(name, name): own.get("numbering") or "days since 1970" for name, own in dates.items()
        }
        found |= {"texts": [titles.get(name, name) for name in self.texts.names]} if self.texts else {}
        return found | ({"dates": forms} if forms else {})


def _missing_codes(model: BaseModel) -> dict[int, list[float]]:
    """Give the numbers that ``data.missing`` names, by the place of each numeric input that has any."""
    reader, found = model.intake.reader, defaultdict(list)
    for column, code in reader.style.missing or ():
        number = float(pd.to_numeric(code, errors="coerce"))  # a word gives NaN, which equals no input
        for place, name in enumerate(reader.columns.numeric if reader.columns else ()):
            if column in ("", name):
                found[place].append(number)
    return dict(found)
