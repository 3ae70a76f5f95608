"""A trained model's mean prediction, with a Gaussian process's posterior variance around it."""

import math
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from uqhole.backbones.features import last_features
from uqhole.backbones.modes import evaluating
from uqhole.core.batch import Batch, Pairs
from uqhole.core.description import DataDescription
from uqhole.core.inputs import Inputs, placed, prepared
from uqhole.errors import require
from uqhole.methods.base.held_out import fit_scale
from uqhole.methods.base.post_training import PosteriorMethod
from uqhole.methods.base.predictor import Predictor
from uqhole.methods.ensemble import DeepEnsemble
from uqhole.metrics.uncertainty import in_float64
from uqhole.model.capabilities import Capabilities
from uqhole.posteriors.prior import Prior
from uqhole.posteriors.readouts import mending_sampler
from uqhole.posteriors.relu_posterior import ReluPosterior
from uqhole.storage.spool import Spool


class ResidualGP(PosteriorMethod, DeepEnsemble):
    """The posterior of ``uqhole.mend``, as a method. Every predicted class or quantity is the model's own.

    The model is an ensemble of its own, or a trained method that it ``mends``.

    Args:
        samples: The number of draws.
        on: Whether the kernel acts on the ``inputs``, or on the ``features`` that the last layer sees.
        inducing: The most points that span the kernel. Every training example counts, whatever this is.
        scale: The standard deviation of an output far from the data. By default from the training set.
        keep_rows: Take training examples for those points, which the model then holds. By default each point
            is a mean of three.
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
        keep_rows: bool = False,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.samples, self.on, self.inducing, self.scale = samples, on, inducing, scale
        self.keep_rows = keep_rows
        self.register_load_state_dict_pre_hook(_with_stored_kernel)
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
        require(
            self.scale is None or 0 < self.scale < math.inf,
            f"model.scale must be positive, not {self.scale}.",
        )
        if not self.mended:
            super().create()
        self.posterior: Any = self._new_posterior()
        if self._on_features:  # so that a network with none is refused before it trains
            like: Any = self.mended or self
            with torch.no_grad(), evaluating(self):
                blank = self.description.blank()
                self._kernel_inputs(placed(blank, like.device, like.dtype) if self.mended else blank)

    def _new_posterior(self) -> Any:
        options = self.inducing, self.samples, self.keep_rows, self.seed
        return mending_sampler(self.description, *options, self._on_features, self.scale)

    @property
    def _on_features(self) -> bool:
        """Ids are no magnitudes, and several tensors no one vector.

        A stored kernel stays on what it was on.
        """
        has_ids = (self.mended or self).takes_ids or self.description.has_tokens or self.description.dtypes
        is_stored = isinstance(getattr(self, "posterior", None), ReluPosterior)
        return self.on == "features" or bool(has_ids and not is_stored)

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
        own = self._model_samples(x)
        centre, outputs = self.likelihood.centre(own.to(self.dtype)), self.description.outputs
        if not isinstance(self.posterior, ReluPosterior) and not self.posterior.is_fitted:  # a sanity check
            return centre.expand(self.samples, -1, -1)
        with torch.autocast(centre.device.type, enabled=False):
            leader = in_float64(own).softmax(-1).mean(0).argmax(-1)
            drawn = self.posterior.samples_led_by(self._kernel_inputs(x), centre[:, :outputs], leader)
        # Any further output is the model's noise level.
        return torch.cat(
            [drawn.to(centre.dtype).to(centre.device), centre[:, outputs:].expand(len(drawn), -1, -1)], -1
        )

    def baseline(self, x: Inputs) -> Tensor:
        own = self.mended.baseline(x) if self.mended else None
        return self._model_samples(x)[0] if own is None else own

    def _kernel_inputs(self, x: Inputs) -> Tensor:
        if not self._on_features:
            return prepared(x).flatten(1)
        owner = self.mended or self
        return last_features(getattr(owner, "networks", getattr(owner, "network", nn.Identity())), x)

    def _refresh(self) -> bool:
        # A kernel on the inputs does not move with the weights.
        return (self._on_features or self._fitted_at == -1) and super()._refresh()

    def compute_posterior(self, training: Pairs) -> None:
        del self.posterior  # which may be a stored one
        self.posterior = self._new_posterior().to(self.device)
        with Spool((self._kernel_inputs(x), y) for x, y in self.placed(training)) as batches:
            self.posterior.fit(batches)
        if self.likelihood.has_noise and self._fitted_at is None and not self.mended:
            self.likelihood.set_noise(self.posterior.noise_std)  # a user's weights hold none

    def fit_held_out(self, held_out: Iterable[Batch]) -> None:
        def observe(x: Inputs) -> tuple[Tensor, Tensor]:
            own = self.likelihood.centre(self._model_samples(x))
            return self._kernel_inputs(x), own[:, : self.description.outputs]

        if not isinstance(self.posterior, ReluPosterior) and self.posterior.is_fitted:
            fit_scale(self.posterior, held_out, observe)


def _with_stored_kernel(method: ResidualGP, state: dict[str, Any], prefix: str, *_: Any) -> None:
    if f"{prefix}posterior.units" in state:
        about = method.description
        prior = Prior.of(about.task, method.scale)
        method.posterior = ReluPosterior(prior, method.samples, about.outputs, method.seed).to(method.device)
