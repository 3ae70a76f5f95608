"""Last-layer Laplace (Kristiadi, Hein and Hennig, 2020)."""

from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.backbone import trial_outputs
from uqhole.backbones.modes import uncompiled
from uqhole.core.batch import Pairs
from uqhole.core.inputs import Inputs
from uqhole.core.seeds import generator
from uqhole.errors import require
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.methods.base.post_training import PostTrainingMethod
from uqhole.metrics.uncertainty import in_float64
from uqhole.model.capabilities import Capabilities


class LastLayerLaplace(PostTrainingMethod):
    """Fits a Gaussian over the last layer's weights and biases, centred on the trained ones.

    Its precision is τ·I + G ⊗ A: the prior's, and a Kronecker-factored Gauss-Newton matrix over the
    outputs and the features. In regression that is exact, and the noise is held fixed.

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
        outputs, features = self.description.outputs, self._layer.in_features + (self._layer.bias is not None)
        self.register_buffer("output_basis", torch.eye(outputs))
        self.register_buffer("feature_basis", torch.eye(features))
        self.register_buffer("spread", torch.zeros(outputs, features))

    @property
    def _layer(self) -> Any:
        return self.network.get_submodule(self._last)

    def _features_and_outputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last layer's inputs, with a 1 for its bias, and the network's outputs."""
        seen: list[Tensor] = []
        with self._layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])), uncompiled():
            outputs = self.network(x)
        return nn.functional.pad(seen[-1], (0, int(self._layer.bias is not None)), value=1), outputs

    def sample(self, x: Tensor) -> Tensor:
        features, outputs = self._features_and_outputs(x)
        # The same draws for every batch, process and device make each sample one function of the input.
        noise = torch.randn(self.samples, *self.spread.shape, generator=generator(self.seed, "laplace"))
        # Into the eigenbasis and back, so that the draws do not depend on the eigenvectors' arbitrary signs.
        scaled = (self.output_basis.T @ noise.to(self.spread) @ self.feature_basis) * self.spread
        moves = features @ self.feature_basis @ (self.output_basis @ scaled).mT
        return outputs + nn.functional.pad(moves, (0, self.outputs - len(self.spread)))

    def compute_posterior(self, training: Pairs) -> None:
        chunks = [(*self._features_and_outputs(x), y) for x, y in self.placed(training)]
        features, outputs, targets = (torch.cat(parts) for parts in zip(*chunks, strict=True))
        require(outputs.isfinite().all(), "The network's outputs are not finite. Lower model.optimizer.lr.")
        if isinstance(self.likelihood, Gaussian):
            if self.train_loss is None:  # a user's weights, which hold no noise level
                errors = self.likelihood.moments(outputs[None])[0][0] - targets
                self.likelihood.set_noise(errors.square().mean(0).sqrt())
            # The noise varies by example or by target, never by both, so it splits between A and G.
            noise = self.likelihood.moments(outputs[None])[1].reshape(len(outputs), -1)
            features, over_outputs = features / noise[:, :1], (noise[0, 0] / noise[0]).square().diag()
        elif self.likelihood.has_classes:
            p = in_float64(outputs).softmax(1)
            over_outputs = (p.sum(0).diag() - p.T @ p) / len(p)
        else:
            over_outputs = (outputs.sigmoid() * (-outputs).sigmoid()).mean(0).diag()
        parts = [self._layer.weight] + ([] if self._layer.bias is None else [self._layer.bias[:, None]])
        weights = torch.cat(parts, dim=1)[: len(self.spread)]
        weights, features, over_outputs = (part.cpu().double() for part in (weights, features, over_outputs))
        found = _posterior(weights, features, over_outputs, self.prior_precision)
        for buffer, values in zip((self.output_basis, self.feature_basis, self.spread), found, strict=True):
            buffer.copy_(values)


def _last_layer_name(network: nn.Module, blank: Inputs) -> str:
    """Find the linear layer whose output is the network's."""
    made: dict[str, Tensor] = {}
    hooks = [
        layer.register_forward_hook(lambda _, __, output, name=name: made.update({name: output}))
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear)
    ]
    outputs = trial_outputs(network, blank)
    for hook in hooks:
        hook.remove()
    names = [name for name, output in made.items() if output is outputs]
    require(
        names,
        f"LastLayerLaplace needs a network that returns the output of an nn.Linear, and "
        f"{type(network).__name__} does not. Remove what follows that layer, such as a softmax.",
    )
    return names[-1]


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
