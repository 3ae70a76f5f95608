"""What a method needs to know about a data set."""

from dataclasses import dataclass
from typing import Literal

Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class DataDescription:
    """The shape of one input, the number of classes, and the number of training examples.

    Regression has one output and a ``target_scale``: the mean and standard deviation that turn
    a batch's standardised targets back into the user's units.
    """

    shape: tuple[int, ...]
    outputs: int
    size: int
    target_scale: tuple[float, float] | None = None

    @property
    def task(self) -> Task:
        return "regression" if self.target_scale else "classification"


@dataclass(frozen=True)
class Picture:
    """How a pretrained model's images were resized, and the statistics of their channels, from 0 to 1."""

    side: int
    interpolation: str
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)


class DescribedData:
    """Data that knows its own description, so that a method need not read it through."""

    seed: int | None

    @property
    def description(self) -> DataDescription:
        raise NotImplementedError

    def suit(self, picture: Picture | None) -> None:
        """Prepare images for a pretrained network, if the model has one."""
