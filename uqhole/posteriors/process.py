"""A Gaussian process's posterior in closed form, from inducing points and one pass of sums over the data.

With Z the points, a row's coordinates are φ(x) = k(x, Z) · k(Z, Z)^−½, and with Φ those of the training rows,
A = I + ΦᵀΦ / n. The mean is f(x) = φ A⁻¹ ΦᵀY / n, and the variance is a · v(x), with
v(x) = 1 − φφᵀ + φ A⁻¹ φᵀ. If the points are the rows themselves, that is the exact posterior.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from uqhole.core.batch import Pairs
from uqhole.core.description import CHUNK, DataDescription
from uqhole.core.seeds import derive_seed, generator
from uqhole.errors import require
from uqhole.metrics.uncertainty import in_float64
from uqhole.posteriors.buffers import ExactBuffers
from uqhole.posteriors.distinct import has_copies, without_copies
from uqhole.posteriors.matern import distances, matern, spectrum, waves
from uqhole.posteriors.metric import likeliest_metric
from uqhole.posteriors.noise import noise_factor, noise_weights
from uqhole.posteriors.paths import deviations, functions_for
from uqhole.posteriors.points import OF_EACH_CLASS, RowSample, means_of_three, rows_as_points

EVIDENCE_ROWS, LEFT_OUT_ROWS = 600, 1000
MOST_POINTS, MOST_SAMPLED = 8000, 6000
SMALL_SET_POINTS = 300
SPARED = 0.2
JITTER = 1e-8
NOISES = torch.logspace(-4, 1, 21, dtype=torch.float64)


@dataclass(frozen=True)
class ProcessOptions:
    """Sets a process up for ``inputs`` that are ``columns``, ``vectors`` in one unit, or ``directions``.

    ``classes`` is None for a quantity. ``weighting`` is the power of the columns' weights.
    """

    inputs: Literal["columns", "vectors", "directions"]
    classes: int | None
    inducing: int
    samples: int
    keep_rows: bool = False
    weighting: float = 1.0
    seed: int = 0
    text: int = 0
    """How many of the last columns stand for text, and so share one weight."""

    def __post_init__(self) -> None:
        require(self.samples >= 2, f"model.samples must be at least 2, not {self.samples}.")
        require(
            1 <= self.inducing <= MOST_POINTS,
            f"model.inducing must be at least 1 and at most {MOST_POINTS:,}, not {self.inducing:,}.",
        )

    @classmethod
    def of(
        cls, data: DataDescription, inducing: int, samples: int, keep_rows: bool, seed: int
    ) -> "ProcessOptions":
        """Choose the options for a kernel on this data's inputs."""
        classes = data.outputs if data.task == "classification" else None
        inputs: Any = "columns" if len(data.shape) == 1 else "vectors"
        return cls(inputs, classes, inducing, samples, keep_rows, seed=seed, text=data.text)

    @property
    def outputs(self) -> int:
        return self.classes or 1


class Moments(NamedTuple):
    """Holds a mean [rows, outputs] and a variance [rows]."""

    mean: Tensor
    variance: Tensor

    def samples(self, deviations: Tensor) -> Tensor:
        """Shift and scale standardised deviations [samples, rows, outputs] to these moments."""
        return self.mean + self.variance.sqrt()[:, None] * deviations


class LeftOut(NamedTuple):
    """Holds what the posterior would say of some training ``rows``, had it not seen each.

    The first ``spared`` had no part in the points either, and so stand in for new rows exactly.
    """

    rows: Tensor
    targets: Tensor
    moments: Moments
    spared: int


