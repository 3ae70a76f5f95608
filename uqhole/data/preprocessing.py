"""What is fitted on the training subset, and then applied to every set."""

import math
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from uqhole.core.cycles import recurring, width_of
from uqhole.core.description import is_nonnegative
from uqhole.core.inputs import Inputs, WithRaw, magnitudes
from uqhole.core.ranges import Ranges
from uqhole.core.rarity import Grids, on_grids, sparse_grids
from uqhole.core.robust import BLOCK_VALUES, KNEE, ORDINARY, coarse_steps, robust_moments, with_log_tails
from uqhole.data.examples import are_pixels
from uqhole.data.labels import positions
from uqhole.data.lazy import LazyInputs
from uqhole.data.readers.legend import Legend
from uqhole.data.readers.masks import MaskFiles
from uqhole.data.tables.columns import Columns
from uqhole.data.trees import Tree
from uqhole.errors import UserError, listed, require, suggestion
from uqhole.storage.migrations.scaling import within_limits, without_stand_ins

LARGEST = 1e30  # so that a standardised value is finite in float32
SCALED_MASKS = 100  # that set a quantity's scale


@dataclass(frozen=True)
class InputScaling:
    """Turns raw inputs into a network's. All fields are plain values, so a checkpoint needs no pickle.

    ``mean`` and ``std`` have a value for each channel, sensor or numeric feature, ``fill`` replaces missing
    features, and ``levels`` counts the categories of each categorical column. With ``each``, every input
    is then standardised by its own mean and standard deviation.

    Beyond the ``knee``, if there is one, a standardised feature or sensor grows by its logarithm. A date that
    has ``cycles`` is 0 itself, and gains inputs for what recurs in it. Sparse columns are first rounded to
    their ``grids``. Only a model of format 2 has ``stand_ins`` or ``limits``.
    """

    raw_shape: list[int]
    pixels: bool
    mean: list[float]
    std: list[float]
    fill: list[float]
    levels: list[int]
    each: bool
    stand_ins: dict[int, list[float]] = field(default_factory=dict)
    limits: dict[int, list[float]] = field(default_factory=dict)
    ranges: Ranges | None = None
    cycles: dict[int, dict[str, Any]] = field(default_factory=dict)
    text: int = 0
    """How many of the last columns stand for text. They are only multiplied by ``text_scale``."""
    text_scale: float = 1.0
    tree: dict[str, Any] | None = None
    """The fields of a ``Tree``, whose tensors stay as they are."""
    knee: float | None = None
    grids: Grids = field(default_factory=dict)

    @classmethod
    def stored(cls, state: dict[str, Any]) -> "InputScaling":
        return replace(cls(**state), ranges=state["ranges"] and Ranges(**state["ranges"]))

    @classmethod
    def fit(
        cls,
        inputs: Tensor,
        levels: list[int],
        standardise: bool = True,
        each: str | None = None,
        robust: bool = True,
    ) -> "InputScaling":
        """Fit it to raw training inputs. If it is ``robust``, no extreme value sets a column's scale."""
        pixels, fill, grids = are_pixels(inputs), torch.zeros(0), {}
        robust = robust and standardise and inputs.dim() < 4 and inputs.dtype != torch.uint8
        if inputs.dtype == torch.uint8:
            mean, std = _pixel_moments(inputs)
        elif inputs.dim() == 4:
            std, mean = torch.std_mean(inputs, dim=(0, 2, 3), correction=0)
        else:
            numbers = inputs.flatten(0, -2)[:, : inputs.shape[-1] - len(levels)]
            grids = sparse_grids(numbers) if inputs.dim() == 2 else {}
            fill, mean, std = robust_moments(on_grids(numbers, grids), ORDINARY if robust else math.inf)
            steps = coarse_steps(std)
            fill = ((fill / steps).round() * steps).where(std > 0, fill)
        if not standardise:
            mean, std, grids = torch.zeros_like(mean), torch.full_like(std, 255 if pixels else 1), {}
        on_its_own = each == "all" or (each == "images" and inputs.dim() == 4)
        require(
            not on_its_own or inputs[0].numel() - len(levels) > 2,
            "data.standardise_each would leave nothing of an input with under three numbers. Remove it.",
        )
        moments = mean.tolist(), std.where(std > 0, 1).tolist(), fill.tolist()
        shape, knee = list(inputs.shape[1:]), KNEE if robust else None
        return cls(shape, pixels, *moments, levels, on_its_own, knee=knee, grids=grids)

    def with_ranges(self, inputs: Tensor, columns: Columns | None) -> "InputScaling":
        """Add the ranges of these training inputs. A rare category counts as one that they never had."""
        inputs = self.with_gaps(inputs)
        if self.cycles:  # so that they widen no other column's limits
            inputs = inputs.clone()
            inputs[:, list(self.cycles)] *= 0
        ranges = Ranges.fit(inputs, self.levels, columns.gap_codes if columns else [])
        for seen, rare in zip(ranges.categories, columns.rare_codes if columns else (), strict=False):
            seen[:] = [was and code != rare for code, was in enumerate(seen)]
        for place in self.cycles:
            ranges.lower[place], ranges.upper[place] = -math.inf, math.inf
        return replace(self, ranges=ranges)

    def with_early_limit(self, inputs: Tensor, place: int) -> "InputScaling":
        """Count a date at this ``place`` as far if it is long before these inputs'. No later date is."""
        assert self.ranges
        own, ranges = Ranges.fit(inputs[:, [place]], [], []), deepcopy(self.ranges)
        ranges.lower[place], ranges.low[place], ranges.high[place] = own.lower[0], own.low[0], own.high[0]
        if own.outliers:
            ranges.outliers[place] = own.outliers[0]
        return replace(self, ranges=ranges)

    def with_gaps(self, inputs: Tensor) -> Tensor:
        """Give what can lie outside the training data: the raw inputs, less any text."""
        if self.tree:
            return magnitudes(Tree(**self.tree).unpack(inputs))
        others = inputs[:, : self.raw_shape[0] - self.text] if self.text else inputs
        return without_stand_ins(others, self.stand_ins)

    def with_text(self, width: int, columns: int, are_tokens: bool) -> "InputScaling":
        """Add columns for text, scaled to spread as far as the others do, or alone to a mean square of 1."""
        others = len(self.mean) - columns + len(self.levels)
        scale = 1.0 if are_tokens else math.sqrt((others or width) / columns)
        return replace(self, raw_shape=[self.raw_shape[0] + width], text=width, text_scale=scale)

    def outside(self, inputs: Tensor) -> Tensor:
        """Tell whether each raw input lies outside the training data."""
        if self.ranges is None:
            return torch.zeros(len(inputs), dtype=torch.bool)
        return self.ranges.outside(self.with_gaps(inputs))

    @property
    def shape(self) -> tuple[int, ...]:
        if len(self.raw_shape) > 1:
            return tuple(self.raw_shape)
        cyclic = sum(map(width_of, self.cycles.values()))
        return (len(self.mean) + sum(self.levels) + len(self.stand_ins) + cyclic + self.text,)

    def by_column(self, values: Tensor) -> Tensor:
        """Add up values [rows, prepared inputs] for each raw column of a table. Its texts are left out."""
        count = len(self.mean)
        owners = [*range(count), *(count + k for k, size in enumerate(self.levels) for _ in range(size))]
        owners += [
            *self.stand_ins,
            *(place for place, own in self.cycles.items() for _ in range(width_of(own))),
        ]
        totals = values.new_zeros(len(values), count + len(self.levels))
        return totals.index_add_(1, torch.tensor(owners, dtype=torch.long), values[:, : len(owners)])

    @property
    def kind(self) -> str:
        return "numbers" if len(self.raw_shape) < 3 else "standardised images" if self.each else "images"

    def check(self, inputs: Tensor | LazyInputs, source: object) -> None:
        """Refuse inputs of another form than training had, unless they are pixels that can be converted."""
        pixels = are_pixels(inputs)
        convertible = pixels and {inputs.shape[1], self.raw_shape[0]} <= {1, 3}
        kinds = ["uint8 images" if kind else "numbers" for kind in (pixels, self.pixels)]
        require(
            pixels == self.pixels and (convertible or list(inputs.shape[1:]) == self.raw_shape),
            f"{source} has {kinds[0]} of shape {list(inputs.shape[1:])}, "
            f"but the model takes {kinds[1]} of shape "
            f"{self.raw_shape}. Save it as the training data was saved.",
        )

    def __call__(self, inputs: Tensor) -> Any:
        if self.tree:
            return Tree(**self.tree).unpack(inputs)
        if self.text:
            text = self.text_scale * inputs[:, -self.text :].float()
            return torch.cat([self._features(self._known(inputs)), text], 1)
        inputs = self._known(inputs)
        if inputs.dim() == 2:
            return self._features(inputs)
        if inputs.dim() == 3:  # sequences
            return self._standardised(inputs).float()
        channels, *size = self.raw_shape
        images = inputs.to(torch.float32, copy=True)
        if list(images.shape[1:]) != [channels, *size]:
            images = _in_shape(images, channels, size)
        mean, std = (images.new_tensor(values)[:, None, None] for values in (self.mean, self.std))
        return self._per_example(images.sub_(mean).div_(std))

    def for_method(self, inputs: Tensor, keeps_raw: bool, texts: tuple[np.ndarray, ...] = ()) -> Inputs:
        return WithRaw(self(inputs), self._known(inputs), texts) if keeps_raw else self(inputs)

    def _known(self, inputs: Tensor) -> Tensor:
        return within_limits(self.with_gaps(inputs), self.limits)

    def _features(self, inputs: Tensor) -> Tensor:
        numeric, codes = on_grids(inputs[:, : len(self.mean)], self.grids), inputs[:, len(self.mean) :]
        standardised = self._standardised(numeric)
        one_hot = [codes[:, place, None] == torch.arange(count) for place, count in enumerate(self.levels)]
        gaps = [numeric[:, place, None].isnan() for place in self.stand_ins]
        if self.cycles:
            is_plain = [place not in self.cycles for place in range(len(self.mean))]
            standardised = standardised * inputs.new_tensor(is_plain)
        turns = [recurring(numeric[:, place], cycles) for place, cycles in self.cycles.items()]
        return torch.cat([standardised.clamp(-LARGEST, LARGEST), *one_hot, *gaps, *turns], dim=1).float()

    def _standardised(self, numbers: Tensor) -> Tensor:
        fill, mean, std = map(numbers.new_tensor, (self.fill or self.mean, self.mean, self.std))
        z = (torch.where(numbers.isnan(), fill, numbers) - mean) / std
        return self._per_example(z if self.knee is None else with_log_tails(z, self.knee))

    def _per_example(self, inputs: Tensor) -> Tensor:
        # The layer norm's epsilon turns a blank input into zeros.
        return layer_norm(inputs, inputs.shape[1:], eps=1e-8) if self.each else inputs


