"""From a Gaussian process's posterior to samples of logits or of a quantity, alone or round a trained model.

With f and a·v the posterior's mean and variance, and h the model's outputs:

- A quantity is centred on h, with the variance g²·(a·v + (h − f)²). With g = 1 that is h's expected squared
  error.
- Logits are centred on g·((1 − w)·h + w·T·f), with the variance g²·s·T²·a·v.
  The spread s adds what the model and the posterior disagree by on average. Row by row that
  would be misleading, since a network's logits stray the most where it is surest.
"""

import math

import torch
from torch import Tensor, nn

from uqhole.core.batch import Pairs
from uqhole.core.seeds import generator
from uqhole.metrics.panel import first_in_line
from uqhole.metrics.uncertainty import in_float64
from uqhole.posteriors.prior import paired_noise
from uqhole.posteriors.process import LeftOut, Moments, ProcessOptions, ProcessPosterior

TEMPERATURES = [2 ** (step / 4) for step in range(-8, 27)]
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
GAINS = [2 ** (step / 4) for step in range(-8, 7)]
SPREAD_PARTS = (1.0, 0.5, 0.25, 0.1)
USUAL_SHARE, DISAGREEMENT = 0.5, 0.25
TRIAL_SAMPLES, MOST_TRIAL_VALUES = 32, 20_000  # the latter in rows times classes
LEAD = 1e-3  # in probability, which survives rounding to float32
BISECTIONS = 20


class ProcessSampler(ProcessPosterior):
    """A given ``scale`` is the standard deviation of an output far from the data."""

    def __init__(self, options: ProcessOptions, scale: float | None = None) -> None:
        super().__init__(options)
        self.scale = scale

    def fit(self, batches: Pairs, spares: bool = False) -> LeftOut:
        """The temperature T minimises the leave-one-out NLL."""
        left_out = super().fit(batches, spares)
        self.keep(temperature=1.0, share=USUAL_SHARE, gain=1.0, spread=1.0)
        if self.options.classes:
            trial = _Trial(left_out.targets, left_out.moments.mean, self.options)
            mean, variance = left_out.moments
            self.keep(temperature=trial.best_factor(mean, variance, TEMPERATURES)[1])
        return left_out

    def set_spread(self, moments: Moments, own: Tensor, part: float = 1.0) -> None:
        """s − 1 is this part of a quarter of the variance over classes of h − T·f, in units of T²·a·v."""
        if self.options.classes:
            temperature = float(self["temperature"])
            apart = (in_float64(own).cpu() - temperature * moments.mean.cpu()).var(1, correction=0).mean()
            usual = temperature**2 * moments.variance.mean().cpu().clamp(min=1e-12)
            self.keep(spread=1 + part * DISAGREEMENT * apart / usual)

    def fit_held_out(self, moments: Moments, own: Tensor, labels: Tensor) -> None:
        """Choose the share w and the gain g by these rows' NLL, drawn towards ½ and 1 where they are few.

        The spread is lowered only while it would make that NLL worse than the model's own.
        """
        self.keep(gain=1.0)
        if not self.options.classes:
            centre, variance = self._around(moments, own)
            self.keep(gain=_likeliest_gain(centre[:, 0].cpu() - labels.cpu(), variance.cpu()))
            return
        trial = _Trial(labels, own, self.options)
        alone = trial.best_factor(own, torch.zeros(len(own)), [1.0])[0]
        for part in SPREAD_PARTS:
            self.set_spread(moments, own, part)
            found = []
            for share in SHARES:
                self.keep(share=share)
                cost, gain = trial.best_factor(*self._around(moments, own), GAINS, pull=2.0)
                found.append((cost + 4 * (share - USUAL_SHARE) ** 2, share, gain))
            if min(found)[0] <= alone:
                break
        self.keep(share=min(found)[1], gain=min(found)[2])

    def samples(self, z: Tensor, own: Tensor | None = None) -> Tensor:
        """[samples, rows, outputs], round a model's ``own`` outputs if any."""
        moments, deviations = self(z)
        return self._samples(moments, deviations, own)

    def samples_led_by(self, z: Tensor, own: Tensor, leader: Tensor | None = None) -> Tensor:
        """For a method that predicts from its samples: the model's class, or the ``leader``, leads."""
        samples = self.samples(z, own)
        if not self.options.classes:
            return samples
        return with_leader(samples, (own.argmax(1) if leader is None else leader).to(samples.device))

    def left_out_samples(self, moments: Moments, own: Tensor | None) -> Tensor:
        noise = paired_noise(
            self.options.samples, self.options.outputs, generator(self.options.seed, "left out")
        )
        return self._samples(moments, noise[:, None], own)

    def _samples(self, moments: Moments, deviations: Tensor, own: Tensor | None) -> Tensor:
        centre, variance = self._around(moments, own)
        return centre + variance.sqrt()[:, None] * deviations

    def _around(self, moments: Moments, own: Tensor | None) -> Moments:
        device = moments.mean.device
        temperature, share, gain, spread = (
            self[name].to(device) for name in ("temperature", "share", "gain", "spread")
        )
        mean, variance = temperature * moments.mean, temperature.square() * moments.variance
        if own is None:
            return Moments(mean, variance)
        own = in_float64(own).to(device)
        if self.options.classes:
            centre = gain * (own - own.mean(1, keepdim=True)).lerp(mean, share)
            variance = gain.square() * spread * variance
        else:
            centre, variance = own, gain.square() * (variance + (own - mean)[:, 0].square())
        if self.scale:
            variance = self.scale**2 * moments.variance / self["amplitude"].to(device)
        return Moments(centre, variance)


