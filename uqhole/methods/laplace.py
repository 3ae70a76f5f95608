"""Last-layer Laplace (Kristiadi, Hein and Hennig, 2020)."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.backbone import trial_outputs
from uqhole.backbones.modes import uncompiled
from uqhole.core.batch import Pairs
from uqhole.core.grids import resized
from uqhole.core.inputs import Inputs
from uqhole.core.seeds import generator
from uqhole.errors import require
from uqhole.likelihoods.categorical import Categorical
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.methods.base.post_training import PostTrainingMethod
from uqhole.metrics.uncertainty import in_float64
from uqhole.model.capabilities import Capabilities
from uqhole.posteriors.elements import each_example


class LastLayerLaplace(PostTrainingMethod):
    """Fits a Gaussian over the last layer's weights and biases, centred on the trained ones.

    Its precision is τ·I + G ⊗ A: the prior's, and a Kronecker-factored Gauss-Newton matrix over the
    outputs and the features. In regression that is exact, and the noise is held fixed. With masks, each
    pixel counts as an example.

    Args:
        prior_precision: τ. By default the one that maximises the marginal likelihood.
    """

    # The eigenvectors of G and A, and the posterior's standard deviation along each pair of them.
    output_basis: Tensor
    feature_basis: Tensor
    spread: Tensor

    capabilities = Capabilities(weights="kept", finds_noise=True, plain_loss=True)
    posterior_options = ("prior_precision",)

    def __init__(self, prior_precision: float | None = None, **shared: Any):
        super().__init__(**shared)
        self.prior_precision = prior_precision

    def create(self) -> None:
        self.require_positive("prior_precision")
        super().create()
        self._last = _last_layer_name(self.network, self.description.blank())
        outputs, features = (
            self.description.outputs,
            self._layer.weight.shape[1] + (self._layer.bias is not None),
        )
        self.register_buffer("output_basis", torch.eye(outputs))
        self.register_buffer("feature_basis", torch.eye(features))
        self.register_buffer("spread", torch.zeros(outputs, features))

    @property
    def _layer(self) -> Any:
        return self.network.get_submodule(self._last)

    def _features_and_outputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last layer's inputs, with a 1 for its bias, and the network's outputs, channels last."""
        seen: list[Tensor] = []
        with self._layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])), uncompiled():
            outputs = self.network(x)
        features = resized(seen[-1], outputs.shape[2:]) if outputs.dim() > 2 else seen[-1]
        padded = nn.functional.pad(features.movedim(1, -1), (0, int(self._layer.bias is not None)), value=1)
        return padded, outputs.movedim(1, -1)

    def sample(self, x: Tensor) -> Tensor:
        features, outputs = self._features_and_outputs(x)
        # The same draws for every batch, process and device make each sample one function of the input.
        noise = torch.randn(self.samples, *self.spread.shape, generator=generator(self.seed, "laplace"))
        # Into the eigenbasis and back, so that the draws do not depend on the eigenvectors' arbitrary signs.
        scaled = (self.output_basis.T @ noise.to(self.spread) @ self.feature_basis) * self.spread
        moves = features.flatten(0, -2) @ self.feature_basis @ (self.output_basis @ scaled).mT
        moves = nn.functional.pad(moves, (0, self.outputs - len(self.spread))).unflatten(
            1, outputs.shape[:-1]
        )
        return (outputs + moves).movedim(-1, 2)

    def _rows(self, training: Pairs) -> Iterator[tuple[Tensor, ...]]:
        """Yield features, outputs and targets with a row for each example, or for some pixels of each."""
        seen = ((*self._features_and_outputs(x), y) for x, y in training)
        if not self.description.elements:
            yield from seen
            return
        maps = ((torch.cat([features, outputs], -1).movedim(-1, 1), y) for features, outputs, y in seen)
        for rows, y in each_example(maps, self.seed):
            yield *rows.to(self.dtype).tensor_split([-self.outputs], 1), y

    def after_fit(self, training_set: Pairs) -> None:
        features, outputs, targets = (
            torch.cat(parts) for parts in zip(*self._rows(training_set), strict=True)
        )
        if self.description.elements:  # so that the drawn pixels stand for all
            features = features * math.sqrt(self.description.observations / len(features))
        require(outputs.isfinite().all(), "The network's outputs are not finite. Lower model.optimizer.lr.")
        if isinstance(self.likelihood, Gaussian):
            if self.train_loss is None:  # a user's weights, which hold no noise level
                errors = self.likelihood.moments(outputs[None])[0][0] - targets
                self.likelihood.set_noise(errors.square().mean(0).sqrt())
            # The noise varies by example or by target, never by both, so it splits between A and G.
            noise = self.likelihood.moments(outputs[None])[1].reshape(len(outputs), -1)
            features, over_outputs = features / noise[:, :1], (noise[0, 0] / noise[0]).square().diag()
        elif isinstance(self.likelihood, Categorical) and not self.description.targets:
            p = in_float64(outputs).softmax(1)
            over_outputs = (p.sum(0).diag() - p.T @ p) / len(p)
        else:
            over_outputs = (outputs.sigmoid() * (-outputs).sigmoid()).mean(0).diag()
        parts = [self._layer.weight.flatten(1)] + (
            [] if self._layer.bias is None else [self._layer.bias[:, None]]
        )
        weights = torch.cat(parts, dim=1)[: len(self.spread)]
        weights, features, over_outputs = (part.cpu().double() for part in (weights, features, over_outputs))
        found = _posterior(weights, features, over_outputs, self.prior_precision)
        for buffer, values in zip((self.output_basis, self.feature_basis, self.spread), found, strict=True):
            buffer.copy_(values)