class ProcessPosterior(ExactBuffers):
    """Fits and holds the posterior under a Matérn 3/2 kernel, on vectors z [rows, width], in float64."""

    def __init__(self, options: ProcessOptions) -> None:
        super().__init__()
        self.options = options

    @property
    def is_fitted(self) -> bool:
        return "points" in self

    @property
    def noise_std(self) -> Tensor:
        return (self["amplitude"] * self["noise"]).sqrt().float()

    def embedded(self, z: Tensor) -> Tensor:
        """Express the vectors in the kernel's lengths."""
        return (self.shaped(z) - self["centre"]) * self["scales"]

    def shaped(self, z: Tensor) -> Tensor:
        z = in_float64(z.flatten(1))
        return nn.functional.normalize(z, dim=1) if self.options.inputs == "directions" else z

    def forward(self, z: Tensor) -> tuple[Moments, Tensor, Tensor | None]:
        """Return the moments, deviations [samples, rows, outputs], and what multiplies a quantity's noise.

        The deviations have the posterior's correlations.
        """
        moments, functions, noise = self.functions(z)
        return moments, deviations(functions, self.options.samples, self.options.outputs), noise

    def functions(self, z: Tensor) -> tuple[Moments, Tensor, Tensor | None]:
        """Return the same, with the draws [rows, functions] that the deviations are made of."""
        x = self.embedded(z)
        kernel = matern(distances(x, self["points"]))
        # A prior draw, less what the data would teach it: pathwise conditioning (Wilson et al., 2020).
        functions = waves(x, self["frequencies"]) @ self["prior_weights"] + kernel @ self["corrections"]
        noise = noise_factor(kernel, self["noise_weights"]) if "noise_weights" in self else None
        return self._moments(kernel), functions, noise

    def gaps(self, z: Tensor) -> Tensor:
        """Return how far each number lies from the nearest inducing point's, squared, as [rows, width]."""
        x = self.embedded(z)
        return (x - self["points"][distances(x, self["points"]).argmin(1)]).square()

    def moments(self, z: Tensor) -> Moments:
        return self._moments(matern(distances(self.embedded(z), self["points"])))

    def _moments(self, kernel: Tensor) -> Moments:
        variance = (1 - (kernel @ self["explained"]).square().sum(1)).clamp(min=0)
        return Moments(self["offset"] + kernel @ self["coefficients"], self["amplitude"] * variance)

    def covariance(self, z: Tensor) -> Tensor:
        """Compute the posterior's covariance [rows, rows], in units of the amplitude."""
        x = self.embedded(z)
        explained = matern(distances(x, self["points"])) @ self["explained"]
        return matern(distances(x, x)).addmm_(explained, explained.T, alpha=-1)

    def _numbers(self, targets: Tensor) -> Tensor:
        """Encode targets as Y [rows, outputs]: one-hot less 1/C, or the quantity."""
        classes = self.options.classes
        return (
            nn.functional.one_hot(targets, classes).double() - 1 / classes
            if classes
            else targets.double()[:, None]
        )

    def fit(self, batches: Pairs, spares: bool = False) -> LeftOut:
        """Fit to batches of z and class indices or quantities, in two passes. The algebra is on the CPU.

        If it ``spares`` some rows from making points, they can set a threshold in the place of held-out ones.
        """
        options, device = self.options, self.get_buffer("placed").device
        size = max(min(3 * options.inducing, MOST_SAMPLED), 3 * options.inducing // 2, LEFT_OUT_ROWS)
        of_each = min(max(size // (2 * options.outputs), 3), OF_EACH_CLASS) if options.classes else 0
        how = size, of_each, derive_seed(options.seed, "rows")
        sample = RowSample.draw(batches, *how)
        require(
            sample.x.isfinite().all(),
            "The kernel's inputs are not finite. If they are a network's features, lower model.optimizer.lr.",
        )
        if has_copies(sample):
            batches = without_copies(batches)
            sample = RowSample.draw(batches, *how)
            sample = replace(sample, rows=batches.rows[sample.rows])
        self.cpu()
        self._fit_metric(sample)
        x = self.embedded(sample.x)
        spared = min(int(SPARED * sample.uniform), LEFT_OUT_ROWS) * spares
        self.keep(points=self._points(x[spared:], sample.y[spared:], sample.count - spared))
        moments = self._condition(batches, x, sample)
        self.to(device)
        some = slice(len(moments.mean))
        return LeftOut(sample.rows[some], sample.y[some], moments, spared)

    def _fit_metric(self, sample: RowSample) -> None:
        x, y = self.shaped(sample.x), self._numbers(sample.y)
        centre, units = x.mean(0), torch.ones_like(x[0])
        if are_columns := self.options.inputs == "columns":
            spreads, one_hot = (x - x[0]).std(0, correction=0), ((x == 0) | (x == 1)).all(0)
            units = spreads.where((spreads > 0) & ~one_hot, 1)
            units[len(units) - self.options.text :] = 1
        offset = torch.zeros(1) if self.options.classes else y.mean(0)
        some = slice(EVIDENCE_ROWS)
        metric = likeliest_metric(
            (x[some] - centre) / units,
            y[some] - offset,
            self.options.weighting * are_columns,
            self.options.text * are_columns,
        )
        self.keep(centre=centre, scales=metric.scales / units, offset=offset)

    def _points(self, x: Tensor, targets: Tensor, rows: int) -> Tensor:
        options = self.options
        if options.keep_rows:
            return rows_as_points(x, options.inducing)
        # Always fewer than the rows, so that those cannot be solved for.
        count = max(rows // 3, min(2 * rows // 3, SMALL_SET_POINTS), 1)
        labels = targets if options.classes else torch.zeros(len(x))
        return means_of_three(x, labels, min(count, options.inducing), generator(options.seed, "points"))

    def _condition(self, batches: Pairs, x: Tensor, sample: RowSample) -> Moments:
        """Condition on the batches, and return the leave-one-out moments of the sample's first rows."""
        points, options = self["points"], self.options
        between = matern(distances(points, points))
        between.diagonal().fill_(1 + JITTER)
        factor = torch.linalg.cholesky(between)

        def coordinates(x: Tensor) -> Tensor:
            return torch.linalg.solve_triangular(
                factor.T, matern(distances(x, points)), upper=True, left=False
            )

        gram, pull = torch.zeros_like(between), points.new_zeros(len(points), options.outputs)
        for z, targets in _evenly(batches):
            phi, y = coordinates(self.embedded(z)), self._numbers(targets) - self["offset"]
            gram.addmm_(phi.T, phi)
            pull.addmm_(phi.T, y)
        require(gram.isfinite().all(), "The kernel's inputs are not finite. Remove those examples.")
        # Along the Gram matrix's eigenvectors A is diagonal, so every noise level is cheap to try.
        strengths, axes = torch.linalg.eigh(gram)
        strengths, pull = strengths.clamp(min=0), axes.T @ pull
        whitening = torch.linalg.solve_triangular(factor.T, axes, upper=True)
        some = slice(min(sample.uniform, LEFT_OUT_ROWS))
        x, y = x[some], self._numbers(sample.y[some]) - self["offset"]
        kernel = matern(distances(x, points))
        phi = kernel @ whitening
        phi_squares = phi.square()

        def left_out(noise: float) -> tuple[Tensor, Tensor]:
            """Give residuals (yᵢ − fᵢ) / (1 − hᵢ) and variances, at the leverage hᵢ = φᵢ A⁻¹ φᵢᵀ / n."""
            leverage = (phi_squares @ (1 / (strengths + noise))).clamp(max=1 - 1e-12)
            residuals = (y - phi @ (pull / (strengths + noise)[:, None])) / (1 - leverage)[:, None]
            return residuals, (1 - phi_squares.sum(1)).clamp(min=0) + noise * leverage / (1 - leverage)

        noise = min(NOISES.tolist(), key=lambda noise: float(left_out(noise)[0].square().sum()))
        residuals, variance = left_out(noise)
        # The amplitude at which the left-out residuals are as large as the posterior expects.
        amplitude = max(float((residuals.square().mean(1) / (variance + noise)).mean()), 1e-12)
        shares, random = strengths / (strengths + noise), generator(options.seed, "paths")
        frequencies, weights = spectrum(x.shape[1], functions_for(options.samples, options.outputs), random)
        prior = whitening.T @ (waves(points, frequencies) @ weights)
        free = (1 - shares).sqrt()[:, None] * torch.randn(prior.shape, generator=random)
        self.keep(
            coefficients=whitening @ (pull / (strengths + noise)[:, None]),
            explained=whitening * shares.sqrt(),
            corrections=whitening @ (free - prior),
            frequencies=frequencies,
            prior_weights=weights,
            amplitude=amplitude,
            noise=noise,
        )
        if not options.classes:
            self.keep(noise_weights=noise_weights(kernel, between, residuals[:, 0]))
        return Moments(y - residuals + self["offset"], amplitude * variance)


def _evenly(batches: Pairs) -> Pairs:
    """Yield batches of about ``CHUNK`` on the CPU, since the sums are slow on few rows and large on many."""
    held: list[tuple[Tensor, Tensor]] = []
    for z, y in batches:
        for part in zip(z.split(CHUNK), y.split(CHUNK), strict=True):
            held.append((part[0].cpu(), part[1].cpu()))
            if sum(len(y) for _, y in held) > CHUNK // 2:
                yield torch.cat([z for z, _ in held]), torch.cat([y for _, y in held])
                held = []
    if held:
        yield torch.cat([z for z, _ in held]), torch.cat([y for _, y in held])
