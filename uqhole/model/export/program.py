"""All of ``predict``'s numbers, in operations that can be traced."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.adapters.chunks import Chunk
from uqhole.core.ranges import Ranges
from uqhole.core.sampled import Sampled
from uqhole.data.preprocessing import InputScaling
from uqhole.likelihoods import LIKELIHOODS
from uqhole.metrics.summaries import UNCERTAINTIES
from uqhole.metrics.uncertainty import Scores
from uqhole.model.base import BaseModel
from uqhole.model.decisions.columns import is_finite, limit_in
from uqhole.model.levels import draw_at
from uqhole.model.maps import maps_of
from uqhole.model.scoring import scores_of

OUTPUTS = (
    *("prediction", *UNCERTAINTIES, "novelty", "probabilities", "each_epistemic", "each_probabilities"),
    *("quality", "flagged", "confidence", "lower", "upper", "conformal_set", "conformal_size"),
    *("each_lower", "each_upper", "each_conformal_set"),
    *("scaled_confidence", "scaled_probabilities", "scaled_total"),
)
MOST_BATCHES = 8  # of an example, that are checked
PREPARED = "uqhole_prepared"
"""The output from which a run's estimator goes on, inside the graph."""
MAP = "map_"
"""What the names of ``Model.maps`` begin with, among the outputs."""
Feed = dict[str, Tensor]
"""A program's inputs by name, in its order."""


class Front(nn.Module, ABC):
    """Reads a program's inputs, as an adapter reads a caller's rows."""

    varies = False
    """Whether the inputs' other axes may change too, as the number of tokens does."""

    @abstractmethod
    def forward(self, feed: Feed) -> tuple[Chunk, Tensor]:
        """Return the rows, and which of them ``predict`` would refuse."""

    @abstractmethod
    def trials(self, example: Any) -> Iterable[tuple[Feed, Chunk]]:
        """Give made-up rows and any ``example``'s, as the program takes them and as ``predict`` does."""

    def for_estimator(self, chunk: Chunk) -> Tensor:
        """Give the matrix from which a run's estimator gets its inputs."""
        return chunk.x.features

    @abstractmethod
    def about(self) -> dict[str, Any]:
        """Describe the inputs, for the file's metadata."""


def outside(ranges: Ranges | None, scaling: InputScaling | None, raw: Tensor) -> Tensor:
    """Say which rows lie outside the training data."""
    if not ranges:
        return torch.zeros_like(raw.flatten(1)[:, 0], dtype=torch.bool)
    return ranges.outside(scaling.with_gaps(raw) if scaling else raw)


def named_maps(model: BaseModel, chunk: Chunk, sampled: Sampled) -> Scores:
    """Give the maps [1, ...] of a chunk with one example, on the grid of the model's outputs."""
    maps = next(maps_of(model, chunk._replace(sizes=None), sampled))
    return {MAP + name: values[None] for name, values in maps.items()}


class Program(nn.Module):
    """Goes from inputs with these ``names`` to predictions, uncertainties and decisions."""

    def __init__(self, model: BaseModel, front: Front, names: Iterable[str]) -> None:
        super().__init__()
        self.model, self.front, self.names = model, front, list(names)
        self.method, self.draw = model.sampler, model.fixed_draws
        self.outside = partial(outside, model.ranges, model.intake.scaling)

    def forward(self, *inputs: Tensor) -> Scores:
        chunk, refused = self.front(dict(zip(self.names, inputs, strict=True)))
        method, own = self.method, self.method.calibration
        sampled = draw_at(self.model.level_of(chunk), self.draw, chunk.x, method)
        scores = scores_of(method, sampled, None)
        is_novel = scores["novelty"] > (math.inf if own.threshold is None else own.threshold)
        scores["flagged"] = refused | self.outside(chunk.raw) | is_novel | ~is_finite(scores)
        found = {name: scores[name] for name in OUTPUTS if name in scores}
        if own.posthoc and (limit := limit_in(own.posthoc)):
            found["risk"] = LIKELIHOODS[own.posthoc.task].risk(scores, limit.tolerance)
            found["defer"] = limit.defers(found["risk"], scores["flagged"], scores["prediction"])
        if method.description.elements:
            del found["prediction"]  # which is only a summary of its map
            found |= named_maps(self.model, chunk, sampled)
        if method.exported_parts():
            return found | {PREPARED: self.front.for_estimator(chunk)}
        return found | method.scores(chunk.x)
