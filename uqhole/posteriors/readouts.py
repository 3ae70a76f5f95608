"""A Gaussian process for each of several targets, behind the interface of one."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.core.batch import Pairs
from uqhole.core.description import DataDescription
from uqhole.likelihoods import LIKELIHOODS
from uqhole.posteriors.process import LeftOut, Moments, ProcessOptions
from uqhole.posteriors.readout import ProcessSampler

USUAL_POINTS, POINTS_A_CLASS, MOST_USUAL_POINTS = 2000, 30, 4500


class _Column:
    def __init__(self, batches: Pairs, place: int) -> None:
        self.batches, self.place = batches, place

    def __iter__(self) -> Any:
        return ((z, y[:, self.place]) for z, y in self.batches)


def _stacked(each: list[Moments]) -> Moments:
    return Moments(*(torch.stack(parts, 1) for parts in zip(*each, strict=True)))


class ProcessSamplers(nn.ModuleList):
    """A model's own outputs are [rows, targets], and moments have the targets as their second axis."""

    kind: Any

    def _each(self, own: Tensor, moments: Moments | None = None) -> Any:
        for place, part in enumerate(self):
            yield part, moments and Moments(*(m[:, place] for m in moments)), self.kind.widened(own[:, place])

    @property
    def is_fitted(self) -> Any:
        return self[0].is_fitted

    @property
    def noise_std(self) -> Tensor:
        return torch.stack([part.noise_std for part in self])  # type: ignore[misc]

    def shaped(self, z: Tensor) -> Tensor:
        return self[0].shaped(z)  # type: ignore[operator]

    def fit(self, batches: Pairs, spares: bool = False) -> LeftOut:
        """They share a seed, and so leave out the same rows."""
        each = [part.fit(_Column(batches, place), spares) for place, part in enumerate(self)]  # type: ignore[operator]
        return each[0]._replace(moments=_stacked([own.moments for own in each]))

    def moments(self, z: Tensor) -> Moments:
        return _stacked([part.moments(z) for part in self])  # type: ignore[operator]

    def set_spread(self, moments: Moments, own: Tensor) -> None:
        for part, its, output in self._each(own, moments):
            part.set_spread(its, output)

    def fit_held_out(self, moments: Moments, own: Tensor, labels: Tensor) -> None:
        for (part, its, output), truth in zip(self._each(own, moments), labels.T, strict=True):
            part.fit_held_out(its, output, truth)

    def _joined(self, each: Iterable[Tensor]) -> Tensor:
        return torch.stack(list(map(self.kind.narrowed, each)), -1)

    def samples(self, z: Tensor, own: Tensor) -> Tensor:
        return self._joined(part.samples(z, output) for part, _, output in self._each(own))

    def samples_led_by(self, z: Tensor, own: Tensor, leader: Tensor | None = None) -> Tensor:
        return self._joined(part.samples_led_by(z, output) for part, _, output in self._each(own))

    def left_out_samples(self, moments: Moments, own: Tensor) -> Tensor:
        return self._joined(part.left_out_samples(*given) for part, *given in self._each(own, moments))


def process_sampler(
    data: DataDescription, inducing: int | None, samples: int, keep_rows: bool, seed: int
) -> ProcessSampler:
    """Make the posterior of a Gaussian process on this data's inputs."""
    usual = min(max(USUAL_POINTS, POINTS_A_CLASS * data.outputs), MOST_USUAL_POINTS)
    points = usual if inducing is None else inducing
    return ProcessSampler(ProcessOptions.of(data, points, samples, keep_rows, seed))


def mending_sampler(
    data: DataDescription,
    inducing: int,
    samples: int,
    keep_rows: bool,
    seed: int,
    on_features: bool,
    scale: float | None = None,
) -> Any:
    """The posterior that goes round a trained model of this data."""
    if not data.targets:
        return ProcessSampler(
            ProcessOptions.of(data, inducing, samples, keep_rows, seed).for_mending(on_features), scale
        )
    options = inducing, samples, keep_rows, seed, on_features, scale
    found = ProcessSamplers(mending_sampler(data.of_target(place), *options) for place in range(data.outputs))
    found.kind = LIKELIHOODS[data.kind]
    return found
