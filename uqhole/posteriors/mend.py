"""The mend: a Gaussian process's posterior round a trained model.

With f and a·v the posterior's mean and variance, and h the model's outputs:

- A quantity is centred on h, with the variance g²·(a·v + (h − f)²). With g = 1 that is h's expected squared
  error.
- Logits are centred on g·((1 − w)·h + w·T·f), with the variance g²·s·T²·a·v.
  The spread s adds what the model and the posterior disagree by on average. Row by row that
  would be misleading, since a network's logits stray the most where it is surest.

The model is given by its samples [samples, rows, outputs], of which a plain model has one.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.core.batch import Batch, Pairs
from uqhole.core.description import DataDescription
from uqhole.core.inputs import joined
from uqhole.core.processes import from_each
from uqhole.core.seeds import generator
from uqhole.likelihoods import LIKELIHOODS
from uqhole.metrics.uncertainty import in_float64, log_mean_of
from uqhole.posteriors.prior import paired_noise
from uqhole.posteriors.process import Moments, ProcessOptions
from uqhole.posteriors.readout import ProcessSampler, Trial
from uqhole.posteriors.views import OneTarget

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
GAINS = [2 ** (step / 4) for step in range(-8, 7)]
SPREAD_PARTS = (1.0, 0.5, 0.25, 0.1)
USUAL_SHARE, DISAGREEMENT = 0.5, 0.25
POWER = 0.25
"""The order of the mean of a classifier's samples. The plain mean of probabilities is flattened by their
spread, which the posterior's replaces; and in their geometric mean, one sample's 0 rules a class out."""

ModelAt = Callable[[Tensor], Tensor]
"""Gives the model's samples for the training rows with these indices."""


class Mend(ProcessSampler):
    """Surrounds a model of one target. Call ``fit_around``, then ``calibrate``, then ``samples_around``.

    A given ``scale`` is the standard deviation of an output far from the data.
    """

    keeps_prediction = True

    def __init__(self, options: ProcessOptions, scale: float | None = None) -> None:
        super().__init__(options)
        self.scale = scale
        self._left_out: tuple[Tensor, Moments] | None = None
        self._spared: tuple[Moments, Tensor] | None = None

    def fit_around(self, batches: Pairs, model_at: ModelAt, spares: bool = False) -> None:
        """Fit to batches of features and targets, and to the model that was trained on them.

        If it ``spares`` rows, they take no part in the inducing points, and have ``spared_samples``.
        """
        rows, _, moments, spared = self.fit(batches, spares)
        self.keep(share=USUAL_SHARE, gain=1.0, spread=1.0)
        self._left_out = (rows, moments) if self.options.classes else None
        self.follow(model_at)
        self._spared = None
        if spared:
            self._spared = Moments(moments.mean[:spared], moments.variance[:spared]), model_at(rows[:spared])

    def spared_samples(self) -> Tensor | None:
        """Draw the leave-one-out samples of any spared rows, which stand in for those of held-out rows."""
        if not self._spared:
            return None
        (moments, model), random = self._spared, generator(self.options.seed, "left out")
        noise = paired_noise(self.options.samples, self.options.outputs, random)
        return self._samples(moments, noise[:, None], model)

    def follow(self, model_at: ModelAt) -> None:
        """Set the spread from training rows again, for a model that has trained on. Calibrating ends that."""
        if self._left_out:
            rows, moments = self._left_out
            self._set_spread(moments, self._outputs(model_at(rows)))

    def calibrate(self, held_out: Iterable[Batch]) -> None:
        """Choose the share w and the gain g by held-out rows' NLL, drawn towards ½ and 1 where they are few.

        A batch's ``x`` is the features and the model's samples. Processes that are sharing pool their rows.
        """
        parts = []
        for batch in held_out:
            found = batch.rows, batch.y, self._outputs(batch.x[1]), *self.moments(batch.x[0])
            parts.append([column[: batch.count].cpu() for column in found])
        rows, *columns = joined([part for each in from_each(parts) for part in each])
        targets, outputs, mean, variance = (column[rows.argsort()] for column in columns)
        self._left_out = None
        self.keep(gain=1.0)
        if self.options.classes:
            self._calibrate_logits(Moments(mean, variance), outputs, targets)
        else:
            centre, variance = self._around(Moments(mean, variance), outputs)
            self.keep(gain=_likeliest_gain(centre[:, 0] - targets, variance))

    def samples_around(self, features: Tensor, model: Tensor) -> Tensor:
        """Draw [samples, rows, outputs] round the model's samples. Any output for its noise is handed on."""
        moments, deviations = self(features)
        return self._samples(moments, deviations, model)

    def _samples(self, moments: Moments, deviations: Tensor, model: Tensor) -> Tensor:
        samples = self._around(moments, self._outputs(model)).samples(deviations)
        if model.shape[-1] == self.options.outputs:
            return samples
        return torch.cat([samples, model[..., 1:].mean(0).to(samples).expand_as(samples)], -1)

    def _outputs(self, model: Tensor) -> Tensor:
        return in_float64(centre_of(model, bool(self.options.classes))[:, : self.options.outputs])

    def _calibrate_logits(self, moments: Moments, outputs: Tensor, labels: Tensor) -> None:
        """Try each share and gain, and lower the spread only while the NLL is worse than the model's."""
        trial = Trial(labels, outputs)
        alone = trial.best_factor(Moments(outputs, torch.zeros(len(outputs))), [1.0])[0]
        for part in SPREAD_PARTS:
            self._set_spread(moments, outputs, part)
            found = []
            for share in SHARES:
                self.keep(share=share)
                cost, gain = trial.best_factor(self._around(moments, outputs), GAINS, pull=2.0)
                found.append((cost + 4 * (share - USUAL_SHARE) ** 2, share, gain))
            if min(found)[0] <= alone:
                break
        self.keep(share=min(found)[1], gain=min(found)[2])

    def _set_spread(self, moments: Moments, outputs: Tensor, part: float = 1.0) -> None:
        """Set s − 1 to this part of a quarter of the variance over classes of h − T·f, over T²·a·v."""
        mean, variance = self.tempered(moments)
        apart = (outputs.cpu() - mean).var(1, correction=0).mean()
        self.keep(spread=1 + part * DISAGREEMENT * apart / variance.mean().clamp(min=1e-12))

    def _around(self, moments: Moments, outputs: Tensor) -> Moments:
        mean, variance = self.tempered(moments)
        outputs = outputs.to(mean.device)
        share, gain, spread = (self[name].to(mean.device) for name in ("share", "gain", "spread"))
        if self.options.classes:
            centre = gain * (outputs - outputs.mean(1, keepdim=True)).lerp(mean, share)
            variance = gain.square() * spread * variance
        else:
            centre, variance = outputs, gain.square() * (variance + (outputs - mean)[:, 0].square())
        if self.scale:
            variance = self.scale**2 * moments.variance / self["amplitude"].to(mean.device)
        return Moments(centre, variance)


