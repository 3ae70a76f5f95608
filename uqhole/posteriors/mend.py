"""The mend: a Gaussian process's posterior round a trained model.

With f the posterior's mean, v the share of its prior variance a that is left, and h the model's outputs:

- A quantity is centred on h, with the variance a·v + (h − f)², which is h's expected squared error.
  For a skewed quantity that is never negative, that is worked out on a log scale.
- Logits have the variance s²·v, with one s for every model and training set, so that it falls with data and
  ignores the model's size. Their centre is such that the samples' mean probabilities are the model's own.
  Only where held-out rows clearly favour it does the centre become g·((1 − w)·h + w·T·f).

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
from uqhole.core.sampled import Sampled
from uqhole.core.seeds import generator
from uqhole.likelihoods import LIKELIHOODS
from uqhole.metrics.uncertainty import in_float64, log_mean_of, matched_logits
from uqhole.posteriors.elements import USUAL_POINTS, ElementMend
from uqhole.posteriors.logarithm import OnLogScale, log_origin, to_log_scale
from uqhole.posteriors.paths import halves
from uqhole.posteriors.prior import paired_noise
from uqhole.posteriors.process import Moments, ProcessOptions
from uqhole.posteriors.readout import LabelCost, ProcessSampler
from uqhole.posteriors.summary import summary_of
from uqhole.posteriors.views import OneTarget

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
GAINS = [2 ** (step / 4) for step in range(-8, 9)]
USUAL_SHARE = 0.5
MANY_CLASSES = 32
INPUT_POINTS, FEATURE_POINTS, POINTS_A_CLASS, MOST_USUAL_POINTS = 1000, 500, 10, 2000
FAMILIAR = 0.95  # the share of familiar rows whose probabilities are kept exactly
PRICE = 2.0  # in nats, of choosing a share and a gain on the rows that judge them
POWER = 0.25
"""The order of the mean of a classifier's samples. The plain mean of probabilities is flattened by their
spread, which the posterior's replaces; and in their geometric mean, one sample's 0 rules a class out."""

ModelAt = Callable[[Tensor], Tensor]
"""Gives the model's samples for the training rows with these indices."""


