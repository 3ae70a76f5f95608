"""From a Gaussian process's posterior, with the mean f and the variance a·v, to samples of an output."""

import math

import torch
from torch import Tensor, nn

from uqhole.core.batch import Pairs
from uqhole.core.description import DataDescription
from uqhole.core.seeds import generator
from uqhole.metrics.panel import first_in_line
from uqhole.posteriors.prior import paired_noise
from uqhole.posteriors.process import LeftOut, Moments, ProcessOptions, ProcessPosterior

USUAL_POINTS, POINTS_A_CLASS, MOST_USUAL_POINTS = 2000, 30, 4500
TEMPERATURES = [2 ** (step / 4) for step in range(-8, 27)]
TRIAL_SAMPLES, MOST_TRIAL_VALUES = 32, 20_000  # the latter in rows times classes


class ProcessSampler(ProcessPosterior):
    """Samples a quantity as the posterior has it, and logits as the posterior times a temperature T."""

    def fit(self, batches: Pairs, spares: bool = False) -> LeftOut:
        """Fit the posterior, and the temperature that minimises its leave-one-out NLL."""
        left_out = super().fit(batches, spares)
        self.keep(temperature=1.0)
        if self.options.classes:
            trial = Trial(left_out.targets, left_out.moments.mean)
            self.keep(temperature=trial.best_factor(left_out.moments, TEMPERATURES)[1])
        return left_out

    def samples(self, z: Tensor) -> Tensor:
        """Draw [samples, rows, outputs]."""
        moments, deviations = self(z)
        return self.tempered(moments).samples(deviations)

    def tempered(self, moments: Moments) -> Moments:
        temperature = self["temperature"].to(moments.mean.device)
        return Moments(temperature * moments.mean, temperature.square() * moments.variance)


def process_sampler(
    data: DataDescription, inducing: int | None, samples: int, keep_rows: bool, seed: int
) -> ProcessSampler:
    """Make the posterior of a Gaussian process on this data's inputs."""
    usual = min(max(USUAL_POINTS, POINTS_A_CLASS * data.outputs), MOST_USUAL_POINTS)
    points = usual if inducing is None else inducing
    return ProcessSampler(ProcessOptions.of(data, points, samples, keep_rows, seed))


class Trial:
    """Measures the NLL of labels under Gaussian logits, from a few fixed draws."""

    def __init__(self, labels: Tensor, logits: Tensor) -> None:
        classes = logits.shape[1]
        self.rows = first_in_line(torch.arange(len(labels)), max(MOST_TRIAL_VALUES // classes, 500))
        labels = labels.cpu()[self.rows]
        # Platt's smoothing, which matters only while few errors show how often the next row may be wrong.
        errors = int((logits.cpu()[self.rows].argmax(1) != labels).sum())
        doubt = 1 / (len(labels) + 2) / (1 + errors)
        self.targets = (1 - doubt) * nn.functional.one_hot(labels, classes).T + doubt / classes
        self.noise = paired_noise(TRIAL_SAMPLES, classes, generator("trial")).float()[..., None]

    def best_factor(self, moments: Moments, factors: list[float], pull: float = 0) -> tuple[float, float]:
        """Find the least total NLL of the logits times a factor, plus pull · log² factor; and the factor."""
        mean, variance = (part.cpu()[self.rows].float() for part in moments)
        # Rows last, because reducing over a short last axis is several times slower.
        logits = mean.T.contiguous() + variance.sqrt() * self.noise
        logits -= logits.amax(1, keepdim=True)

        def cost(factor: float) -> tuple[float, float]:
            each = (factor * logits).clamp_(min=-30).exp_()
            nll = -(self.targets * (each / each.sum(1, keepdim=True)).mean(0).log()).sum()
            return float(nll) + pull * math.log(factor) ** 2, factor

        index = factors.index(min(map(cost, factors[::4]))[1])
        return min(map(cost, factors[max(index - 3, 0) : index + 4]))
