"""The exact posterior of the infinitely wide MLP."""

import math
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from uqhole.core.seeds import generator
from uqhole.errors import notify, require
from uqhole.likelihoods.base import ClassWeight
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.methods.base.fitted import FittedMethod
from uqhole.metrics.uncertainty import in_float64
from uqhole.posteriors.hamiltonian import draw_posterior, r_hat
from uqhole.posteriors.paths import deviations, functions_for
from uqhole.posteriors.prior import Prior, through

MOST_EXAMPLES = 5000
WARM_UP = 30
WORST_R_HAT = 1.1
THINNINGS = (1, 2, 4, 8)  # the chains run this many times as long, until they agree
RANK_TOLERANCE = 1e-12
NOISES = torch.logspace(-6, 1, 351, dtype=torch.float64)  # variances, of standardised targets


class InfiniteNetwork(FittedMethod):
    """Fits a Gaussian process with a ReLU network's kernel, to at most 5,000 examples.

    Regression is a closed form. For classes, Hamiltonian Monte Carlo draws the training set's logits, and a
    new input's are Gaussian given those.

    Args:
        depth: The number of hidden layers.
        scale: The prior's scale of an output. By default 5 for logits, and 1 for a standardised quantity.
        samples: The number of draws.
        chains: The Markov chains that share them.
        noise_std: A regression's noise, in standard deviations of the target. By default from
            validation, and inside the posterior the likeliest.
        class_weight: How much each class counts in the prediction: ``balanced``, or a number a class.
    """

    inputs: Tensor
    # Turns a kernel row into coordinates, whose squares sum to the variance explained. It needs float64,
    # and is held as those bits, which no cast rounds and any device takes.
    whitening: Tensor
    draws: Tensor  # [samples, coordinates, outputs]; in regression, the mean alone
    worst_r_hat: Tensor

    def __init__(
        self,
        depth: int = 2,
        scale: float | None = None,
        samples: int = 100,
        chains: int = 4,
        noise_std: float | None = None,
        class_weight: ClassWeight = None,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.depth, self.scale, self.samples, self.chains = depth, scale, samples, chains
        self.noise_std, self.class_weight = noise_std, class_weight

    def create(self) -> None:
        for name, least in (("depth", 0), ("samples", 2), ("chains", 1)):
            self.require_at_least(least, name)
        self.require_positive("noise_std", "scale")
        size = self.description.size
        require(
            size <= MOST_EXAMPLES,
            f"InfiniteNetwork takes at most {MOST_EXAMPLES:,} training examples, not {size:,}: its time "
            "grows with their cube. Lower data.train_size, or use LangevinEnsemble or ResidualGP.",
        )
        self.prior = Prior.of(self.description.task, self.scale)

    def fit(self, x: Tensor, y: Tensor) -> None:
        self.register_buffer("inputs", x.flatten(1).clone())
        wide = in_float64(self.inputs)
        spectrum, basis = torch.linalg.eigh(self.prior.kernel(wide, wide, self.depth))
        noise = 0.0
        if isinstance(self.likelihood, Gaussian):
            spectrum, projections = spectrum.clamp(min=0), basis.T @ in_float64(y)
            noise = self.noise_std**2 if self.noise_std else likeliest_noise(spectrum, projections)
            self.likelihood.set_noise(torch.tensor(math.sqrt(noise)))
            self.likelihood.is_given = self.noise_std is not None
            spectrum, draws = spectrum + noise, (projections / (spectrum + noise).sqrt())[None, :, None]
        else:
            spanned = spectrum > RANK_TOLERANCE * spectrum[-1]  # repeated inputs add no direction
            spectrum, basis = spectrum[spanned], basis[:, spanned]
            draws = self._draw((basis * spectrum.sqrt()).to(x.dtype).to(x.device), y)
        self.register_buffer(
            "whitening", (basis / spectrum.sqrt()).contiguous().view(torch.int64).to(x.device)
        )
        self.register_buffer("draws", draws.to(x.dtype).to(x.device))
        self._draw_paths(wide, basis / spectrum.sqrt(), noise)

    def _draw_paths(self, x: Tensor, whitening: Tensor, noise: float) -> None:
        """Draw functions from the prior, and keep what they would have the training set observe."""
        random, count = generator(self.seed, "paths"), functions_for(self.samples, self.outputs)
        layers = self.prior.wide_layers(x.shape[1], self.depth, count, random)
        for index, layer in enumerate(layers):  # as bits too
            self.register_buffer(f"path_layer_{index}", layer.view(torch.int32).to(self.inputs.device))
        observed = through(layers, x) + math.sqrt(noise) * torch.randn(len(x), count, generator=random).to(x)
        self.register_buffer(
            "path_coordinates", (whitening.T @ observed).view(torch.int64).to(self.inputs.device)
        )

    def _deviations(self, x: Tensor, coordinates: Tensor) -> Tensor:
        """Draw [samples, rows, outputs] by pathwise conditioning (Wilson et al., 2020)."""
        layers = [self.get_buffer(f"path_layer_{n}").view(torch.float32) for n in range(self.depth + 1)]
        learnt = coordinates @ self.get_buffer("path_coordinates").to(x.device).view(torch.float64)
        return deviations(through(layers, x) - learnt, self.samples, self.outputs)

    def _draw(self, factor: Tensor, y: Tensor) -> Tensor:
        each = max(math.ceil(self.samples / self.chains), 25)  # fewer would not show whether the chains agree
        chains = draw_posterior(factor, y, self.outputs, self.chains, WARM_UP)
        drawn: list[Tensor] = []
        for thinning in THINNINGS:
            drawn += islice(chains, each * thinning - len(drawn))
            draws = torch.stack(drawn[::-thinning][::-1])
            # Nearly the worst: among thousands of logits, the very worst is so by chance.
            found = r_hat(factor[:500] @ draws).nan_to_num(math.inf)
            if (worst := found.flatten().quantile(0.9, interpolation="lower")) <= WORST_R_HAT:
                break
        self.register_buffer("worst_r_hat", worst)
        if worst > WORST_R_HAT:
            notify(
                f"InfiniteNetwork's chains disagree: R̂ is {worst:.2f}, above {WORST_R_HAT}. "
                "Raise model.samples."
            )
        return draws.flatten(0, 1)[-self.samples :].clone()

    def diagnostics(self) -> dict[str, float]:
        return {"r_hat": float(self.worst_r_hat)} if hasattr(self, "worst_r_hat") else {}

    def sample(self, x: Tensor) -> Tensor:
        require(hasattr(self, "draws"), "This InfiniteNetwork is not trained. Fit it, or give a ckpt_path.")
        wide = in_float64(x.flatten(1))
        whitening = self.whitening.to(wide.device).view(torch.float64)
        coordinates = self.prior.kernel(wide, in_float64(self.inputs), self.depth) @ whitening
        left = (self.prior.variance(wide, self.depth) - coordinates.square().sum(1)).clamp(min=0)
        means = torch.einsum("bn,snc->sbc", coordinates.to(self.draws.dtype), self.draws.to(wide.device))
        return (means + left.sqrt()[:, None] * self._deviations(wide, coordinates)).to(x.dtype).to(x.device)


def likeliest_noise(spectrum: Tensor, projections: Tensor) -> float:
    """Find the σ² at which y ~ N(0, K + σ²·I) is likeliest, from K's eigenvalues and y along its axes."""
    variances = spectrum + NOISES.to(spectrum.device)[:, None]
    return float(NOISES[int((variances.log() + projections.square() / variances).sum(1).argmin())])