class Mend(ProcessSampler):
    """Surrounds a model of one target. Call ``fit_around``, then ``calibrate``, then ``sampled_around``.

    A given ``scale`` is the standard deviation of an output far from the data. If a quantity is never
    negative, ``zero`` is where 0 lies among its standardised targets.
    """

    keeps_prediction = True

    def __init__(
        self, options: ProcessOptions, scale: float | None = None, zero: float | None = None
    ) -> None:
        super().__init__(options)
        self.scale, self.zero = scale, zero
        self._spared: tuple[Moments, Tensor] | None = None

    def fit_around(self, batches: Pairs, model_at: ModelAt | None = None) -> None:
        """Fit to batches of features and targets.

        Given the model, it spares some rows from making inducing points. Those then have ``spared`` samples.
        """
        origin = (
            None if self.zero is None else log_origin(torch.cat([y.cpu() for _, y in batches]), self.zero)
        )
        if origin is not None:
            self.keep(log_origin=origin)
            batches = OnLogScale(batches, origin)
        rows, _, moments, spared = self.fit(batches, spares=model_at is not None)
        self._keep_probabilities(moments)
        self._spared = None
        if model_at and spared:
            self._spared = Moments(moments.mean[:spared], moments.variance[:spared]), model_at(rows[:spared])

    def spared(self) -> Sampled | None:
        """Draw the leave-one-out samples of any spared rows, which stand in for those of held-out rows."""
        if not self._spared:
            return None
        (moments, model), random = self._spared, generator(self.options.seed, "left out")
        noise = paired_noise(self.options.samples, self.options.outputs, random)
        if self.summarises:
            return self._summary(moments, noise[: len(noise) // 2].expand(len(moments.mean), -1, -1), model)
        return Sampled(self._samples(moments, noise[:, None], model), None, self.unexplained(moments))

    def calibrate(self, held_out: Iterable[Batch]) -> None:
        """Choose the centre of a classifier's logits by held-out rows' NLL.

        A batch's ``x`` is the features and the model's samples. Processes that are sharing pool their rows.
        """
        if not self.options.classes:
            return
        parts = []
        for batch in held_out:
            features, model = batch.x
            found = batch.rows, batch.y, self._outputs(model), _log_mean(model), *self.moments(features)
            parts.append([column[: batch.count].cpu() for column in found])
        rows, *columns = joined([part for each in from_each(parts) for part in each])
        labels, outputs, log_mean, mean, variance = (column[rows.argsort()] for column in columns)
        self._choose_centre(Moments(mean, variance), outputs, log_mean, labels)

    def sampled_around(self, features: Tensor, model: Tensor) -> Sampled:
        """Draw [samples, rows, outputs] round the model's samples. Any output for its noise is handed on."""
        moments, deviations, noise = self(features)
        samples, has_own_noise = (
            self._samples(moments, deviations, model),
            model.shape[-1] > self.options.outputs,
        )
        if noise is not None and "log_origin" in self:
            noise = noise * to_log_scale(self._outputs(model).to(noise.device), self["log_origin"])[1][:, 0]
        if has_own_noise:
            samples = torch.cat([samples, model[..., 1:].mean(0).to(samples).expand_as(samples)], -1)
        return Sampled(samples, None, self.unexplained(moments), None if has_own_noise else noise)

    @property
    def summarises(self) -> bool:
        """Whether ``summary_around`` applies, and is much quicker than drawing the samples."""
        return (
            (self.options.classes or 0) >= MANY_CLASSES and self.options.samples % 2 == 0 and not self.scale
        )

    def summary_around(self, features: Tensor, model: Tensor) -> Sampled:
        """Give one sample and its mutual information, which are scored as ``sampled_around``'s would be."""
        moments, functions, _ = self.functions(features)
        return self._summary(moments, halves(functions, self.options.samples, self.options.outputs), model)

    def _summary(self, moments: Moments, halves: Tensor, model: Tensor) -> Sampled:
        centre, matched = _log_mean(model), self._kept_std(moments)
        if not self["kept_variance"] > 0:
            centre, matched = self["gain"] * self._blend(moments, self._outputs(model), self["share"]), None  # type: ignore[assignment]
        found = summary_of(centre, self._variance(moments).sqrt(), halves, matched)
        return found._replace(unexplained=self.unexplained(moments))

    def _kept_std(self, moments: Moments) -> Tensor:
        # A less familiar row has the rest of its variance added, which flattens its probabilities.
        return self._variance(
            moments._replace(variance=moments.variance.minimum(self["kept_variance"]))
        ).sqrt()

    def _samples(self, moments: Moments, deviations: Tensor, model: Tensor) -> Tensor:
        outputs, variance = self._outputs(model).to(moments.mean.device), self._variance(moments)
        if not self.options.classes:
            if not self.scale:
                own, slope = outputs, torch.ones_like(outputs)
                if "log_origin" in self:
                    own, slope = to_log_scale(outputs, self["log_origin"])
                variance = (self["gain"] * slope[:, 0]).square() * (
                    variance + (own - moments.mean)[:, 0].square()
                )
            return Moments(outputs, variance).samples(deviations)
        centre, kept = self["gain"] * self._blend(moments, outputs, self["share"]), self["kept_variance"]
        if torch.compiler.is_exporting() or kept > 0:
            moves = self._kept_std(moments)[:, None]
            centre = matched_logits(_log_mean(model).to(centre.device), moves * deviations).where(
                kept > 0, centre
            )
        return Moments(centre, variance).samples(deviations)

    def _variance(self, moments: Moments) -> Tensor:
        return self.scale**2 * self.unexplained(moments) if self.scale else self.scaled(moments).variance

    def _outputs(self, model: Tensor) -> Tensor:
        return in_float64(centre_of(model, bool(self.options.classes))[:, : self.options.outputs])

    def _blend(self, moments: Moments, outputs: Tensor, share: Tensor | float) -> Tensor:
        return (outputs - outputs.mean(1, keepdim=True)).lerp(self.scaled(moments).mean, share)

    def _keep_probabilities(self, familiar: Moments) -> None:
        self.keep(share=0.0, gain=1.0, kept_variance=familiar.variance.quantile(FAMILIAR).clamp(min=1e-300))

    def _choose_centre(self, moments: Moments, outputs: Tensor, log_mean: Tensor, labels: Tensor) -> None:
        """Take the best share w and gain g, if they beat the model's NLL by more than a standard error."""
        cost, variance, found = LabelCost(labels, outputs), self._variance(moments), []
        for share in SHARES:
            blend = Moments(self._blend(moments, outputs, share), variance)
            total, gain = cost.best_factor(blend, GAINS, pull=2.0)
            found.append((total + 4 * (share - USUAL_SHARE) ** 2, share, gain, blend))
        _, share, gain, blend = min(found, key=lambda choice: choice[0])
        savings = cost.each(Moments(log_mean, 0 * variance), 1.0) - cost.each(blend, gain)
        if savings.sum() > PRICE + math.sqrt(len(savings)) * savings.std(correction=0):
            self.keep(share=share, gain=gain, kept_variance=0.0)
        else:
            self._keep_probabilities(moments)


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

    def gaps(self, z: Tensor) -> Tensor:
        return torch.stack([mend.gaps(z) for _, mend in self._each()]).mean(0)

    def _each(self) -> list[tuple[int, Any]]:
        return list(enumerate(self))

    def _target_at(self, model_at: ModelAt, index: int, rows: Tensor) -> Tensor:
        return self.split(model_at(rows)[..., index])

    def fit_around(self, batches: Pairs, model_at: ModelAt | None = None) -> None:
        for k, mend in self._each():
            mend.fit_around(OneTarget(batches, k), model_at and partial(self._target_at, model_at, k))

    def spared(self) -> Sampled | None:
        each = [mend.spared() for _, mend in self._each()]
        # They share a seed, and so spare the same rows, unless one counts copies once and another does not.
        if not (count := min(len(one.unexplained) if one else 0 for one in each)):
            return None
        each = [Sampled(one.samples[:, :count], None, one.unexplained[:count]) for one in each]
        return Sampled.of_targets(each, self.join)

    def calibrate(self, held_out: Iterable[Batch]) -> None:
        batches = list(held_out)
        for k, mend in self._each():
            mend.calibrate(b._replace(x=(b.x[0], self.split(b.x[1][..., k])), y=b.y[:, k]) for b in batches)

    def sampled_around(self, features: Tensor, model: Tensor) -> Sampled:
        each = [mend.sampled_around(features, self.split(model[..., k])) for k, mend in self._each()]
        return Sampled.of_targets(each, self.join)


def usual_points(classes: int, on_features: bool = False) -> int:
    """Choose the most inducing points of a mend, which with many classes needs some for each."""
    return max(
        FEATURE_POINTS if on_features else INPUT_POINTS, min(POINTS_A_CLASS * classes, MOST_USUAL_POINTS)
    )


def new_mend(
    data: DataDescription,
    inducing: int | None,
    samples: int,
    keep_rows: bool,
    seed: int,
    on_features: bool = False,
    scale: float | None = None,
) -> Mend | SeveralMends | ElementMend:
    """Make the mend for a trained model of this data."""
    alone = data.of_target(0) if data.targets else data
    if inducing is None:
        inducing = USUAL_POINTS if data.elements else usual_points(alone.outputs, on_features)
    options = replace(ProcessOptions.of(alone, inducing, samples, keep_rows, seed), weighting=0.5)
    if on_features:  # a classifier's grow with its confidence, so only their direction shows the input
        options = replace(options, inputs="directions" if options.classes else "vectors")
    if data.elements:
        return ElementMend(options, scale)
    if not data.targets:
        return Mend(options, scale, _zero(data))
    each = (Mend(options, scale, _zero(data.of_target(index))) for index in range(data.outputs))
    return SeveralMends(each, LIKELIHOODS[data.kind])


def _zero(data: DataDescription) -> float | None:
    return -data.target_scale[0] / data.target_scale[1] if data.nonnegative else None


def centre_of(samples: Tensor, are_logits: bool) -> Tensor:
    """Return the one output [rows, outputs] that stands for a model's samples."""
    if len(samples) == 1:
        return samples[0]
    return log_mean_of(POWER * samples.log_softmax(-1)) / POWER if are_logits else samples.mean(0)


def _log_mean(logits: Tensor) -> Tensor:
    return log_mean_of(in_float64(logits).log_softmax(-1).clamp(min=-1e300))
