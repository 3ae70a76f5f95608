"""A caller's inputs, a few hundred rows at a time, as a model reads them."""

from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor

from uqhole.core.inputs import Inputs
from uqhole.data.examples import Examples


class Chunk(NamedTuple):
    """``x`` is what the method takes, and ``raw`` what can lie outside the training range.

    A mended model adds its own ``prediction``, and a loader its ``labels``.
    """

    x: Inputs
    raw: Tensor
    prediction: Tensor | None = None
    labels: Tensor | None = None


Reading = tuple[Examples, Iterable[Chunk]]
"""The examples have any labels, file names and unknown categories. The chunks can be gone through once."""
