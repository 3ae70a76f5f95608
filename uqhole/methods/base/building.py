"""A sampler as a LightningModule, whose networks are built once the data is known."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from statistics import NormalDist, pstdev
from typing import Any, ClassVar, Self

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from uqhole.backbones.backbone import (
    SplitNetwork,
    build_network,
    ends_in_softmax,
    looks_up_inputs,
    unused_hooks,
    widened,
)
from uqhole.backbones.features import last_layers, seen_by_last
from uqhole.backbones.mlp import MLP
from uqhole.backbones.modes import refreeze
from uqhole.config.naming import path_of, to_plain
from uqhole.core.batch import BATCH_HOOKS, Pairs
from uqhole.core.description import DataDescription
from uqhole.core.inputs import Inputs
from uqhole.core.sampled import Sampled
from uqhole.core.seeds import seeded
from uqhole.errors import listed, require
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.base import ClassWeight, TaskLikelihood
from uqhole.likelihoods.categorical import check_class_weight, class_weights
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.likelihoods.own import Likelihood
from uqhole.methods.base.arguments import constructor_calls
from uqhole.methods.base.loaders import Given
from uqhole.model.sampler import Sampler
from uqhole.storage.migrations.posteriors import restore_old_sampling

StartFrom = Callable[[nn.Module, int], None]
_EVEN = [NormalDist().inv_cdf((rank + 0.5) / 32) for rank in range(32)]
QUANTILES = [value / pstdev(_EVEN) for value in _EVEN]
"""Those of a normal law, with a variance of exactly 1."""


class BuiltModule(LightningModule, Sampler):
    """Builds a method's networks and likelihood, once the data is known."""

    posterior_options: ClassVar[tuple[str, ...]] = ()
    """Options that act through ``fit_posterior``, so that a change to one calls for that again."""
    training_options: ClassVar[tuple[str, ...]] = ()
    """Options, beside the optimiser and the scheduler, that do nothing once training is over."""

    class_weight: ClassWeight = None
    takes_ids = False
    """Whether its network looks the inputs up in an embedding."""

    noise_levels = 0
    """A regression has one for each network, unless ``create`` sets their number."""

    # Set by `build`.
    network_count: int
    _ends_in_softmax = _made_likelihood = False
    _unused_hooks: Sequence[str] = ()
    _start_from: StartFrom | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "capabilities" not in vars(cls):
            cls.capabilities = replace(cls.capabilities, plain_loss=False)

    def __init__(self, given: Given) -> None:
        super().__init__()
        self._given = given
        self.register_load_state_dict_pre_hook(restore_old_sampling)
        calls = constructor_calls(self)
        self.given_arguments = calls[-1]
        # As plain values, which `save_hyperparameters` would not make them, so that weights_only loads them.
        self.save_hyperparameters({})
        arguments = {name: value for call in calls for name, value in call.items() if value is not given}
        self.hparams.update(to_plain(arguments))
        self._hparams_initial = deepcopy(self.hparams)

    def entry(self) -> dict[str, Any]:
        path = path_of(type(self)) or f"{type(self).__module__}.{type(self).__name__}"
        return {"class_path": path, "init_args": to_plain(self.given_arguments, exact=True)}

    def forward(self, x: Inputs) -> Tensor:
        return self.sample(x)

    def create(self) -> None:
        """Check the options, and make any networks with ``new_network``."""

    def require_positive(self, *options: str) -> None:
        """Refuse any of these options that is given, and is not a finite number above 0."""
        for name in options:
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"model.{name} must be positive, not {value}.")

    def require_at_least(self, least: int, *options: str) -> None:
        for name in options:
            value = getattr(self, name)
            require(least <= value < math.inf, f"model.{name} must be at least {least}, not {value}.")

    def fit_posterior(self, training: Pairs) -> None:
        """Learn what finished weights do not hold, such as a posterior around them."""

    @property
    def is_built(self) -> bool:
        return "description" in vars(self) and hasattr(self, "likelihood")

    def build(self, description: DataDescription, seed: int = 0) -> None:
        """Make the model and its likelihood, now that the data is known."""
        kind, name = LIKELIHOODS[description.kind], type(self).__name__
        self._given.check(description)
        check_class_weight(self.class_weight, description)
        require(
            self.capabilities.regresses or kind.has_classes or description.elements,
            f"{name} only classifies, and one target. For regression or several targets, use DeepEnsemble.",
        )
        require(
            self.capabilities.takes_trees or description.dtypes is None,
            f"{name} takes one tensor as its input. Join the tensors into one, or use DeepEnsemble.",
        )
        require(
            self.capabilities.several_targets or not description.targets,
            f"{name} takes one target. For several, use DeepEnsemble.",
        )
        require(
            self.capabilities.segments or not description.elements,
            f"{name} has no output for each pixel. For masks, use DeepEnsemble, MCDropout, MeanFieldVI, "
            "LastLayerLaplace, SWAG or ResidualGP.",
        )
        self.description, self.seed, self.network_count, self.network_parameters = description, seed, 0, 0
        for made in ("_scoring", *["likelihood"] * self._made_likelihood):  # by an earlier build
            self._modules.pop(made, None)
        with seeded(seed, "create"):
            self.create()
        self.network_parameters = self.count_parameters()
        self._settle_likelihood(kind)

    def _settle_likelihood(self, kind: type[TaskLikelihood]) -> None:
        """Make the task's likelihood. It scores the samples, also where a plugin's own reads the outputs."""
        own, about, name = getattr(self, "likelihood", None), self.description, type(self).__name__
        self._made_likelihood = own is None
        if own is None:
            self.likelihood = kind.of(about, self.noise_levels or self.network_count or 1, self.noise)
        elif not isinstance(own, kind):
            require(
                isinstance(own, Likelihood) and not isinstance(own, TaskLikelihood),
                f"{name}.likelihood must be a uqhole.Likelihood for {about.task}, not a "
                f"{type(own).__name__}.",
            )
            require(
                not (about.targets or about.elements),
                f"{name} has a likelihood of its own, which takes one class or one quantity an example.",
            )
            self._scoring = kind.of(about, 1, "per_input")

    def sampled(self, x: Inputs) -> Sampled:
        samples, scoring, name = self.sample(x), self.scoring, type(self).__name__
        require(isinstance(samples, Tensor), f"{name}.sample must return a tensor [samples, batch, outputs].")
        samples = samples[None] if samples.dim() == 2 else samples
        own, epistemic = self.likelihood.predictive(samples), self.likelihood.epistemic(samples)
        require(
            epistemic is None or epistemic.shape == own.shape[1:2],
            f"{name}'s likelihood must give `epistemic` as a tensor [batch].",
        )
        if scoring is self.likelihood or scoring.has_classes:
            return Sampled(own, epistemic=epistemic)
        require(own.shape[-1] == 2, f"{name}'s `predictive` must give a mean and a standard deviation.")
        means, stds = own.unbind(-1)
        if epistemic is not None:  # as samples with exactly that variance, which all that follows can take
            means = means.mean(0) + epistemic.sqrt() * means.new_tensor(QUANTILES)[:, None]
            stds = stds.square().mean(0).sqrt().expand_as(means)
        return Sampled(torch.stack([means, Gaussian.noise_output(stds)], -1))

    def last_layer_inputs(self, x: Inputs) -> tuple[Tensor, Tensor] | None:
        if self.description.elements or not (layers := last_layers(getattr(self, "networks", self))):
            return None

        def outputs() -> Tensor:
            return self.sampled(x).samples[-1] if (own := self.baseline(x)) is None else own

        found, features = seen_by_last(layers, outputs)
        return None if features is None or len(features) % len(found) else (features[-len(found) :], found)

    def count_parameters(self) -> int:
        """Count one network's parameters, or the method's if it has no network."""
        return self.network_parameters or sum(p.numel() for p in self.parameters())

    def start_from(self, initialise: StartFrom) -> None:
        """Have ``initialise(network, index)`` set the weights of each network that is built from now on."""
        self._start_from = initialise

    def new_network(self, index: int = 0, outputs: int | None = None, width: float = 1.0) -> nn.Module:
        """Make a fresh backbone whose initial weights depend only on the seed and ``index``.

        ``width`` multiplies that of a built-in backbone.
        """
        backbone, blank = getattr(self, "backbone", MLP), self.description.blank()
        backbone = backbone if width == 1 else partial(widened, backbone, width)
        with seeded(self.seed, "network", index):
            network = build_network(
                backbone,
                self.description.shape,
                outputs or self.outputs,
                blank,
                bool(self.description.elements),
            )
            if not index and not isinstance(network, SplitNetwork):
                self.takes_ids = isinstance(blank, Tensor) and looks_up_inputs(network, blank)
                self._ends_in_softmax = ends_in_softmax(network, blank)
                self._unused_hooks = unused_hooks(network)
        if self._start_from:
            self._start_from(network, index)
        self.network_count = max(self.network_count, index + 1)
        self.network_parameters = sum(p.numel() for p in network.parameters())
        return network

    def check_backbone(self, trains: bool = True) -> None:
        """Refuse an unfit backbone. ``build`` does not, so that a checkpoint of one still opens."""
        require(
            not self._ends_in_softmax,
            "The backbone ends in a softmax, but its outputs are taken for logits. Remove the softmax.",
        )
        unused = [hook for hook in self._unused_hooks if trains or hook in BATCH_HOOKS]
        require(
            not unused,
            f"The backbone is a LightningModule, and its {listed(unused)} would not be called. Give the "
            "network inside it as the backbone; or train it yourself, and give its --weights to ResidualGP.",
        )

    def train(self, mode: bool = True) -> Self:
        refreeze(super().train(mode))
        return self

    def weigh_classes(self, targets: Callable[[], Tensor]) -> None:
        """Have ``class_weight`` move the predictions. ``targets`` gives the training set's, on demand."""
        if self.scoring.has_classes:
            self.scoring.calibration = class_weights(self.class_weight, targets, self.outputs)
