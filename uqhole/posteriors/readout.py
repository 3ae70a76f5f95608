"""From a Gaussian process's posterior, with the mean f and the variance a·v, to samples of an output."""

import math

import torch
from torch import Tensor, nn

from uqhole.core.batch import Pairs
from uqhole.core.description import DataDescription
from uqhole.core.sampled import Sampled
from uqhole.core.seeds import generator
from uqhole.metrics.panel import first_in_line
from uqhole.posteriors.prior import paired_noise
from uqhole.posteriors.process import LeftOut, Moments, ProcessOptions, ProcessPosterior

USUAL_POINTS, POINTS_A_CLASS, MOST_USUAL_POINTS = 2000, 30, 4500
LOGIT_SCALE = 3.0  # a logit's standard deviation far from the data
TEMPERATURES = [2 ** (step / 4) for step in range(-8, 27)]
SPAN = 30  # of the logits, beyond which a class is as good as ruled out
TRIAL_SAMPLES, MOST_TRIAL_VALUES = 32, 20_000  # the latter in rows times classes


class ProcessSampler(ProcessPosterior):
    """Samples a quantity as the posterior has it, and logits with the mean T·f and the variance s²·v.

    The prior's scale s is the same for every training set, so that the variance falls with data.
    """

    def fit(self, batches: Pairs, spares: bool = False) -> LeftOut:
        """Fit the posterior, and the temperature T that minimises its leave-one-out NLL."""
        left_out = super().fit(batches, spares)
        self.keep(
            temperature=1.0, prior_variance=LOGIT_SCALE**2 if self.options.classes else self["amplitude"]
        )
        if self.options.classes:
            cost = LabelCost(left_out.targets, left_out.moments.mean)
            self.keep(temperature=cost.best_factor(self.scaled(left_out.moments), TEMPERATURES)[1])
        return left_out

    def sampled(self, z: Tensor) -> Sampled:
        """Draw [samples, rows, outputs]."""
        moments, deviations, noise = self(z)
        return Sampled(self.scaled(moments).samples(deviations), None, self.unexplained(moments), noise)

    def unexplained(self, moments: Moments) -> Tensor:
        """Return v [rows], the share of the prior's variance that the training rows leave."""
        return moments.variance / self["amplitude"].to(moments.variance.device)

    def scaled(self, moments: Moments) -> Moments:
        """Turn the posterior's moments into an output's."""
        temperature, prior = (
            self[name].to(moments.mean.device) for name in ("temperature", "prior_variance")
        )
        return Moments(temperature * moments.mean, prior * self.unexplained(moments))


def process_sampler(
    data: DataDescription, inducing: int | None, samples: int, keep_rows: bool, seed: int
) -> ProcessSampler:
    """Make the posterior of a Gaussian process on this data's inputs."""
    usual = min(max(USUAL_POINTS, POINTS_A_CLASS * data.outputs), MOST_USUAL_POINTS)
    points = usual if inducing is None else inducing
    return ProcessSampler(ProcessOptions.of(data, points, samples, keep_rows, seed))


class LabelCost:
    """Measures the NLL of labels under Gaussian logits, from a few fixed draws."""

    def __init__(self, labels: Tensor, logits: Tensor) -> None:
        classes = logits.shape[1]
        self.rows = first_in_line(torch.arange(len(labels)), max(MOST_TRIAL_VALUES // classes, 500))
        labels = labels.cpu()[self.rows]
        # Platt's smoothing, which matters only while few errors show how often the next row may be wrong.
        errors = int((logits.cpu()[self.rows].argmax(1) != labels).sum())
        doubt = 1 / (len(labels) + 2) / (1 + errors)
        self.targets = (1 - doubt) * nn.functional.one_hot(labels, classes) + doubt / classes
        self.noise = paired_noise(TRIAL_SAMPLES, classes, generator("trial")).float()

    def each(self, moments: Moments, factor: float) -> Tensor:
        """Return each row's NLL when the mean is multiplied by a factor."""
        return self._each(*self._parts(moments), factor)

    def _parts(self, moments: Moments) -> tuple[Tensor, Tensor]:
        """Give the mean, and exp(moves) as [rows, samples, classes], which no factor changes."""
        mean, variance = (part.cpu()[self.rows].float() for part in moments)
        return mean, _exponentials(variance.sqrt()[:, None, None] * self.noise)

    def _each(self, mean: Tensor, weights: Tensor, factor: float) -> Tensor:
        own = _exponentials(factor * mean)[:, None]
        probabilities = own * ((own @ weights.mT).reciprocal() @ weights) / TRIAL_SAMPLES
        return -(self.targets * probabilities[:, 0].clamp(min=math.exp(-SPAN)).log()).sum(1)

    def best_factor(self, moments: Moments, factors: list[float], pull: float = 0) -> tuple[float, float]:
        """Find the least total NLL with the mean times a factor, plus pull · log² factor; and that factor."""
        parts = self._parts(moments)

        def cost(factor: float) -> tuple[float, float]:
            return float(self._each(*parts, factor).sum()) + pull * math.log(factor) ** 2, factor

        index = factors.index(min(map(cost, factors[::4]))[1])
        return min(map(cost, factors[max(index - 3, 0) : index + 4]))


def _exponentials(logits: Tensor) -> Tensor:
    return logits.sub_(logits.amax(-1, keepdim=True)).clamp_(min=-40).exp_()  # two multiply within float32