def _last_layer_name(network: nn.Module, blank: Inputs) -> str:
    """Find the linear layer or 1×1 convolution whose output is the network's, or is interpolated to that."""
    made: dict[str, Tensor] = {}
    hooks = [
        layer.register_forward_hook(lambda _, __, output, name=name: made.update({name: output}))
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear)
        or (
            isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d) and {*layer.kernel_size, layer.groups} == {1}
        )
    ]
    outputs = trial_outputs(network, blank)
    for hook in hooks:
        hook.remove()
    names = [name for name, output in made.items() if output is outputs or _is_interpolated(output, outputs)]
    require(
        names,
        f"LastLayerLaplace needs a network that returns the output of an nn.Linear or a 1×1 convolution, and "
        f"{type(network).__name__} does not. Remove what follows that layer, such as a softmax.",
    )
    return names[-1]


def _is_interpolated(coarse: Tensor, fine: Tensor) -> bool:
    fits = coarse.dim() == fine.dim() > 2 and coarse.shape[:2] == fine.shape[:2]
    return fits and torch.allclose(resized(coarse, fine.shape[2:]), fine, atol=1e-5)


def _posterior(
    weights: Tensor, features: Tensor, over_outputs: Tensor, prior_precision: float | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute the two bases and the spread, for a linear model of ``features`` φ [examples, features].

    Its curvature is G ⊗ A, with G ``over_outputs`` and A = Σ φφᵀ.
    """
    (g, output_basis), (a, feature_basis) = map(torch.linalg.eigh, (over_outputs, features.T @ features))
    curvature = torch.outer(g.clamp(min=0), a.clamp(min=0))
    precision = prior_precision or _likeliest_precision(curvature, weights.square().sum().item())
    return output_basis, feature_basis, (curvature + precision).rsqrt()


def _likeliest_precision(curvature: Tensor, squared_norm: float) -> float:
    """Find the τ that minimises ½·τ‖w‖² + ½·Σ log(1 + λ/τ), the part of −log evidence that it changes.

    By 100 steps of Adam on log τ, as in laplace-torch (Daxberger et al., 2021), so that the two agree.
    """
    log_precision = curvature.new_zeros(())
    optimiser = torch.optim.Adam([log_precision], lr=0.1)
    for _ in range(100):
        precision = log_precision.exp()
        log_precision.grad = (precision * squared_norm - (curvature / (curvature + precision)).sum()) / 2
        optimiser.step()
    return log_precision.exp().item()