class _Trial:
    """The NLL of labels under Gaussian logits, from a few fixed draws."""

    def __init__(self, labels: Tensor, logits: Tensor, options: ProcessOptions) -> None:
        self.rows = first_in_line(torch.arange(len(labels)), max(MOST_TRIAL_VALUES // options.outputs, 500))
        labels = labels.cpu()[self.rows]
        # Platt's smoothing, which matters only while few errors show how often the next row may be wrong.
        errors = int((logits.cpu()[self.rows].argmax(1) != labels).sum())
        doubt = 1 / (len(labels) + 2) / (1 + errors)
        self.targets = (1 - doubt) * nn.functional.one_hot(
            labels, options.outputs
        ).T + doubt / options.outputs
        self.noise = paired_noise(TRIAL_SAMPLES, options.outputs, generator("trial")).float()[..., None]

    def best_factor(
        self, mean: Tensor, variance: Tensor, factors: list[float], pull: float = 0
    ) -> tuple[float, float]:
        """The least total NLL of the logits times a factor, plus pull · log² factor; and that factor."""
        mean, variance = mean.cpu()[self.rows].float(), variance.cpu()[self.rows].float()
        # Rows last, because reducing over a short last axis is several times slower.
        logits = mean.T.contiguous() + variance.sqrt() * self.noise
        logits -= logits.amax(1, keepdim=True)

        def cost(factor: float) -> tuple[float, float]:
            each = (factor * logits).clamp_(min=-30).exp_()
            nll = -(self.targets * (each / each.sum(1, keepdim=True)).mean(0).log()).sum()
            return float(nll) + pull * math.log(factor) ** 2, factor

        place = factors.index(min(map(cost, factors[::4]))[1])
        return min(map(cost, factors[max(place - 3, 0) : place + 4]))


def _likeliest_gain(errors: Tensor, variances: Tensor) -> float:
    """The g at which errors are likeliest under N(0, g² · variance + noise²), with the noise at its best."""
    noises = errors.square().mean().clamp(min=1e-18) * torch.logspace(-3, 0.25, 14)[:, None]

    def cost(gain: float) -> float:
        total = gain**2 * variances + noises
        return float((errors.square() / total + total.log()).sum(1).min()) / 2 + 2 * math.log(gain) ** 2

    return min((gain for gain in GAINS if gain >= 1), key=cost)


def with_leader(logits: Tensor, leader: Tensor) -> Tensor:
    """Logits [samples, rows, classes], with each row's ``leader`` raised until its mean probability leads."""
    own = torch.arange(logits.shape[-1], device=logits.device) == leader[:, None]
    if torch.compiler.is_exporting():  # a program cannot pick rows
        return logits + own * _raise(logits, own)
    behind = ~_leads(logits, own)[:, 0]
    if not behind.any():
        return logits
    raised = torch.zeros_like(logits[0, :, :1])
    raised[behind] = _raise(logits[:, behind], own[behind])
    return logits + own * raised


def _leads(logits: Tensor, own: Tensor) -> Tensor:
    mean = logits.softmax(-1).mean(0)
    return (mean * own).sum(-1, keepdim=True) > (1 + LEAD) * (mean * ~own).amax(-1, keepdim=True)


def _raise(logits: Tensor, own: Tensor) -> Tensor:
    """[rows, 1], by bisection from what would put the class first in every sample."""
    high = (logits.amax(-1) - (logits * own).sum(-1)).amax(0)[:, None] + 1
    low = torch.zeros_like(high)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        enough = _leads(logits + own * middle, own)
        low, high = low.where(enough, middle), middle.where(enough, high)
    return high * ~_leads(logits, own)
