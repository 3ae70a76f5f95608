"""One pass over a caller's labelled rows, which notes what the rows' scores leave out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from uqhole.adapters.chunks import Chunk
from uqhole.adapters.labels import given_labels, is_table
from uqhole.core.sampled import Sampled
from uqhole.data.examples import Examples
from uqhole.model.base import BaseModel, Further, Part, ScoredRows, Wanted

NO_LABELS = "None of these rows has a label. Give the labels as y, or name their column."


class LabelledPass(BaseModel):
    """Reads and scores one labelled set as a model does. Each call has its own, so threads share nothing.

    In its scores, a class that training never had has the ``label`` −1. If it ``keeps_draws``, it holds every
    chunk's ``draws``, and the ``raw`` rows of a table.
    """

    def __init__(self, model: BaseModel, keeps_draws: bool = False) -> None:
        super().__init__(model.sampler, model.adapter)
        self.fixed_draws, self.keeps_draws = model.fixed_draws, keeps_draws
        self.draws: list[Sampled] = []
        self.raw: list[Tensor] = []
        self._keys: list[Tensor] = []
        self._labels: list[Tensor] = []
        self._examples: Examples | None = None

    def _parts(
        self, inputs: Any, y: Any, wanted: Wanted, takes_new: bool = False, name: str = "batch"
    ) -> tuple[Examples, Iterator[Part]]:
        if wanted == "none":
            return super()._parts(inputs, y, wanted, takes_new, name)
        is_one_a_row = y is not None and not self.sampler.description.elements
        if is_one_a_row and isinstance(inputs := self.adapter.as_frame(inputs), str | Path):
            targets, are_numbers = self.sampler.description.targets, self.adapter.task == "regression"
            y = given_labels(inputs, y, targets, self.intake.reader, are_numbers)
        self._examples, parts = super()._parts(inputs, y, wanted, takes_new, name)
        return self._examples, map(self._noted, parts)

    def _noted(self, part: Part) -> Part:
        self._keys.append(part.chunk.keys)
        if isinstance(part.labels, Tensor):
            self._labels.append(part.labels)
        if self.keeps_draws and self.profile:
            self.raw.append(part.chunk.raw)
        return part

    def sampled(self, chunk: Chunk) -> Sampled:
        sampled = super().sampled(chunk)
        if self.keeps_draws:
            self.draws.append(sampled)
        return sampled

    def scored(
        self, inputs: Any, y: Any = None, wanted: Wanted = "none", further: Further | None = None
    ) -> ScoredRows:
        rows = super().scored(inputs, y, wanted, further)
        rows.scores["keys"] = torch.cat(self._keys)
        if self._labels:
            rows.scores["label"] = torch.cat(self._labels)
        return rows

    def partly_labelled(self, inputs: Any, y: Any, further: Further | None = None) -> ScoredRows:
        """Score rows whose labels may have gaps. Those that a loader or a folder holds have none."""
        are_inside = y is None and not is_table(inputs := self.adapter.as_frame(inputs))
        return self.scored(inputs, y, "all" if are_inside else "arrived", further)

    def note_training_rows(self) -> None:
        """Give a notice if many of the rows that were read are training rows."""
        self.sampler.guard.note_seen(torch.cat(self._keys), self._examples)
