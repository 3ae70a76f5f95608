"""The spectral-normalised neural Gaussian process (Liu et al., 2020)."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.errors import UserError
from uqhole.methods.base.gradient import Method
from uqhole.model.capabilities import Capabilities


class SNGP(Method):
    """Ends a network in a Gaussian process, and bounds its layers so that they keep inputs apart.

    The process has the kernel a² exp(−‖h − h′‖² / 2ℓ²) on the network's outputs h, by random Fourier features
    φ. Its weights β have a standard normal prior, and a Laplace posterior with the precision I + Σ w φφᵀ,
    where w is p(1 − p) for the top probability p, or 1 / σ² for a quantity.

    Args:
        samples: The number of draws of β.
        bound: The largest spectral norm of a layer, to which it is scaled back before each step. A layer that
            computes its weights, as under ``spectral_norm``, is left as it is.
        hidden: The length of h.
        features: The length of φ.
        length: ℓ.
        amplitude: a.
    """

    capabilities = Capabilities(weights="refused", segments=False, several_targets=False)
    frequencies: Tensor
    phases: Tensor
    root: Tensor
    draws: Tensor
    _bounded_at = 0

    def __init__(
        self,
        samples: int = 30,
        bound: float = 3.0,
        hidden: int = 64,
        features: int = 512,
        length: float = 2.0,
        amplitude: float = 3.0,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.samples, self.bound, self.hidden = samples, bound, hidden
        self.features, self.length, self.amplitude = features, length, amplitude

    def create(self) -> None:
        self.require_positive("samples", "bound", "hidden", "features", "length", "amplitude")
        if self.noise != "constant":
            raise UserError("SNGP learns one noise level. Leave model.noise out.")
        self.network = self.new_network(outputs=self.hidden)
        self.beta = nn.Parameter(torch.zeros(self.features, self.outputs))
        self.register_buffer("frequencies", torch.randn(self.hidden, self.features) / self.length)
        self.register_buffer("phases", 2 * math.pi * torch.rand(self.features))
        self.register_buffer("root", torch.eye(self.features))  # R, with RRᵀ the posterior's covariance
        self.register_buffer("draws", torch.randn(self.samples, self.features, self.outputs))
        for layer in self._layers():
            layer.register_buffer("direction", torch.randn(len(layer.weight)))

    def _layers(self) -> list[Any]:
        layers = (m for m in self.network.modules() if isinstance(m, nn.Linear | nn.Conv1d | nn.Conv2d))
        return [
            layer for layer in layers if isinstance(layer.weight, nn.Parameter) and layer.weight.requires_grad
        ]

    def phi(self, x: Tensor) -> Tensor:
        waves = torch.addmm(self.phases, self.network(x), self.frequencies).cos()
        return self.amplitude * math.sqrt(2 / self.features) * waves

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        if self._bounded_at != self.global_step:  # once a step, however many batches that has
            self._bounded_at = self.global_step
            self._bound_layers()
        prior = self.beta.square().sum() / (2 * self.description.size)
        return self.likelihood.nll(self.baseline(x)[None], y) + prior

    @torch.no_grad()
    def _bound_layers(self) -> None:
        for layer in self._layers():  # one step of the power iteration each time
            weights = layer.weight.flatten(1)
            stretched = weights @ nn.functional.normalize(layer.direction @ weights, dim=0)
            layer.direction.copy_(stretched / (norm := stretched.norm().clamp(min=1e-12)))
            layer.weight.mul_((self.bound / norm).clamp(max=1))

    def after_fit(self, training_set: Iterable[tuple[Tensor, Tensor]]) -> None:
        gram, errors = torch.zeros(self.features, self.features, dtype=torch.float64), []
        for x, y in training_set:
            outputs = (phi := self.phi(x)) @ self.beta
            if self.description.task == "classification":
                top = outputs.softmax(1).amax(1, keepdim=True)
                phi = phi * (top * (1 - top)).sqrt()
            else:
                errors.append((outputs[:, 0] - y).square())
            gram += phi.cpu().double().T @ phi.cpu().double()
        noise = float(torch.cat(errors).mean().clamp(min=1e-6)) if errors else 1.0
        strengths, axes = torch.linalg.eigh(gram / noise)
        self.root.copy_(axes / (1 + strengths.clamp(min=0)).sqrt() @ axes.T)

    def baseline(self, x: Tensor) -> Tensor:
        return self.phi(x) @ self.beta

    def sample(self, x: Tensor) -> Tensor:
        phi = self.phi(x)
        return phi @ self.beta + phi @ self.root @ self.draws

    def scores(self, x: Tensor) -> dict[str, Tensor]:
        """Give the paper's score for classes, C / (C + Σ exp(logits)), with the mean-field logits."""
        if self.description.task != "classification":
            return {}
        phi = self.phi(x)
        logits = phi @ self.beta / (1 + math.pi / 8 * (phi @ self.root).square().sum(1, keepdim=True)).sqrt()
        return {"dempster_shafer": (math.log(self.outputs) - logits.logsumexp(1)).sigmoid()}
