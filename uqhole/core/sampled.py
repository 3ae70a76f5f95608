"""What a sampler draws for a batch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Sampled(NamedTuple):
    """Holds a batch's samples, and what only some samplers know beside them.

    Attributes:
        samples: [samples, batch, outputs], followed by any grid of pixels or tokens.
        prediction: That of a trained model which the samples surround. Otherwise they make their own.
        unexplained: The share [batch] of a Gaussian process's prior variance that the training rows leave.
        noise: What multiplies a quantity's noise level in each row, as [batch, *elements].
        undated: If the samples are at a trend's level, the epistemic uncertainty [batch] without that.
        variance: For pixels or tokens, that of the outputs round a single sample, as [batch, *grid].
        mask: For tokens, false at padding, as [batch, tokens].
        distance: How far the features of each image or text, as a whole, lie from the training examples'.
        epistemic: For classes, a closed form of the mutual information [batch], in nats.
        centre: If one sample stands for the mean probabilities of many, their mean logits [batch, classes].
    """

    samples: Tensor
    prediction: Tensor | None = None
    unexplained: Tensor | None = None
    noise: Tensor | None = None
    undated: Tensor | None = None
    variance: Tensor | None = None
    mask: Tensor | None = None
    distance: Tensor | None = None
    epistemic: Tensor | None = None
    centre: Tensor | None = None

    def like(self, other: Tensor) -> "Sampled":
        """Give the samples the device and the precision of another tensor."""
        return self._replace(samples=self.samples.to(other))

    def at(self, rows: Tensor) -> "Sampled":
        """Select some of the rows."""
        return Sampled(self.samples[:, rows], *(None if part is None else part[rows] for part in self[1:]))

    @classmethod
    def of_rows(cls, each: Sequence["Sampled"]) -> "Sampled":
        """Join what was drawn for several batches."""
        samples, *others = zip(*each, strict=True)
        return cls(torch.cat(samples, 1), *(None if part[0] is None else torch.cat(part) for part in others))

    @classmethod
    def of_targets(cls, each: Sequence["Sampled"], join: Callable[[Sequence[Tensor]], Tensor]) -> "Sampled":
        """Join what was drawn for each of several targets, before any level is put back."""
        samples, *others = list(zip(*each, strict=True))[:4]
        prediction, unexplained, noise = (
            None if part[0] is None else torch.stack(part, 1) for part in others
        )
        return cls(join(samples), prediction, None if unexplained is None else unexplained.mean(1), noise)
