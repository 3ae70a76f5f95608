"""The two samplers that need no Lightning: a mend, and a fitted Gaussian process."""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor

from uqhole.adapters.chunks import Observed
from uqhole.core.batch import Batch, Pairs
from uqhole.core.description import DataDescription
from uqhole.core.inputs import joined
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.metrics.flags import threshold_of
from uqhole.model.sampler import Sampled, Sampler
from uqhole.posteriors.process import Moments
from uqhole.posteriors.readouts import mending_sampler, process_sampler
from uqhole.storage.checkpoints import Checkpoint

FEWEST_FOR_THRESHOLD = 5
GAUSSIAN_PROCESS = "uqhole.GaussianProcess"


class Mended(Sampler):
    """A posterior round a user's trained model, which stays outside it so that nothing changes that.

    Its inputs are ``Observed``. ``on`` says whether their features are a network's, or the model's inputs.
    The ``noise`` is ``per_input`` where the trained model gives a variance of its own.
    """

    is_random = False

    def __init__(
        self,
        description: DataDescription,
        seed: int,
        on: Literal["inputs", "features"],
        inducing: int,
        samples: int,
        keep_rows: bool,
        noise: Literal["constant", "per_input"] = "constant",
    ) -> None:
        super().__init__()
        self.description, self.seed, self.noise = description, seed, noise
        self._arguments = {"on": on, "inducing": inducing, "samples": samples, "keep_rows": keep_rows}
        self.posterior = mending_sampler(description, inducing, samples, keep_rows, seed, on == "features")
        self.likelihood = LIKELIHOODS[description.kind].of(description, 1, self.noise)
        self.requires_grad_(False)

    def entry(self) -> dict[str, Any]:
        return {"class_path": "uqhole.mend", "init_args": self._arguments | {"noise": self.noise}}

    def fit(self, batches: Pairs, outputs: Tensor, has_val: bool) -> None:
        """Fit to the features and targets of rows for which the model gave these ``outputs``.

        Without validation rows, those that the posterior leaves out set the threshold.
        """
        left_out, outputs = self.posterior.fit(batches, spares=not has_val), self._standardised(outputs)
        if self.likelihood.has_noise:
            self.likelihood.set_noise(self.posterior.noise_std)
        self.posterior.set_spread(left_out.moments, outputs[left_out.rows])
        if left_out.spared >= FEWEST_FOR_THRESHOLD:
            spared = slice(left_out.spared)
            moments = Moments(*(part[spared] for part in left_out.moments))
            samples = self.posterior.left_out_samples(moments, outputs[left_out.rows[spared]])
            samples = self._with_noise(samples, torch.ones_like(samples[0]))  # which no threshold depends on
            epistemic = self.likelihood.scores(samples, None)["epistemic"]
            self.calibration.threshold = threshold_of(
                epistemic, torch.zeros(len(epistemic), dtype=torch.bool)
            )

    def fit_held_out(self, held_out: Iterable[Batch]) -> None:
        parts = [(*self.posterior.moments(b.x.features), self.baseline(b.x), b.y) for b in held_out]
        mean, variance, outputs, labels = joined(parts)
        self.posterior.fit_held_out(Moments(mean, variance), outputs, labels)

    def sample(self, x: Observed) -> Tensor:
        return self._with_noise(self.posterior.samples(x.features, self.baseline(x)), x.variance)

    def _with_noise(self, samples: Tensor, variance: Tensor) -> Tensor:
        """Append the trained model's own noise, as the outputs from which the likelihood reads that back."""
        if self.noise == "constant":
            return samples
        std = (
            variance.clamp(min=0).sqrt() / variance.new_tensor(self.description.target_scale[1])
            - Gaussian.SMALLEST_STD
        )
        std = std.clamp(min=1e-12)
        return torch.cat([samples, (std + (-(-std).expm1()).log()).expand_as(samples)], -1)  # softplus⁻¹

    def sampled(self, x: Observed) -> Sampled:
        return Sampled(self.sample(x), x.prediction)

    def baseline(self, x: Observed) -> Tensor:
        return self._standardised(x.outputs)

    def vectors(self, x: Observed) -> Tensor:
        return self.posterior.shaped(x.features)

    def _standardised(self, outputs: Tensor) -> Tensor:
        mean, std = map(outputs.new_tensor, self.description.target_scale or (0, 1))
        return (outputs - mean) / std


class FittedProcess(Sampler):
    """A stored ``GaussianProcess``, which needs only its posterior to predict."""

    is_random = False

    def __init__(self, stored: Checkpoint) -> None:
        super().__init__()
        self.description, self.seed, self._entry = stored.description, stored.seed, stored.entry
        self._dtype = torch.float64 if stored.record["float64"] else torch.float32
        options = {name: stored.entry["init_args"][name] for name in ("inducing", "samples", "keep_rows")}
        self.posterior = process_sampler(self.description, seed=self.seed, **options)
        self.network_parameters = self.posterior.options.inducing
        self.likelihood = LIKELIHOODS[self.description.kind].of(self.description, 1, self.noise)
        self.to(self._dtype).requires_grad_(False)

    @property
    def name(self) -> str:
        return "GaussianProcess"

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype

    def entry(self) -> dict[str, Any]:
        return self._entry

    def sample(self, x: Tensor) -> Tensor:
        return self.posterior.samples(x)

    def baseline(self, x: Tensor) -> Tensor:
        return self.sample(x).mean(0)


def is_plain(stored: Checkpoint) -> bool:
    """Say whether a checkpoint's model is served with no Lightning."""
    is_process = stored.entry["class_path"] == GAUSSIAN_PROCESS and not stored.description.targets
    return is_process or bool(stored.adapter)


def plain_sampler(stored: Checkpoint) -> Sampler:
    """Make the sampler of a checkpoint that ``is_plain``."""
    if stored.adapter:
        sampler: Sampler = Mended(stored.description, stored.seed, **stored.entry["init_args"])
    else:
        sampler = FittedProcess(stored)
    stored.restore(sampler)
    sampler.restore_calibration(stored.record)
    return sampler