def _pixel_moments(images: Tensor) -> tuple[Tensor, Tensor]:
    # Counting the 256 levels is exact, and needs no floating-point copy of the images.
    parts = images.split(BLOCK_VALUES // images[0].numel() + 1)
    counts = torch.stack(
        [sum(part[:, c].flatten().bincount(minlength=256) for part in parts) for c in range(images.shape[1])]  # type: ignore[misc]
    )
    shares = counts.double() / counts.sum(1, keepdim=True)
    levels = torch.arange(256).double()
    mean = shares @ levels
    return mean, (shares * (levels - mean[:, None]).square()).sum(1).sqrt()


@dataclass(frozen=True)
class TargetCoding:
    """Turns labels into targets: an index among ``classes``, or a quantity standardised by ``scale``."""

    classes: list[Any] | None = None
    scale: Any = None
    several: list[str] | None = None
    """The names of several targets. Quantities have lists in their ``scale``, and labels are 0 or 1."""
    nonnegative: Any = False
    legend: dict[str, Any] | None = None
    """The fields of a ``Legend``, if the labels are masks."""
    spread: float | None = None

    @classmethod
    def of_masks(cls, paths: np.ndarray, legend: Legend, standardise: bool) -> "TargetCoding":
        if legend.classes:
            return cls(legend.classes, legend=asdict(legend))
        values = MaskFiles(paths, legend)[torch.arange(0, len(paths), len(paths) // SCALED_MASKS + 1)]
        require(values.isfinite().any(), "No pixel of the masks has a value. Check data.ignore_label.")
        scale = cls.fit(values[values.isfinite()].numpy(), None).scale
        return cls(scale=scale if standardise else (0.0, 1.0), legend=asdict(legend), spread=scale[1])

    @classmethod
    def of_several(cls, labels: np.ndarray, names: list[str], task: str, standardise: bool) -> "TargetCoding":
        if task == "classification":
            return cls(several=names)
        scales = [cls.fit(own, None, standardise).scale for own in labels.T]
        return cls(
            scale=tuple(map(list, zip(*scales, strict=True))),
            several=names,
            nonnegative=is_nonnegative(labels),
        )

    @classmethod
    def fit(cls, labels: np.ndarray, classes: list[Any] | None, standardise: bool = True) -> "TargetCoding":
        if classes:
            return cls(classes=classes)
        scale = (float(labels.mean()), float(labels.std()) or 1.0) if standardise else (0.0, 1.0)
        return cls(scale=scale, nonnegative=is_nonnegative(labels))

    def __call__(self, labels: np.ndarray, source: object) -> Any:
        if self.legend:
            require(labels.dtype.kind == "U", f"{source} must be a folder with images/ and masks/.")
            return MaskFiles(labels, Legend(**self.legend), self.scale)
        count = len(self.several) if self.several else 1
        require(
            labels.size == count * len(labels),
            f"{source} has {labels[0].size} targets, but the model has {count}.",
        )
        if self.several and not self.scale:
            require(np.isin(labels, (0, 1)).all(), f"The labels of {source} must each be 0 or 1.")
            return torch.from_numpy(labels).long()
        if self.scale:
            require(
                labels.dtype.kind != "U", f"The target of {source} is text, but the model predicts a number."
            )
            return torch.from_numpy((labels - self.scale[0]) / self.scale[1]).float()
        assert self.classes
        places = positions(labels, self.classes)
        if unseen := np.unique(labels[places < 0]).tolist():
            raise UserError(
                f"{source} has the labels {listed(unseen)}, but the model knows only {listed(self.classes)}."
                f"{suggestion(str(unseen[0]), map(str, self.classes))} Correct them, "
                "or list them in data.ood_classes."
            )
        return torch.from_numpy(places)

    def names(self, predictions: Tensor) -> np.ndarray:
        return np.asarray(self.classes)[predictions.numpy()] if self.classes else predictions.numpy()


def _in_shape(images: Tensor, channels: int, size: list[int]) -> Tensor:
    from torchvision.transforms.functional import resize, rgb_to_grayscale  # slow to import

    if images.shape[1] != channels:
        images = rgb_to_grayscale(images) if channels == 1 else images.repeat(1, channels, 1, 1)
    return resize(images, size)