class SeveralMends(nn.ModuleList):
    """Stands for a ``Mend`` of several targets. Each needs its own, since its kernel is fitted to it."""

    keeps_prediction = True

    def __init__(self, mends: Iterable[Mend], likelihood: Any) -> None:
        super().__init__(mends)
        self.split, self.join = likelihood.split, likelihood.join

    @property
    def is_fitted(self) -> Any:
        return self[0].is_fitted

    @property
    def noise_std(self) -> Tensor:
        return torch.stack([mend.noise_std for _, mend in self._each()])

    def shaped(self, z: Tensor) -> Tensor:
        return self._each()[0][1].shaped(z)

    def _each(self) -> list[tuple[int, Any]]:
        return list(enumerate(self))

    def _target_at(self, model_at: ModelAt, index: int, rows: Tensor) -> Tensor:
        return self.split(model_at(rows)[..., index])

    def fit_around(self, batches: Pairs, model_at: ModelAt, spares: bool = False) -> None:
        for k, mend in self._each():
            mend.fit_around(OneTarget(batches, k), partial(self._target_at, model_at, k), spares)

    def spared_samples(self) -> Tensor | None:
        each = [mend.spared_samples() for _, mend in self._each()]
        # They share a seed, and so spare the same rows, unless one counts copies once and another does not.
        spared = min(0 if samples is None else samples.shape[1] for samples in each)
        return self.join([samples[:, :spared] for samples in each]) if spared else None

    def follow(self, model_at: ModelAt) -> None:
        for k, mend in self._each():
            mend.follow(partial(self._target_at, model_at, k))

    def calibrate(self, held_out: Iterable[Batch]) -> None:
        batches = list(held_out)
        for k, mend in self._each():
            mend.calibrate(b._replace(x=(b.x[0], self.split(b.x[1][..., k])), y=b.y[:, k]) for b in batches)

    def samples_around(self, features: Tensor, model: Tensor) -> Tensor:
        return self.join(
            [mend.samples_around(features, self.split(model[..., k])) for k, mend in self._each()]
        )


def new_mend(
    data: DataDescription,
    inducing: int,
    samples: int,
    keep_rows: bool,
    seed: int,
    on_features: bool = False,
    scale: float | None = None,
) -> Mend | SeveralMends:
    """Make the mend for a trained model of this data."""
    alone = data.of_target(0) if data.targets else data
    options = replace(ProcessOptions.of(alone, inducing, samples, keep_rows, seed), weighting=0.5)
    if on_features:  # a classifier's grow with its confidence, so only their direction shows the input
        options = replace(options, inputs="directions" if options.classes else "vectors")
    if not data.targets:
        return Mend(options, scale)
    return SeveralMends((Mend(options, scale) for _ in data.targets), LIKELIHOODS[data.kind])


def centre_of(samples: Tensor, are_logits: bool) -> Tensor:
    """Return the one output [rows, outputs] that stands for a model's samples."""
    if len(samples) == 1:
        return samples[0]
    return log_mean_of(POWER * samples.log_softmax(-1)) / POWER if are_logits else samples.mean(0)


def _likeliest_gain(errors: Tensor, variances: Tensor) -> float:
    """Find the g at which errors are likeliest under N(0, g² · variance + noise²), at the best noise."""
    noises = errors.square().mean().clamp(min=1e-18) * torch.logspace(-3, 0.25, 14)[:, None]

    def cost(gain: float) -> float:
        total = gain**2 * variances + noises
        return float((errors.square() / total + total.log()).sum(1).min()) / 2 + 2 * math.log(gain) ** 2

    return min((gain for gain in GAINS if gain >= 1), key=cost)
