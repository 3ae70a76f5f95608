"""A trained model's mean prediction, with a Gaussian process's posterior variance around it."""

import math
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn

from uqhole.batch import Pairs
from uqhole.description import DataDescription
from uqhole.errors import require
from uqhole.methods.base import Method
from uqhole.methods.capabilities import Capabilities
from uqhole.methods.ensemble import DeepEnsemble
from uqhole.methods.evidence import likeliest
from uqhole.methods.post_training import Concluding
from uqhole.metrics.uncertainty import in_float64, log_mean_of
from uqhole.nn.buffers import load_any_shape
from uqhole.nn.likelihoods import Gaussian
from uqhole.nn.members import StackedLinear
from uqhole.nn.modes import evaluating, uncompiled
from uqhole.nn.prior import Prior, paired_noise
from uqhole.seeds import generator

DEPTH = 2
LOGIT_NOISE = 4.0  # the variance with which one label pins a logit down: 1 / p(1 − p) at p = ½
POWER = 0.25
"""The order of the mean over the model's probabilities. Their plain mean is flattened by its own spread,
which the kernel's replaces; and in their geometric mean, one sample's 0 rules a class out."""
RANK_TOLERANCE = 1e-6


class ResidualGP(Concluding, DeepEnsemble):
    """Each sample is the model's mean output, plus noise with the variance that a kernel leaves there.

    The model is an ensemble that trains as usual, or has your weights; or it is a finished run's.

    Args:
        samples: The number of draws.
        on: Whether the kernel acts on the ``inputs``, or on the ``features`` that the last layer sees.
        inducing: How many training inputs span the kernel. Every one counts, whatever this is.
        scale: The standard deviation of an output far from the data. By default 5 for logits; for a
            quantity, the likeliest under the training targets.
        mends: Makes the method of a finished run. ``--ckpt_path`` sets this.
    """

    points: Tensor
    explained: Tensor  # the variance that the data removes at x is ‖k(x, points) · explained‖²
    units: Tensor  # what the kernel's inputs are divided by, and what the kernel is multiplied by

    capabilities = Capabilities(weights="kept", mends=True, finds_noise=True, plain_loss=True)
    posterior_options = ("scale",)
    untyped_options = ("mends",)

    def __init__(
        self,
        samples: int = 40,
        on: Literal["inputs", "features"] = "inputs",
        inducing: int = 1000,
        scale: float | None = None,
        mends: Callable[[], Method] | None = None,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.samples, self.on, self.inducing, self.scale, self.mends = samples, on, inducing, scale, mends
        self.register_load_state_dict_pre_hook(load_any_shape)

    def create(self) -> None:
        for name, least in (("samples", 2), ("inducing", 1)):
            value = getattr(self, name)
            require(value >= least, f"model.{name} must be at least {least}, not {value}.")
        self.prior = Prior.of(self.description.task, self.scale)
        if self.mends:
            self.mended = self.mends()
            self.mended.build(self.description, self.seed)
            self.mended.requires_grad_(False)
        else:
            super().create()
        with torch.no_grad(), evaluating(self):
            width = self._kernel_inputs(torch.zeros(2, *self.description.shape)).shape[1]
        self._make_room(width)
        self.register_buffer("units", torch.ones(2))

    def _make_room(self, width: int) -> None:
        count = min(self.inducing, self.description.size)
        self.register_buffer("points", torch.zeros(count, width))
        self.register_buffer("explained", torch.zeros(count, count))

    def adapt(self) -> None:
        super().adapt()
        if len(self.points) != min(self.inducing, self.description.size):
            self._make_room(self.points.shape[1])
            self.to(self.units)

    def build(self, description: DataDescription, seed: int = 0) -> None:
        super().build(description, seed)
        if self.mends:
            self.network_parameters, self.likelihood = self.mended.network_parameters, self.mended.likelihood

    @property
    def outputs(self) -> int:
        return self.mended.outputs if self.mends else super().outputs

    def configure_optimizers(self) -> Any:
        require(
            not self.mends, "A ResidualGP that mends a run has nothing to train. Give that run as ckpt_path."
        )
        return super().configure_optimizers()

    def sample(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False) if not x.is_meta else nullcontext():
            variance = self.variance(x.to(self.points))
        noise = paired_noise(self.samples, self.description.outputs, generator(self.seed, "residual"))
        moves = variance.sqrt()[:, None] * noise.to(variance)[:, None]
        own = self.mended.sample(x) if self.mends else self.networks(x)
        if self.description.task == "regression":
            return own.mean(0) + nn.functional.pad(moves, (0, self.outputs - 1))
        return log_mean_of(POWER * own.to(moves).log_softmax(-1)) / POWER + moves

    def baseline(self, x: Tensor) -> Tensor:
        own = self.mended.baseline(x) if self.mends else None
        return (self.mended.sample(x) if self.mends else self.networks(x))[0] if own is None else own

    def _kernel(self, z: Tensor) -> Tensor:
        """With the points. The variance is a small difference of its values, which TF32 would erase."""
        return self.prior.kernel(in_float64(z), in_float64(self.points), DEPTH)

    def variance(self, x: Tensor) -> Tensor:
        """k(x, x) less what the training inputs explain of it, as [batch]."""
        z = self._kernel_inputs(x) / self.units[0]
        explained = (self._kernel(z) @ in_float64(self.explained)).square().sum(1)
        return self.units[1] * (self.prior.variance(in_float64(z), DEPTH) - explained).clamp(min=0).to(x)

    def _kernel_inputs(self, x: Tensor) -> Tensor:
        if self.on == "inputs":
            return x.flatten(1)
        owner = self.mended if self.mends else self
        network: Any = getattr(owner, "networks", getattr(owner, "network", nn.Identity()))
        network, seen = network[-1] if isinstance(network, nn.ModuleList) else network, []
        with ExitStack() as hooks, uncompiled():
            for layer in (m for m in network.modules() if isinstance(m, nn.Linear | StackedLinear)):
                hooks.enter_context(layer.register_forward_pre_hook(lambda *call: seen.append(call)))
            network(x)
        require(seen, "model.on: features needs a network that ends in an nn.Linear. Use inputs.")
        layer, (features, *_) = seen[-1]
        if isinstance(
            layer, StackedLinear
        ):  # features first, and for every member unless they are the inputs
            return (features[-1] if features.dim() == 3 else features).T
        return features.flatten(1)

    def _refresh(self) -> bool:
        # A kernel on the inputs does not move with the weights.
        return (self.on == "features" or self._fitted_at == -1) and super()._refresh()

    def fit_posterior(self, training: Pairs) -> None:
        self._choose_points(training)
        spectrum, basis = torch.linalg.eigh(self._kernel(self.points).cpu())
        spanned = spectrum > RANK_TOLERANCE * spectrum[-1]
        whitening = basis[:, spanned] / spectrum[spanned].sqrt()
        # Each training input's coordinates φ on the points. Their sums are all that is kept of the data.
        gram, pull = (
            torch.zeros(whitening.shape[1], whitening.shape[1]).double(),
            whitening.new_zeros(whitening.shape[1]),
        )
        count, squares, errors = 0, 0.0, 0.0
        for x, y in self.placed(training):
            z = self._kernel_inputs(x) / self.units[0]
            coordinates = self._kernel(z).cpu() @ whitening
            gram += coordinates.T @ coordinates
            pull += coordinates.T @ y.cpu().double()
            count, squares = count + len(y), squares + float(y.square().sum())
            if self._lacks_noise:
                errors += float((self.networks(x)[..., 0].mean(0) - y).square().sum())
        strengths, directions = torch.linalg.eigh(gram)
        strengths, amplitude, noise = strengths.clamp(min=1e-30), 1.0, LOGIT_NOISE
        if isinstance(self.likelihood, Gaussian):
            projections = directions.T @ pull / strengths.sqrt()
            rest = count - len(pull), max(squares - float(projections.square().sum()), 0)
            amplitudes = None if self.scale else torch.logspace(-2, 2, 41)
            amplitude, noise = likeliest(strengths, projections, rest, amplitudes)
            if self._lacks_noise:
                self.likelihood.set_noise(torch.tensor(errors / count).sqrt())
        shares = strengths / (strengths + noise / amplitude)
        self.explained.zero_()[:, : len(pull)] = whitening @ directions * shares.sqrt()
        self.units[1] = amplitude

    @property
    def _lacks_noise(self) -> bool:
        """A user's weights hold no noise level."""
        return self.description.task == "regression" and self._fitted_at is None and not self.mends

    def _choose_points(self, training: Pairs) -> None:
        """At random, and in the units that give the training inputs a mean square of 1."""
        chosen = torch.randperm(self.description.size, generator=generator(self.seed, "points")) < len(
            self.points
        )
        points, count, squares = [], 0, 0.0
        for x, _ in self.placed(training):
            z = self._kernel_inputs(x)
            points.append(z[chosen[count : count + len(z)].nonzero()[:, 0]])
            count, squares = count + len(z), squares + float(z.square().mean(1).sum())
        require(math.isfinite(squares), "The network's features are not finite. Lower model.optimizer.lr.")
        found, self.units[0] = torch.cat(points), math.sqrt(squares / count) or 1
        self.points.copy_(found[torch.arange(len(self.points)) % len(found)] / self.units[0])
