"""The mend of a network with an output for each pixel or token.

Each element is a row of the Gaussian process, with the features that the last layer sees there. There are too
many to sample, so the model's outputs stay as they are, and gain only the posterior's variance. A change of
stain or of light leaves each element familiar, so each example also gets a distance of its own.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from uqhole.core.batch import Pairs
from uqhole.core.grids import resized
from uqhole.core.heap import maps_tidier
from uqhole.core.sampled import Sampled
from uqhole.core.seeds import generator
from uqhole.metrics.uncertainty import in_float64, log_mean_of
from uqhole.posteriors.matern import distances, matern
from uqhole.posteriors.process import ProcessOptions
from uqhole.posteriors.readout import ProcessSampler

USUAL_POINTS = 200
DRAWN = 128  # elements of each training example
MOST_PLACES = 8192  # of an image, at which the variance is worked out; it is interpolated between them
MOST_AXES, RIDGE = 64, 1e-3
BLOCK = 1024  # places at a time, so that their kernel stays in the cache


class ElementMend(ProcessSampler):
    """Surrounds a model whose features are [batch, width, *grid]. A ``scale`` is as for ``Mend``."""

    def __init__(self, options: ProcessOptions, scale: float | None = None) -> None:
        super().__init__(options)
        self.scale = scale

    def fit_around(self, batches: Pairs, summaries: Tensor) -> None:
        """Fit to the examples' ``drawn_elements``, and to their ``summaries_of``.

        The summaries get a Gaussian with a few principal axes, and one variance across all the others. The
        axes are far fewer than the examples, so that they give back none of those.
        """
        self.fit(batches)
        spread, centre = torch.std_mean(summaries.cpu().double(), 0)
        spread = spread + 0.01 * spread.mean() + 1e-12
        z = (summaries.cpu() - centre) / spread
        _, values, axes = torch.linalg.svd(z, full_matrices=False)
        variances, count = values.square() / len(z), min(len(z) // 3, MOST_AXES)
        rest = variances[count:].sum() / max(z.shape[1] - count, 1)
        self.keep(
            summary_centre=centre,
            summary_spread=spread,
            axes=axes[:count],
            along=variances[:count] + RIDGE,
            across=rest + RIDGE,
        )

    def distance(self, summaries: Tensor, lengths: Tensor) -> Tensor:
        """Compute the squared Mahalanobis distance [examples] of summaries from the training examples'.

        It is multiplied by the root of each text's length, since a short text's summary scatters more.
        """
        z = (in_float64(summaries) - self["summary_centre"]) / self["summary_spread"]
        along = z @ self["axes"].T
        across = (z - along @ self["axes"]).square().sum(1) / self["across"]
        return ((along.square() / self["along"]).sum(1) + across) * lengths.to(z).sqrt()

    def variance(self, z: Tensor) -> Tensor:
        """Compute the variance [rows] of the outputs at these features [rows, width], in float32."""
        names = "centre", "scales", "points", "explained"
        centre, scales, points, explained = (self[name].float().to(z.device) for name in names)
        z = nn.functional.normalize(z.float(), dim=1) if self.options.inputs == "directions" else z.float()
        z = (z - centre) * scales
        kernels = (
            matern(distances(x, points)) for x in ([z] if torch.compiler.is_exporting() else z.split(BLOCK))
        )
        left = 1 - torch.cat([(kernel @ explained).square_().sum(1) for kernel in kernels])
        return left.clamp_(min=0) * (self.scale**2 if self.scale else self["prior_variance"].to(left))

    def sampled_around(self, features: Tensor, model: Tensor, mask: Tensor | None = None) -> Sampled:
        """Give the mean of the model's samples [samples, batch, outputs, *grid], with its variance."""
        grid = features.shape[2:]
        coarse = list(grid)
        if len(grid) > 1:
            step = max(math.prod(grid) / MOST_PLACES, 1) ** (1 / len(grid))
            coarse = [max(round(side / step), 1) for side in grid]
        each = [self.variance(resized(own, coarse, False).flatten(1).T).view(coarse) for own in features]
        if len(model) > 1:
            model = (log_mean_of(model.log_softmax(2)) if self.options.classes else model.mean(0))[None]
        variance, distance = (
            resized(torch.stack(each), model.shape[3:]),
            self.distance(summaries_of(features, mask), lengths_of(model[0], mask)),
        )
        return Sampled(model, variance=variance, mask=mask, distance=distance)


def lengths_of(outputs: Tensor, mask: Tensor | None) -> Tensor:
    """Count each text's tokens. An image counts as 1."""
    if outputs.dim() > 3:
        return torch.ones(len(outputs))
    return torch.full([len(outputs)], outputs.shape[2]) if mask is None or not len(mask) else mask.sum(1)


def summaries_of(features: Tensor, mask: Tensor | None = None) -> Tensor:
    """Give each feature's mean and root mean square over an example's elements, as [batch, 2 · width]."""
    flat, fits = features.flatten(2).float(), mask is not None and mask.shape == features[:, 0].shape
    weights = mask.flatten(1).to(flat) if mask is not None and fits else torch.ones_like(flat[:, 0])
    weights = (weights / weights.sum(1, keepdim=True).clamp(min=1))[..., None]
    return torch.cat([flat @ weights, (flat.square() @ weights).sqrt()], 1)[..., 0]


def drawn_elements(features: Tensor, targets: Tensor, *stream: int | str) -> tuple[Tensor, Tensor]:
    """Draw some labelled elements of one example: their features [rows, width], and their targets."""
    maps_tidier.add(features.nbytes)
    flat = resized(targets, features.shape[1:], smooth=False).flatten()
    places = (flat.isfinite() if flat.is_floating_point() else flat >= 0).nonzero()[:, 0]
    order = torch.randperm(len(places), generator=generator(*stream))
    places = places[order[:DRAWN].to(places.device)]
    flat = flat[places] if flat.is_floating_point() else flat[places].long()
    return features.flatten(1)[:, places.to(features.device)].T.float().contiguous(), flat


def each_example(batches: Iterable[tuple[Tensor, Sequence[Tensor] | Tensor]], seed: int) -> Pairs:
    """Yield the ``drawn_elements`` of each example that has any."""
    examples = (pair for features, targets in batches for pair in zip(features, targets, strict=True))
    drawn = (drawn_elements(*pair, seed, "elements", index) for index, pair in enumerate(examples))
    return (pair for pair in drawn if len(pair[1]))
