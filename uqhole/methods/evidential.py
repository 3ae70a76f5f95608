"""Evidential deep learning, for classes (Sensoy et al., 2018) and for quantities (Amini et al., 2020)."""

from typing import Any

import torch
from torch import Tensor, distributions, nn

from uqhole.likelihoods.own import Likelihood
from uqhole.methods.base.gradient import Method
from uqhole.model.capabilities import Capabilities


class Dirichlet(Likelihood):
    """Takes the outputs for a Dirichlet law of the probabilities, with α = 1 + softplus(outputs)."""

    def alphas(self, outputs: Tensor) -> Tensor:
        return 1 + nn.functional.softplus(outputs)

    def _truth(self, outputs: Tensor, targets: Tensor) -> Tensor:
        is_index = not targets.is_floating_point()
        return nn.functional.one_hot(targets, outputs.shape[-1]).to(outputs) if is_index else targets

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Give the paper's loss, which is the expected squared error of the probabilities."""
        strength = (alphas := self.alphas(outputs)).sum(-1, keepdim=True)
        p = alphas / strength
        return ((self._truth(outputs, targets) - p).square() + p * (1 - p) / (strength + 1)).sum(-1).mean(1)

    def penalty(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Give the divergence from the flat Dirichlet, of the evidence for the wrong classes."""
        wrong = 1 + (1 - self._truth(outputs, targets)) * (self.alphas(outputs.float()) - 1)
        own, flat = (distributions.Dirichlet(a, validate_args=False) for a in (wrong, torch.ones_like(wrong)))
        return distributions.kl_divergence(own, flat).mean(1)

    def predictive(self, samples: Tensor) -> Tensor:
        return self.alphas(samples).log()

    def epistemic(self, samples: Tensor) -> Tensor:
        alphas = self.alphas(samples[0])
        p = alphas / (strength := alphas.sum(-1, keepdim=True))
        return (p * ((alphas + 1).digamma() - (strength + 1).digamma() - p.log())).sum(-1)


class NormalInverseGamma(Likelihood):
    """Takes four outputs for γ, ν, α and β: σ² is inverse-gamma(α, β), and the mean is N(γ, σ² / ν)."""

    def parameters_in(self, outputs: Tensor) -> tuple[Tensor, ...]:
        nu, excess, beta = (nn.functional.softplus(outputs[..., 1:].float()) + 1e-4).to(outputs).unbind(-1)
        return outputs[..., 0], nu, 1 + excess, beta

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        gamma, nu, alpha, beta = self.parameters_in(outputs)
        scale = (beta * (1 + nu) / (nu * alpha)).sqrt()
        return -distributions.StudentT(2 * alpha, gamma, scale, validate_args=False).log_prob(targets).mean(1)

    def penalty(self, outputs: Tensor, targets: Tensor) -> Tensor:
        gamma, nu, alpha, _ = self.parameters_in(outputs)
        return ((targets - gamma).abs() * (2 * nu + alpha)).mean(1)

    def predictive(self, samples: Tensor) -> Tensor:
        gamma, _, alpha, beta = self.parameters_in(samples)
        return torch.stack([gamma, (beta / (alpha - 1)).sqrt()], -1)

    def epistemic(self, samples: Tensor) -> Tensor:
        _, nu, alpha, beta = self.parameters_in(samples[0])
        return beta / (nu * (alpha - 1))


class Evidential(Method):
    """Trains one network whose outputs are a distribution over predictions, so that nothing is sampled.

    Args:
        penalty: The weight of the penalty on misleading evidence: by default 1, or 0.01 for a quantity.
        warmup_epochs: For classes, that weight rises linearly from 0 over this many epochs.
    """

    capabilities = Capabilities(weights="refused", segments=False, several_targets=False)
    training_options = ("penalty", "warmup_epochs")
    likelihood: Any

    def __init__(self, penalty: float | None = None, warmup_epochs: int = 10, **shared: Any):
        super().__init__(**shared)
        self.penalty, self.warmup_epochs = penalty, warmup_epochs

    def create(self) -> None:
        self.require_at_least(0, "warmup_epochs", *["penalty"] * (self.penalty is not None))
        self.classifies = self.description.task == "classification"
        self.network = self.new_network(outputs=self.description.outputs if self.classifies else 4)
        self.likelihood = Dirichlet() if self.classifies else NormalInverseGamma()

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        weight = (1.0 if self.classifies else 0.01) if self.penalty is None else self.penalty
        if self.classifies and self.warmup_epochs:
            weight *= min(self.current_epoch / self.warmup_epochs, 1)
        outputs = self.sample(x)
        return self.likelihood.nll(outputs, y) + weight * self.likelihood.penalty(outputs, y)

    def sample(self, x: Tensor) -> Tensor:
        return self.network(x)[None]

    def scores(self, x: Tensor) -> dict[str, Tensor]:
        """Give the vacuity of classes, C / Σα, which is 1 where there is no evidence at all."""
        return {"vacuity": 1 / self.likelihood.alphas(self.network(x)).mean(1)} if self.classifies else {}
