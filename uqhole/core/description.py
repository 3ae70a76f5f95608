"""What a method needs to know about a data set, and what it needs of one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from uqhole.core.inputs import Inputs, mapped
from uqhole.errors import require

Task = Literal["classification", "regression"]
CHUNK = 512
"""Training examples that go through a network at a time, outside training."""
CHUNK_VALUES, FEWEST_IN_CHUNK = 2**20, 16


@dataclass(frozen=True)
class DataDescription:
    """Describes data by the shape of one input, its outputs, and the number of training examples.

    Regression has one output and a ``target_scale``: the mean and standard deviation that turn
    a batch's standardised targets back into the user's units.
    If an input is a tree of tensors, ``shape`` is a tree of their shapes, and ``dtypes`` one of their types.
    Several ``targets`` have their names here, an output each, and lists in their ``target_scale``.
    """

    shape: Any
    outputs: int
    size: int
    target_scale: Any = None
    task: str = ""
    dtypes: Any = None
    targets: list[str] | None = None
    text: int = 0
    """How many of an input's last numbers stand for its texts."""
    has_tokens: bool = False
    """Whether those are token ids."""
    nonnegative: Any = False
    """Whether no training row's quantity was below 0; for several, a list."""
    elements: str = ""
    """``pixels`` or ``tokens``, if each of those has an output. ``classes`` then has any names of theirs."""
    classes: list[Any] | None = None
    spread: float | None = None
    """The standard deviation of a quantity's pixels, if the ``target_scale`` may be another."""

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "task", self.task or ("regression" if self.target_scale else "classification")
        )

    @property
    def kind(self) -> str:
        """Name its likelihood."""
        if self.elements:
            return "fields" if self.task == "regression" else "masks" if self.elements == "pixels" else "tags"
        return (
            {"classification": "labels", "regression": "quantities"}[self.task] if self.targets else self.task
        )

    @property
    def observations(self) -> int:
        """Count the training examples, or their pixels if each has a label."""
        return self.size * (math.prod(self.shape[1:]) if self.elements else 1)

    @property
    def chunk(self) -> int:
        """Give the examples that go through a network at a time, outside training."""
        if self.dtypes is not None:
            return CHUNK
        if not self.elements:
            return min(max(4 * CHUNK_VALUES // math.prod(self.shape), FEWEST_IN_CHUNK), CHUNK)
        return min(max(CHUNK_VALUES // (math.prod(self.shape[1:]) * max(self.outputs, 8)), 1), CHUNK)

    def of_target(self, index: int) -> "DataDescription":
        """Describe the data as if that one of its ``targets`` were the only one."""
        scale = self.target_scale and (self.target_scale[0][index], self.target_scale[1][index])
        nonnegative = self.nonnegative and self.nonnegative[index]
        return replace(
            self, outputs=1 if scale else 2, target_scale=scale, targets=None, nonnegative=nonnegative
        )

    def blank(self, rows: int = 2) -> Inputs:
        """Make a batch to try a network on: zeros, and ones for ids and masks."""
        if self.dtypes is None:
            return torch.zeros(rows, *self.shape)

        def part(name: str, shape: tuple[int, ...]) -> torch.Tensor:
            dtype = getattr(torch, name)
            return (
                torch.zeros(rows, *shape)
                if dtype.is_floating_point
                else torch.ones(rows, *shape, dtype=dtype)
            )

        return mapped(part, self.dtypes, self.shape)

    def is_like(self, other: "DataDescription") -> bool:
        """Say whether one model could serve both."""
        return (len(self.shape), self.kind, self.outputs) == (len(other.shape), other.kind, other.outputs)


def form_of(x: Inputs) -> dict[str, Any]:
    """Return the ``shape`` and the ``dtypes`` of a description."""
    dtypes = mapped(lambda part: str(part.dtype).removeprefix("torch."), x)
    return {
        "shape": mapped(lambda part: tuple(part.shape[1:]), x),
        "dtypes": None if isinstance(x, Tensor) else dtypes,
    }


def check_inputs(x: Inputs, description: DataDescription) -> None:
    """Refuse inputs that lack the model's tensors and axes. Their lengths may differ from batch to batch."""
    if isinstance(x, Tensor) and description.dtypes is None:
        found, wanted = list(x.shape[1:]), list(description.shape)
        fits = len(found) == len(wanted)
    else:
        found, wanted = form_of(x)["shape"], description.shape
        fits = _axes(x) == _axes(description.blank())
    require(fits, f"The inputs have the shape {found}, but the model takes {wanted}.")


def _axes(x: Inputs) -> Any:
    if isinstance(x, Mapping):
        return {key: _axes(part) for key, part in x.items()}
    return x.dim() if isinstance(x, Tensor) else [_axes(part) for part in x]


def is_nonnegative(labels: Any) -> Any:
    """Say whether no quantity [examples] is below 0; or, in a list, each of several [examples, targets]."""
    return (~(labels < 0).any(0)).tolist()


@dataclass(frozen=True)
class Picture:
    """Says how a pretrained model's images were resized, and their channels' statistics, from 0 to 1."""

    side: int
    interpolation: str
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)


@dataclass(frozen=True)
class Tokens:
    """Names the tokenizer that a pretrained model reads text by, and the most tokens that it is given."""

    name: str
    length: int


class DescribedData:
    """Describes itself, so that a method need not read the data through.

    While it ``keeps_raw``, its batches hold ``WithRaw`` inputs.
    """

    seed: int | None
    keeps_raw = False

    @property
    def description(self) -> DataDescription:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Return the preparation as plain values, for a checkpoint."""
        raise NotImplementedError

    def prepare_for(self, wanted: Picture | Tokens | None) -> None:
        """Prepare images or text for a pretrained network, if the model has one."""

    def keep_trend(self, keeps: bool) -> None:
        """Say whether any trend is to stay in the targets, for a model that has learnt them so."""
