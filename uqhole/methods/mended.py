"""The method inside ``uqhole.mend``'s models.

The trained model stays outside it, so that nothing changes that.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from uqhole.core.batch import Batch, Pairs
from uqhole.core.description import DataDescription
from uqhole.core.inputs import joined
from uqhole.errors import UserError
from uqhole.methods.base.capabilities import Capabilities
from uqhole.methods.base.fitted import FittedMethod
from uqhole.metrics.flags import threshold_of
from uqhole.posteriors.process import Moments
from uqhole.posteriors.readouts import mending_sampler

FEWEST_FOR_THRESHOLD = 5


class Observed(NamedTuple):
    """What the kernel sees [rows, width], and the trained model's logits or quantity [rows, outputs]."""

    features: Tensor
    outputs: Tensor


def standardised(outputs: Tensor, description: DataDescription) -> Tensor:
    """A trained model's quantities, in the units of the targets."""
    mean, std = map(outputs.new_tensor, description.target_scale or (0, 1))
    return (outputs - mean) / std


class Mended(FittedMethod):
    """Its inputs are ``Observed``.

    ``on`` says whether their features are a network's, or the model's inputs.
    """

    capabilities = Capabilities(finds_noise=True)
    is_random, takes_several_targets = False, True

    def __init__(
        self, on: Literal["inputs", "features"], inducing: int, samples: int, keep_rows: bool
    ) -> None:
        super().__init__()
        self.on, self.inducing, self.samples, self.keep_rows = on, inducing, samples, keep_rows

    def create(self) -> None:
        options = self.inducing, self.samples, self.keep_rows, self.seed
        self.posterior = mending_sampler(self.description, *options, self.on == "features")

    def fit(self, x: Any, y: Tensor) -> None:
        raise UserError("A mended model is not fitted again. Call uqhole.mend.")

    def fit_around(self, batches: Pairs, outputs: Tensor, has_val: bool) -> None:
        """To the features and targets of rows for which the model gave these ``outputs``.

        Without validation rows, those that the posterior leaves out set the threshold.
        """
        left_out = self.posterior.fit(batches, spares=not has_val)
        if self.likelihood.has_noise:
            self.likelihood.set_noise(self.posterior.noise_std)
        self.posterior.set_spread(left_out.moments, outputs[left_out.rows])
        if left_out.spared >= FEWEST_FOR_THRESHOLD:
            spared = slice(left_out.spared)
            moments = Moments(*(part[spared] for part in left_out.moments))
            samples = self.posterior.left_out_samples(moments, outputs[left_out.rows[spared]])
            epistemic = self.likelihood.scores(samples, None)["epistemic"]
            self.threshold = threshold_of(epistemic, torch.zeros(len(epistemic), dtype=torch.bool))

    def fit_held_out(self, held_out: Iterable[Batch]) -> None:
        parts = [(*self.posterior.moments(batch.x.features), batch.x.outputs, batch.y) for batch in held_out]
        mean, variance, outputs, labels = joined(parts)
        self.posterior.fit_held_out(Moments(mean, variance), outputs, labels)

    def sample(self, x: Observed) -> Tensor:
        return self.posterior.samples(*x)

    def baseline(self, x: Observed) -> Tensor:
        return x.outputs
