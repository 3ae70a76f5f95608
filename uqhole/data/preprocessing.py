"""What is fitted on the training subset, and then applied to every set."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm
from torchvision.transforms.functional import resize, rgb_to_grayscale

from uqhole.cycles import recurring, width_of
from uqhole.data.examples import are_pixels
from uqhole.data.extremes import WildInputs
from uqhole.data.labels import positions
from uqhole.data.lazy import LazyInputs
from uqhole.data.trees import Tree
from uqhole.errors import UserError, listed, require, suggestion
from uqhole.inputs import Inputs, WithRaw, magnitudes
from uqhole.ranges import Ranges

BLOCK_VALUES = 2_000_000  # worked on at a time, which bounds the copies
LARGEST = 1e30  # so that a standardised value is finite in float32


@dataclass(frozen=True)
class InputScaling:
    """Raw inputs to a network's. All fields are plain values, so a checkpoint holds them without a pickle.

    ``mean`` and ``std`` have a value for each channel, sensor or numeric feature, ``fill`` replaces missing
    features, and ``levels`` counts the categories of each categorical column. With ``each``, every input
    is then standardised by its own mean and standard deviation.

    By a column's place, ``stand_ins`` are the values that mean a gap, and a value beyond its
    ``limits`` is wild, and filled as a gap is.
    A table gains an input for each column with stand-ins, which says whether it has a gap. A date that has
    ``cycles`` is 0 in its own place, and gains inputs for what recurs in it.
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
        wild: WildInputs | None = None,
    ) -> "InputScaling":
        wild = wild or WildInputs()
        inputs = _tamed(_with_gaps(inputs, wild.stand_ins), wild.limits)
        pixels = are_pixels(inputs)
        fill: list[float] = []
        if inputs.dtype == torch.uint8:
            mean, std = _pixel_moments(inputs)
        elif inputs.dim() == 3 and (wild.stand_ins or wild.limits):
            fill, mean, std = _feature_moments(inputs.flatten(0, 1))
        elif inputs.dim() > 2:
            std, mean = torch.std_mean(inputs, dim=(0, 2, 3) if inputs.dim() == 4 else (0, 1), correction=0)
        else:
            fill, mean, std = _feature_moments(inputs[:, : inputs.shape[1] - len(levels)])
        if not standardise:
            mean, std = torch.zeros_like(mean), torch.full_like(std, 255 if pixels else 1)
        on_its_own = each == "all" or (each == "images" and inputs.dim() == 4)
        require(
            not on_its_own or inputs[0].numel() - len(levels) > 2,
            "data.standardise_each would leave nothing of an input with under three numbers. Remove it.",
        )
        std = std.where(std > 0, 1)
        shape = list(inputs.shape[1:])
        return cls(shape, pixels, mean.tolist(), std.tolist(), fill, levels, on_its_own, **vars(wild))

    def with_ranges(self, inputs: Tensor, gap_codes: list[int]) -> "InputScaling":
        """Those of these training inputs, in which a wild value counts as a typical one."""
        inputs = self.with_gaps(inputs)
        if self.limits:
            inputs = inputs.clone()
            for place, (low, high) in self.limits.items():
                column = inputs[..., place]
                column[(column < low) | (column > high)] = column.nanmedian()
        if self.cycles:  # so that they widen no other column's limits
            inputs = inputs.clone()
            inputs[:, list(self.cycles)] *= 0
        ranges = Ranges.fit(inputs, self.levels, gap_codes)
        for place in self.cycles:
            ranges.lower[place], ranges.upper[place] = -math.inf, math.inf
        return replace(self, ranges=ranges)

    def with_cycles(self, cycles: dict[int, dict[str, Any]]) -> "InputScaling":
        """No date is wild for being late."""
        return replace(
            self, cycles=cycles, limits={p: ends for p, ends in self.limits.items() if p not in cycles}
        )

    def with_gaps(self, inputs: Tensor) -> Tensor:
        """What can lie outside the training data: raw inputs less any text, with NaN for the stand-ins."""
        if self.tree:
            return magnitudes(Tree(**self.tree).unpack(inputs))
        return _with_gaps(inputs[:, : self.raw_shape[0] - self.text] if self.text else inputs, self.stand_ins)

    def with_text(self, width: int, columns: int, are_tokens: bool) -> "InputScaling":
        """Beside other columns, the texts together spread as far as those do.

        Alone, their mean square is 1.
        """
        others = len(self.mean) - columns + len(self.levels)
        scale = 1.0 if are_tokens else math.sqrt((others or width) / columns)
        return replace(self, raw_shape=[self.raw_shape[0] + width], text=width, text_scale=scale)

    def outside(self, inputs: Tensor) -> Tensor:
        """Whether each raw input lies outside the training data."""
        if self.ranges is None:
            return torch.zeros(len(inputs), dtype=torch.bool)
        return self.ranges.outside(self.with_gaps(inputs))

    @property
    def shape(self) -> tuple[int, ...]:
        if len(self.raw_shape) > 1:
            return tuple(self.raw_shape)
        return (
            len(self.mean)
            + sum(self.levels)
            + len(self.stand_ins)
            + sum(map(width_of, self.cycles.values()))
            + self.text,
        )

    @property
    def kind(self) -> str:
        return "numbers" if len(self.raw_shape) < 3 else "standardised images" if self.each else "images"

    def check(self, inputs: Tensor | LazyInputs, source: object) -> None:
        """Grey and colour pixels of any size can be converted; anything else must match."""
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
            others = self._features(_tamed(self.with_gaps(inputs), self.limits))
            return torch.cat([others, self.text_scale * inputs[:, -self.text :].float()], 1)
        inputs = _tamed(self.with_gaps(inputs), self.limits)
        if inputs.dim() == 2:
            return self._features(inputs)
        if inputs.dim() == 3:  # sequences
            inputs = (
                torch.where(inputs.isnan(), inputs.new_tensor(self.fill), inputs) if self.fill else inputs
            )
            return self._on_its_own(
                (inputs - inputs.new_tensor(self.mean)) / inputs.new_tensor(self.std)
            ).float()
        channels, *size = self.raw_shape
        images = inputs.to(torch.float32, copy=True)
        if images.shape[1] != channels:
            images = rgb_to_grayscale(images) if channels == 1 else images.repeat(1, channels, 1, 1)
        if list(images.shape[2:]) != size:
            images = resize(images, size)
        mean, std = (images.new_tensor(values)[:, None, None] for values in (self.mean, self.std))
        return self._on_its_own(images.sub_(mean).div_(std))

    def for_method(self, inputs: Tensor, keeps_raw: bool) -> Inputs:
        """Raw inputs are as they were read, but for a gap in the place of a stand-in or a wild value."""
        return (
            WithRaw(self(inputs), _tamed(self.with_gaps(inputs), self.limits)) if keeps_raw else self(inputs)
        )

    def _features(self, inputs: Tensor) -> Tensor:
        numeric, codes = inputs[:, : len(self.mean)], inputs[:, len(self.mean) :]
        fill, mean, std = (inputs.new_tensor(values) for values in (self.fill, self.mean, self.std))
        standardised = self._on_its_own((torch.where(numeric.isnan(), fill, numeric) - mean) / std)
        one_hot = [codes[:, place, None] == torch.arange(count) for place, count in enumerate(self.levels)]
        gaps = [numeric[:, place, None].isnan() for place in self.stand_ins]
        if self.cycles:
            standardised = standardised * inputs.new_tensor(
                [place not in self.cycles for place in range(len(mean))]
            )
        turns = [recurring(numeric[:, place], cycles) for place, cycles in self.cycles.items()]
        return torch.cat([standardised.clamp(-LARGEST, LARGEST), *one_hot, *gaps, *turns], dim=1).float()

    def _on_its_own(self, inputs: Tensor) -> Tensor:
        # The layer norm's epsilon turns a blank input into zeros.
        return layer_norm(inputs, inputs.shape[1:], eps=1e-8) if self.each else inputs


