"""What a method needs to know about a data set, and what it needs of one."""

from dataclasses import dataclass
from typing import Any, Literal

import torch

from uqhole.inputs import Inputs, mapped

Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class DataDescription:
    """The shape of one input, the number of classes, and the number of training examples.

    Regression has one output and a ``target_scale``: the mean and standard deviation that turn
    a batch's standardised targets back into the user's units.
    If an input is a tree of tensors, ``shape`` is a tree of their shapes, and ``dtypes`` one of their types.
    """

    shape: Any
    outputs: int
    size: int
    target_scale: tuple[float, float] | None = None
    task: str = ""
    dtypes: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "task", self.task or ("regression" if self.target_scale else "classification")
        )

    def blank(self, rows: int = 2) -> Inputs:
        """A batch to try a network on: zeros, and ones for ids and masks."""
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
        """Whether one model could serve both."""
        return (len(self.shape), self.task, self.outputs) == (len(other.shape), other.task, other.outputs)


@dataclass(frozen=True)
class Picture:
    """How a pretrained model's images were resized, and the statistics of their channels, from 0 to 1."""

    side: int
    interpolation: str
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)


class DescribedData:
    """Data that knows its own description, so that a method need not read it through.

    While it ``keeps_raw``, its batches hold ``WithRaw`` inputs.
    """

    seed: int | None
    keeps_raw = False

    @property
    def description(self) -> DataDescription:
        raise NotImplementedError

    def prepare_for(self, picture: Picture | None) -> None:
        """Prepare images for a pretrained network, if the model has one."""
