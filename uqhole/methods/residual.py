"""A trained model's mean prediction, with a Gaussian process's posterior variance around it."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from itertools import starmap
from typing import Any, Literal

import torch
from torch import Tensor, nn

from uqhole.backbones.features import last_feature_maps, last_features
from uqhole.backbones.modes import evaluating
from uqhole.core.batch import Pairs
from uqhole.core.description import DataDescription
from uqhole.core.inputs import Inputs, placed, prepared
from uqhole.core.sampled import Sampled
from uqhole.errors import require
from uqhole.methods.base.predictor import Predictor
from uqhole.methods.ensemble import DeepEnsemble
from uqhole.model.capabilities import Capabilities
from uqhole.model.plain import Mending
from uqhole.posteriors.elements import each_example, summaries_of
from uqhole.posteriors.mend import new_mend
from uqhole.storage.spool import Spool


class ResidualGP(Mending, DeepEnsemble):
    """Puts the posterior of ``uqhole.mend`` round a model, whose predictions it keeps.

    The model is an ensemble of its own, or a trained method that it ``mends``.

    Args:
        samples: The number of draws.
        on: Whether the kernel acts on the ``inputs``, or on the ``features`` that the last layer sees.
            With masks it is always the features, at each pixel.
        inducing: The most points that span the kernel, by default as in ``uqhole.mend``. Every training
            example counts, whatever this is.
        scale: The standard deviation of an output far from the data. By default 3 for a logit.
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
        inducing: int | None = None,
        scale: float | None = None,
        mends: Predictor | Callable[[], Predictor] | None = None,
        keep_rows: bool = False,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.samples, self.on, self.inducing, self.scale = samples, on, inducing, scale
        self.keep_rows = keep_rows
        # A checkpoint holds a way to make the method, and then its weights.
        self.mended = mends if mends is None or isinstance(mends, Predictor) else mends()
        self.takes_raw = bool(self.mended and self.mended.takes_raw)
        self.keeps_trend = bool(self.mended and self.mended.keeps_trend)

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
        self.noise = mended.noise if mended.scoring is mended.likelihood else "per_input"
        self.guard.inherit(mended.guard)
        super().build(replace(trained, size=description.size), seed)
        self.network_parameters, self.likelihood = mended.network_parameters, deepcopy(mended.scoring)
        return None

    def create(self) -> None:
        self.require_positive("scale")
        if not self.mended:
            super().create()
        self._new_posterior()
        if self.on_features:  # so that a network with none is refused before it trains
            like: Any = self.mended or self
            with torch.no_grad(), evaluating(self):
                blank = self.description.blank()
                self._kernel_inputs(placed(blank, like.device, like.dtype) if self.mended else blank)

    def _new_posterior(self) -> None:
        # Ids are no magnitudes, and several tensors no one vector.
        has_ids = (self.mended or self).takes_ids or self.description.has_tokens or self.description.dtypes
        self.on_features = self.on == "features" or bool(has_ids or self.description.elements)
        options = self.inducing, self.samples, self.keep_rows, self.seed
        self.posterior = new_mend(self.description, *options, self.on_features, self.scale).to(self.device)

    def configure_optimizers(self) -> Any:
        if not self.mended:
            return super().configure_optimizers()
        return torch.optim.SGD([torch.zeros(())], lr=0)

    def _on_fit_start(self) -> None:
        super()._on_fit_start()
        if self.mended:  # only the posterior is fitted, so the Trainer is to skip training
            self._batch_limit, self.trainer.limit_train_batches = self.trainer.limit_train_batches, 0

    def _on_fit_end(self) -> None:
        if self.mended:
            self.trainer.limit_train_batches = self._batch_limit
        super()._on_fit_end()

    def weigh_classes(self, targets: Callable[[], Tensor]) -> None:
        if self.class_weight or not self.mended:  # else the mended model's own stay
            super().weigh_classes(targets)

    def _model(self, x: Inputs) -> Sampled:
        return self.mended.sampled(x) if self.mended else Sampled(self.networks(x))

    def observe(self, x: Inputs) -> tuple[Tensor, Sampled]:
        samples, prediction = self._model(x)[:2]
        if prediction is None and not (self.scoring.has_noise or self.description.elements):
            prediction = self.scoring.scores(samples, None)["prediction"]
        return self._kernel_inputs(x), Sampled(samples.to(self.dtype), prediction)

    def baseline(self, x: Inputs) -> Tensor:
        outputs = self.mended.baseline(x) if self.mended else None
        return self._model(x).samples[0] if outputs is None else outputs

    def last_layer_inputs(self, x: Inputs) -> tuple[Tensor, Tensor] | None:
        return self.mended.last_layer_inputs(x) if self.mended else self._of_last_member(x)

    def _kernel_inputs(self, x: Inputs) -> Tensor:
        if not self.on_features:
            return prepared(x).flatten(1)
        model = self.mended or self
        network = getattr(model, "networks", getattr(model, "network", nn.Identity()))
        with torch.autocast(self.device.type, enabled=False):
            return (
                last_feature_maps(network, x, self.outputs)
                if self.description.elements
                else last_features(network, x)
            )

    def gaps(self, x: Inputs) -> Tensor | None:
        return None if self.on_features else super().gaps(x)

    def after_fit(self, training_set: Pairs) -> None:
        if not self.on_features and self._fitted_at not in (None, -1):
            return  # a kernel on the inputs does not move with the weights
        self._new_posterior()
        seen = ((self._kernel_inputs(x), y) for x, y in training_set)
        if self.description.elements:
            self._fit_elements(seen)
        else:
            with Spool(seen) as batches:
                self.posterior.fit_around(batches)
        if self._fitted_at is None and not self.mended:
            self.scoring.set_noise(self.posterior.noise_std)  # a user's weights hold none

    def _fit_elements(self, seen: Pairs) -> None:
        summaries = []

        def noted(features: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
            summaries.append(summaries_of(features))
            return features, masks

        with Spool(each_example(starmap(noted, seen), self.seed)) as elements:
            self.posterior.fit_around(elements, torch.cat(summaries))
