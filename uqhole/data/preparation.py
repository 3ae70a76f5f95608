"""The third stage of a data set: what is fitted once to the training rows, and then serves the model too."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.core.batch import Level
from uqhole.core.description import CHUNK, DataDescription
from uqhole.core.inputs import joined
from uqhole.core.profiles import Profile
from uqhole.data.examples import Subset
from uqhole.data.lazy import Streaming
from uqhole.data.preprocessing import InputScaling, TargetCoding
from uqhole.data.readers.legend import Legend
from uqhole.data.sources import Reader, default_root
from uqhole.data.subsets import manageable
from uqhole.data.tables.columns import Columns
from uqhole.data.tables.style import Style
from uqhole.data.trees import Tree
from uqhole.data.trends import fit_trend
from uqhole.posteriors.trend import Trend
from uqhole.storage.files import FORMAT

PROFILED_ROWS = 5000
LEAST_LEFT = 1e-3  # of a quantity's spread, so that a trend with no noise is not scaled by its rounding


@dataclass(frozen=True)
class Preparation:
    """Holds all that turns a user's rows into a method's inputs and targets.

    Attributes:
        columns: A table's inputs, and ``target`` the name of its target.
        style: How the user said that the files are written.
        resizing: The side that images are read at, and the interpolation.
        encoder: The model whose features replace them.
        profile: How the training rows were spread, for monitoring.
        trend: The quantities' level in time. A method learns them without it, and the scorer puts it back.
    """

    scaling: InputScaling
    targets: TargetCoding
    columns: Columns | None
    target: str | None
    style: Style
    resizing: tuple[int, str]
    encoder: str | None
    profile: Profile | None = None
    trend: Trend | None = None

    @classmethod
    def fit(
        cls,
        train: Subset,
        reader: Reader,
        targets: TargetCoding,
        standardise: bool = True,
        each: str | None = None,
        encoder: str | None = None,
    ) -> "Preparation":
        """Fit it to the training rows. ``each`` is ``data.standardise_each``."""
        inputs, columns = manageable(train).inputs, reader.columns
        levels = [len(values) for values in columns.categories.values()] if columns else []
        if tree := train.source.tree:
            scaling = InputScaling([inputs.shape[1]], False, [], [], [], [], False, tree=asdict(tree))
            scaling = scaling.with_ranges(inputs, None)
            return cls(scaling, targets, None, None, reader.style, (32, "bilinear"), None)
        text = columns.text_width if columns else 0
        robust = not (encoder or reader.keep_extremes)
        scaling = InputScaling.fit(inputs[:, : inputs.shape[1] - text], levels, standardise, each, robust)
        if columns and text:
            scaling = scaling.with_text(text, len(columns.text_names), columns.has_tokens)
        scaling = replace(scaling, cycles=columns.cycles(inputs)) if columns else scaling
        scaling = scaling.with_ranges(inputs, columns)
        resizing = reader.image_size, reader.interpolation
        some = scaling.with_gaps(inputs[:: len(inputs) // PROFILED_ROWS + 1])
        profile = None if encoder else Profile.fit(some, len(scaling.mean), list(scaling.cycles))
        return cls(scaling, targets, columns, reader.target, reader.style, resizing, encoder, profile)

    def with_trend(self, train: Subset, val: Subset | None, standardise: bool) -> "Preparation":
        """Add any trend that the quantities show, and standardise them by what that leaves."""
        if not (self.targets.scale and self.columns and self.columns.recurring):
            return self
        parts = [manageable(part) for part in (train, val) if part]
        rows = [(part.inputs, np.asarray(part.labels)) for part in parts]
        if not (trend := fit_trend(self.columns, self.scaling, rows[0], rows[1:])):
            return self
        found = self.following(trend, parts[0].inputs)
        if not standardise:
            return found
        left, whole = found.without_trend(parts[0]), np.asarray(self.targets.scale[1])
        scale = np.nanmean(left, 0).tolist(), np.maximum(np.nanstd(left, 0), LEAST_LEFT * whole).tolist()
        return replace(found, targets=replace(self.targets, scale=scale))

    def following(self, trend: Trend | None, inputs: Tensor) -> "Preparation":
        """Take on any trend. It has no level for a date long before these training inputs, so that is far."""
        scaling = self.scaling.with_early_limit(inputs, trend.place) if trend else self.scaling
        return replace(self, scaling=scaling, trend=trend)

    def level(self, raw: Tensor) -> Level | None:
        """Give the level of each of these raw inputs, if there is a trend."""
        return self.trend.at(raw) if self.trend else None

    def without_trend(self, examples: Subset) -> np.ndarray:
        """Give the examples' labels as a method is to learn them."""
        labels = np.asarray(examples.labels)
        if not self.trend:
            return labels
        raw = examples.at(torch.arange(len(examples)).split(CHUNK))
        return joined(list(map(self.trend.at, raw))).remove(torch.from_numpy(labels.astype(float))).numpy()

    def with_ranges_of(self, train: Subset) -> "Preparation":
        """Refit the ranges alone, for a model that keeps its scaling but trains on other rows."""
        inputs = manageable(train).inputs
        refitted = replace(self, scaling=self.scaling.with_ranges(inputs, self.columns))
        return refitted.following(self.trend, inputs)

    def describe(self, size: int) -> DataDescription:
        targets, scaling = self.targets, self.scaling
        shape, dtypes = Tree(**scaling.tree).form if scaling.tree else (scaling.shape, None)
        outputs = len(targets.classes or targets.several or [None])
        has_tokens = bool(self.columns and self.columns.has_tokens)
        return DataDescription(
            shape,
            outputs,
            size,
            targets.scale,
            "",
            dtypes,
            targets.several,
            scaling.text,
            has_tokens,
            targets.nonnegative,
            "pixels" if targets.legend else "",
            targets.classes if targets.legend else None,
            targets.spread,
        )

    @property
    def legend(self) -> Legend | None:
        return Legend(**self.targets.legend) if self.targets.legend else None

    def reader(self) -> Reader:
        """Make a reader that reads new rows as the training rows were read."""
        side, interpolation = self.resizing
        reader = Reader(
            default_root(), self.target, style=self.style, columns=self.columns, legend=self.legend
        )
        sequences, streaming = len(self.scaling.raw_shape) == 2, Streaming(workers=0)
        return replace(
            reader, image_size=side, interpolation=interpolation, sequences=sequences, streaming=streaming
        )

    def state(self) -> dict[str, Any]:
        """Give the preparation as plain values, for a checkpoint."""
        return {
            "format": FORMAT,
            "scaling": asdict(self.scaling),
            "targets": asdict(self.targets),
            "table": self.columns and {"columns": asdict(self.columns), "target": self.target},
            "style": asdict(self.style),
            "resizing": list(self.resizing),
            "encoder": self.encoder,
            "profile": self.profile and asdict(self.profile),
            "trend": self.trend and asdict(self.trend),
        }

    @classmethod
    def stored(cls, state: dict[str, Any]) -> "Preparation":
        table = state["table"]
        return cls(
            InputScaling.stored(state["scaling"]),
            TargetCoding(**state["targets"]),
            table and Columns(**table["columns"]),
            table and table["target"],
            Style.of(state["style"]),
            tuple(state["resizing"]),
            state["encoder"],
            state.get("profile") and Profile(**state["profile"]),
            Trend.stored(state["trend"]) if state.get("trend") else None,
        )
