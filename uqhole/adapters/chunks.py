"""A caller's inputs, a few hundred rows at a time, as a model reads them."""

from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor

from uqhole.core.inputs import Inputs
from uqhole.data.examples import Examples


class Observed(NamedTuple):
    """What a mend sees of some rows.

    Attributes:
        features: What the kernel acts on, as [rows, width].
        outputs: The trained model's logits, or its quantities in the user's units, as [rows, outputs].
        prediction: The trained model's own class places or quantities.
    """

    features: Tensor
    outputs: Tensor
    prediction: Tensor


class Chunk(NamedTuple):
    """``x`` is what the method takes, and ``raw`` what can lie outside the training range.

    A loader adds its ``labels``.
    """

    x: Inputs
    raw: Tensor
    labels: Tensor | None = None


Reading = tuple[Examples, Iterable[Chunk]]
"""The examples have any labels, file names and unknown categories. The chunks can be gone through once."""
