"""What a method needs to know about a data set."""

from dataclasses import dataclass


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