def _with_gaps(inputs: Tensor, stand_ins: dict[int, list[float]]) -> Tensor:
    for turn in range(max(map(len, stand_ins.values()), default=0)):
        codes = [[*stand_ins.get(place, [])[turn:], math.nan][0] for place in range(inputs.shape[-1])]
        inputs = torch.where(inputs.float() == torch.tensor(codes), math.nan, inputs)
    return inputs


def _tamed(inputs: Tensor, limits: dict[int, list[float]]) -> Tensor:
    if not limits:
        return inputs
    ends = inputs.new_tensor([limits.get(place, [-math.inf, math.inf]) for place in range(inputs.shape[-1])])
    return torch.where((inputs < ends[:, 0]) | (inputs > ends[:, 1]), math.nan, inputs)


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


def _feature_moments(features: Tensor) -> tuple[list[float], Tensor, Tensor]:
    """Each feature's median, and its mean and standard deviation once the median fills its gaps."""
    from sklearn.impute import SimpleImputer  # slow to import, and images do not need it
    from sklearn.preprocessing import StandardScaler

    if not features.shape[1]:
        return [], torch.zeros(0), torch.ones(0)
    moments = []
    for block in features.split(BLOCK_VALUES // len(features) + 1, dim=1):
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        scaler = StandardScaler().fit(imputer.fit_transform(block.numpy()))
        moments.append([imputer.statistics_, scaler.mean_, scaler.scale_])
    fill, mean, std = np.concatenate(moments, axis=1)
    return fill.tolist(), torch.from_numpy(mean), torch.from_numpy(std)


@dataclass(frozen=True)
class TargetCoding:
    """Labels to a batch's targets: a place among ``classes``, or a quantity standardised by ``scale``."""

    classes: list[Any] | None = None
    scale: Any = None
    several: list[str] | None = None
    """The names of several targets. Quantities have lists in their ``scale``, and labels are 0 or 1."""

    @classmethod
    def of_several(cls, labels: np.ndarray, names: list[str], task: str, standardise: bool) -> "TargetCoding":
        if task == "classification":
            return cls(several=names)
        scales = [cls.fit(own, None, standardise).scale for own in labels.T]
        return cls(scale=tuple(map(list, zip(*scales, strict=True))), several=names)

    @classmethod
    def fit(cls, labels: np.ndarray, classes: list[Any] | None, standardise: bool = True) -> "TargetCoding":
        if classes:
            return cls(classes=classes)
        return cls(scale=(float(labels.mean()), float(labels.std()) or 1.0) if standardise else (0.0, 1.0))

    def __call__(self, labels: np.ndarray, source: str) -> Tensor:
        count = len(self.several or "1")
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
