"""A caller's inputs, a few hundred rows at a time, as a model reads them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqhole.core.inputs import Inputs
from uqhole.core.repeats import row_keys
from uqhole.data.examples import Examples


class Observed(NamedTuple):
    """What a mend sees of some rows.

    Attributes:
        features: What the kernel acts on, as [rows, width].
        outputs: The trained model's logits, or its quantities in the user's units, as [rows, outputs].
        prediction: The trained model's own class places or quantities.
        variance: That of the noise round each quantity, if the trained model gives it. Otherwise it is empty.
        mask: With an output for each token, false at padding. The features and outputs of pixels and tokens
            end in their grid, and they have no ``prediction`` here.
    """

    features: Tensor
    outputs: Tensor
    prediction: Tensor
    variance: Tensor = torch.zeros(0)
    mask: Tensor = torch.zeros(0)

    def of_target(self, index: int) -> "Observed":
        """Take one model's part, where the outputs and the prediction end in an axis with one for each."""
        return Observed(self.features, self.outputs[..., index], self.prediction[..., index])


class Chunk(NamedTuple):
    """Some rows as an adapter has read them.

    Attributes:
        x: What the sampler takes.
        raw: What can lie outside the training range.
        labels: Those that a loader holds.
        whole: The inputs in full, where ``raw`` is only a summary of them. Copies are known by these.
        padding: The token id that pads them, if they are token ids.
        sizes: The height and width that images with masks had before they were resized, as [rows, 2].
    """

    x: Inputs
    raw: Tensor
    labels: Tensor | None = None
    whole: Inputs = None
    padding: int | None = None
    sizes: np.ndarray | None = None

    @property
    def keys(self) -> Tensor:
        """The rows' hashes, which no batching or padding changes."""
        return row_keys(self.raw if self.whole is None else self.whole, self.padding)


Reading = tuple[Examples, Iterable[Chunk]]
"""The examples have any labels, file names and unknown categories. The chunks can be gone through once."""
