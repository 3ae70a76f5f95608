"""What pixels and tokens share: so many elements that only each example's sums are kept."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from uqhole.core.heap import maps_tidier
from uqhole.core.sampled import Sampled
from uqhole.likelihoods.base import numpy_columns
from uqhole.likelihoods.elements import Elements, masked_mean
from uqhole.metrics.ranking import aurc
from uqhole.metrics.summaries import UNCERTAINTIES, is_close, summarise_uncertainty
from uqhole.metrics.uncertainty import Scores, in_float64

PANEL = 256  # elements of each example, whose samples stand for all in the shuffle and the promise
FACTORS = (1 / 30, 30.0)
USUAL_SPREAD, SMALLEST = 0.7, 1e-3


class Dense(Elements):
    """Scores samples [samples, batch, outputs, *grid] an example at a time, and in float32.

    A row's uncertainties are the mean of its elements'. Its ``quality`` is the expected value of the
    ``measure``, and its ``error`` is 1 less the true value, or NaN if no element has a label. Targets are a
    sequence of grids. They may have other sizes than the samples, which are then interpolated.

    The probabilities give a plain estimate of the quality, which is too high on unfamiliar inputs. Its
    shortfall is therefore stretched by factor · max(1, u / usual), where u is a posterior's mean variance, or
    else the epistemic uncertainty. Held-out examples set the ``factor`` and the ``usual`` value.
    """

    measure: ClassVar[str]

    @abstractmethod
    def element_maps(self, samples: Tensor, variance: Tensor | None, size: Sequence[int]) -> Scores:
        """Give one example's elements their predictions and uncertainties, on a grid of this size."""

    @abstractmethod
    def _sums(self, maps: Scores) -> Scores:
        """Sum up an example's predictions, from maps with one axis of elements."""

    @abstractmethod
    def _judged(self, maps: Scores, targets: Tensor) -> Scores:
        """Compare those with the targets, of which there may be none."""

    def _plain(self, scores: Scores) -> Tensor:
        return scores["plain"]

    @abstractmethod
    def _stretched(self, plain: Tensor, stretch: Tensor) -> Tensor:
        """Return the quality whose shortfall is the plain estimate's, times the stretch."""

    @abstractmethod
    def _summary(self, scores: Scores) -> dict[str, Tensor]:
        """Compute the metrics over the elements, from rows that all have labels."""

    @abstractmethod
    def _panel(self, samples: Tensor, variance: Tensor | None) -> Tensor:
        """Export samples [samples, batch, outputs, elements], or draw them if they have a variance."""

    def nll(self, outputs: Tensor, targets: Tensor, mask: Tensor | None = None) -> Tensor:
        """Average each example's labelled elements, and then the batch."""
        targets = targets.flatten(3 - outputs.dim()).expand(*outputs.shape[:2], -1)
        counts = self.is_labelled(targets)
        each = self.element_nll(outputs.flatten(3), targets.where(counts, 0))
        return masked_mean(each.flatten(0, 1), counts.flatten(0, 1)).view(outputs.shape[:2]).mean(1)

    def maps(self, sampled: Sampled, index: int, size: Sequence[int] | None = None) -> Scores:
        """Return one example's ``element_maps``, by default on the samples' own grid."""
        variance = None if sampled.variance is None else sampled.variance[index]
        return self.element_maps(sampled.samples[:, index], variance, size or sampled.samples.shape[3:])

    def scores(self, samples: Tensor, targets: Any, *_: Any, **__: Any) -> Scores:
        return self.rows(Sampled(samples), targets)

    def rows(self, sampled: Sampled, targets: Any) -> Scores:
        count = sampled.samples.shape[1]
        if not torch.compiler.is_exporting():
            maps_tidier.add(sampled.samples.nbytes)
        each = [self._row(sampled, i, None if targets is None else targets[i]) for i in range(count)]
        scores = {name: in_float64(torch.stack([row[name] for row in each])) for name in each[0]}
        scores |= {} if sampled.distance is None else {"distance": sampled.distance.to(scores["total"])}
        return scores | self.quality(scores)

    def _row(self, sampled: Sampled, index: int, targets: Tensor | None) -> Scores:
        maps, mask = self.maps(sampled, index), None if sampled.mask is None else sampled.mask[index]
        if sampled.variance is not None:
            maps["unexplained"] = sampled.variance[index]
        flat = within(maps, mask)
        row = {name: flat[name].mean() for name in (*UNCERTAINTIES, "unexplained") if name in flat}
        row |= self._sums(flat)
        if targets is None:
            return row
        targets = targets.to(sampled.samples.device)
        if targets.shape != maps["total"].shape:
            maps = self.maps(sampled, index, targets.shape)
        counts = self.is_labelled(targets) if mask is None else self.is_labelled(targets) & mask
        flat = within(maps | {"targets": targets}, counts)
        return row | self._judged(flat, flat["targets"])

    def exported(self, sampled: Sampled) -> Tensor:
        """Give the samples of the same few elements of each example, spread evenly over it."""
        samples, variance = sampled.samples.flatten(3), sampled.variance
        mask = torch.ones_like(samples[0, :, 0], dtype=torch.bool) if sampled.mask is None else sampled.mask
        ranks = mask.flatten(1).cumsum(1)
        turns = (torch.arange(PANEL, device=ranks.device) * 2654435769 % 2**32 * ranks[:, -1:]) >> 32
        places = torch.searchsorted(ranks, turns + 1).clamp(max=ranks.shape[1] - 1)
        variance = None if variance is None else variance.flatten(1).gather(1, places)
        return self._panel(samples.take_along_dim(places[None, :, None], 3).float(), variance)

    def quality(self, scores: Scores, factor: float | None = None) -> Scores:
        """Estimate each row's ``quality``, with the ``spread`` of its true shortfall's logarithm."""
        own, doubt = self.calibration, scores.get("unexplained", scores["epistemic"])
        strangeness = (doubt / (own.get("usual") or math.inf)).clamp(min=1)
        quality = self._stretched(self._plain(scores), (factor or own.get("factor", 1.0)) * strangeness)
        # A network can be sure of every pixel of an image that is far off, which leaves nothing to stretch.
        far = (scores.get("distance", 0 * doubt) / (own.get("distance") or math.inf)).sqrt()
        most = self._stretched(torch.full_like(doubt, own.get("plain", 0.9)), strangeness.maximum(far) - 1)
        return {
            "quality": quality.minimum(most.clamp(min=0)),
            "spread": torch.full_like(doubt, own.get("spread", USUAL_SPREAD)),
        }

    def calibrate(self, exported: Tensor | None, labels: Tensor | None = None) -> None:
        self.calibration = {}

    def calibrate_rows(self, scores: Scores) -> Scores:
        """Make the mean quality right for these held-out rows, and return their scores that this changes."""
        from scipy.optimize import minimize_scalar  # slow to import

        usual = {
            "usual": scores.get("unexplained", scores["epistemic"]),
            "plain": self._plain(scores).clamp(max=0.99),
        }
        usual |= {"distance": scores["distance"].max()} if "distance" in scores else {}  # it has a long tail
        self.calibration = {name: float(values.median()) for name, values in usual.items()} | self.calibration
        if "error" in scores and len((known := labelled(scores))["error"]):

            def bias(log_factor: float) -> float:
                expected = self.quality(known, math.exp(log_factor))["quality"]
                return abs(float((expected + known["error"] - 1).mean()))

            factor = math.exp(minimize_scalar(bias, bounds=tuple(map(math.log, FACTORS)), method="bounded").x)
            ratios = _log(known["error"]) - _log(1 - self.quality(known, factor)["quality"])
            self.calibration |= {"factor": factor, "spread": max(float(ratios.std(correction=0)), 0.1)}
        return self.quality(scores)

    @classmethod
    def risk(cls, scores: Scores, tolerance: Any) -> Tensor:
        """Return the chance that the true quality is under the tolerance, if its shortfall is log-normal."""
        excess = (1 - scores["quality"]).clamp(min=1e-12).log() - math.log(1 - tolerance)
        return ((scores["spread"] / 2 - excess / scores["spread"]) / math.sqrt(2)).erfc() / 2

    @classmethod
    def is_wrong(cls, scores: Scores, tolerance: Any) -> Tensor:
        return 1 - scores["error"] < tolerance

    def bounded(self, scores: Scores) -> Scores:
        return scores

    def summarise(self, scores: Scores) -> dict[str, Tensor]:  # type: ignore[override]
        errors = (known := labelled(scores))["error"]
        return {
            self.measure: 1 - errors.mean(),
            "quality": known["quality"].mean(),
            **self._summary(known),
            **summarise_uncertainty(known, is_close(errors)),
            "aurc": aurc(known["epistemic"], errors),
            "aurc_quality": aurc(-known["quality"], errors),
        }

    def columns(self, scores: Scores, classes: Sequence[Any] | None) -> dict[str, Any]:  # type: ignore[override]
        return numpy_columns(scores, "quality", *UNCERTAINTIES, "error")


def within(maps: Scores, mask: Tensor | None) -> Scores:
    """Give each map one last axis, of the elements in the mask."""
    axes = maps["total"].dim()
    if mask is None or (not torch.compiler.is_exporting() and mask.all()):
        return {name: values.flatten(-axes) for name, values in maps.items()}
    places = mask.flatten().nonzero()[:, 0]
    return {name: values.flatten(-axes)[..., places] for name, values in maps.items()}


def labelled(scores: Scores) -> Scores:
    """Keep the rows that have a label for some element."""
    known = ~scores["error"].isnan()
    return {name: column[known.to(column.device)] for name, column in scores.items()}


def _log(shortfall: Tensor) -> Tensor:
    return shortfall.clamp(min=SMALLEST).log()
