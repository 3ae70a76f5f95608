"""A trained model's mean prediction, with a Gaussian process's posterior variance around it."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from uqhole.batch import Pairs
from uqhole.contract.capabilities import Capabilities
from uqhole.contract.post_training import PosteriorMethod
from uqhole.contract.predictor import Predictor
from uqhole.description import DataDescription
from uqhole.errors import require
from uqhole.inputs import Inputs, placed, prepared
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.methods.ensemble import DeepEnsemble
from uqhole.nn.features import last_features
from uqhole.nn.modes import evaluating
from uqhole.nn.posterior import KernelPosterior
from uqhole.nn.prior import Prior, paired_noise
from uqhole.seeds import generator

LOGIT_NOISE = 4.0  # the variance with which one label pins a logit down: 1 / p(1 − p) at p = ½


class ResidualGP(PosteriorMethod, DeepEnsemble):
    """Each sample is the model's mean output, plus noise with the variance that a kernel leaves there.

    The model is an ensemble of its own, or a trained method that it ``mends``.

    Args:
        samples: The number of draws.
        on: Whether the kernel acts on the ``inputs``, or on the ``features`` that the last layer sees.
        inducing: How many training inputs span the kernel. Every one counts, whatever this is.
        scale: The standard deviation of an output far from the data. By default 5 for logits; for a
            quantity, the likeliest under the training targets.
        mends: A trained method, which is neither rebuilt nor trained. ``--ckpt_path`` sets this.
    """

    capabilities = Capabilities(weights="kept", mends=True, finds_noise=True, plain_loss=True)
    posterior_options = ("scale",)
    untyped_options = ("mends",)

    def __init__(
        self,
        samples: int = 40,
        on: Literal["inputs", "features"] = "inputs",
        inducing: int = 1000,
        scale: float | None = None,
        mends: Predictor | Callable[[], Predictor] | None = None,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.samples, self.on, self.inducing, self.scale = samples, on, inducing, scale
        # A checkpoint holds a way to make the method, and then its weights.
        self.mended = mends if mends is None or isinstance(mends, Predictor) else mends()
        self.takes_raw = bool(self.mended and self.mended.takes_raw)

    def build(self, description: DataDescription, seed: int = 0) -> None:
        if not (mended := self.mended):
            return super().build(description, seed)
        if not mended.is_built:
            mended.build(description, seed)
        trained = mended.description
        # A loader's targets are standardised here. A DataModule's come so, and must be in the model's units.
        require(
            trained.is_like(description)
            and (self._read_from_loader or trained.target_scale == description.target_scale),
            f"The {type(mended).__name__} to mend was trained on other data. Give the data that it had.",
        )
        self.noise = mended.noise
        super().build(replace(trained, size=description.size), seed)
        self.network_parameters, self.likelihood = mended.network_parameters, deepcopy(mended.likelihood)
        return None

    def create(self) -> None:
        for name, least in (("samples", 2), ("inducing", 1)):
            value = getattr(self, name)
            require(value >= least, f"model.{name} must be at least {least}, not {value}.")
        require(
            self.on == "features" or self.description.dtypes is None,
            "A kernel on the inputs takes one tensor. Set model.on to features.",
        )
        if not self.mended:
            super().create()
        like = self.mended or self
        with torch.no_grad(), evaluating(self):
            blank = self.description.blank()
            width = self._kernel_inputs(
                placed(blank, like.device, like.dtype) if self.mended else blank
            ).shape[1]  # type: ignore[arg-type]
        self.posterior = self._new_posterior(width)

    def _new_posterior(self, width: int) -> KernelPosterior:
        prior = Prior.of(self.description.task, self.scale)
        return KernelPosterior(prior, min(self.inducing, self.description.size), width)

    def adapt(self) -> None:
        super().adapt()
        if len(points := self.posterior.points) != min(self.inducing, self.description.size):
            self.posterior = self._new_posterior(points.shape[1]).to(points)

    def configure_optimizers(self) -> Any:
        if not self.mended:
            return super().configure_optimizers()
        self._being_vetted, self.trainer.fit_loop.max_epochs = False, 0  # only the posterior is fitted
        return torch.optim.SGD([torch.zeros(())], lr=0)

    def weigh_classes(self, targets: Callable[[], Tensor]) -> None:
        if self.class_weight or not self.mended:  # else the mended model's own stay
            super().weigh_classes(targets)

    def _model_samples(self, x: Inputs) -> Tensor:
        return self.mended.sample(x) if self.mended else self.networks(x)

    def sample(self, x: Inputs) -> Tensor:
        points = self.posterior.points
        with nullcontext() if points.is_meta else torch.autocast(points.device.type, enabled=False):
            variance = self.variance(placed(x, points.device, points.dtype))
        noise = paired_noise(self.samples, self.description.outputs, generator(self.seed, "residual"))
        moves = variance.sqrt()[:, None] * noise.to(variance)[:, None]
        centre = self.likelihood.centre(self._model_samples(x).to(moves))
        return centre + nn.functional.pad(moves, (0, self.outputs - moves.shape[-1]))

    def baseline(self, x: Inputs) -> Tensor:
        own = self.mended.baseline(x) if self.mended else None
        return self._model_samples(x)[0] if own is None else own

    def variance(self, x: Inputs) -> Tensor:
        return self.posterior.variance(self._kernel_inputs(x))

    def _kernel_inputs(self, x: Inputs) -> Tensor:
        if self.on == "inputs":
            return prepared(x).flatten(1)
        owner = self.mended or self
        return last_features(getattr(owner, "networks", getattr(owner, "network", nn.Identity())), x)

    def _refresh(self) -> bool:
        # A kernel on the inputs does not move with the weights.
        return (self.on == "features" or self._fitted_at == -1) and super()._refresh()

    def compute_posterior(self, training: Pairs) -> None:
        order = torch.randperm(self.description.size, generator=generator(self.seed, "points"))
        self.posterior.fit(
            lambda: ((self._kernel_inputs(x), y) for x, y in self.placed(training)),
            order < len(self.posterior.points),
            None if self.likelihood.has_noise else LOGIT_NOISE,
            fits_amplitude=not self.scale,
        )
        if isinstance(self.likelihood, Gaussian) and self._fitted_at is None and not self.mended:
            # A user's weights hold no noise level.
            errors = [self.networks(x)[..., 0].mean(0) - y for x, y in self.placed(training)]
            self.likelihood.set_noise(torch.cat(errors).square().mean().sqrt())
