"""What a method needs to know about a data set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DataDescription:
    """The shape of one input, the number of network outputs, and the number of training examples."""

    shape: tuple[int, ...]
    outputs: int
    size: int
