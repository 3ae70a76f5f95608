"""Linear and convolutional layers whose weights are drawn from a factorised Gaussian."""

import math

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

LAYERS = (
    nn.Linear,
    nn.Conv1d,
    nn.Conv2d,
    nn.Conv3d,
    nn.ConvTranspose1d,
    nn.ConvTranspose2d,
    nn.ConvTranspose3d,
)


class GaussianDraw(nn.Module):
    """Reparameterises a tensor as w = μ + σ·ε with ε ~ N(0, 1), where μ is the tensor itself."""

    def __init__(self, mean: Tensor, std: float, prior_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full_like(mean, math.log(std)))
        self.prior_std = prior_std

    def forward(self, mean: Tensor) -> Tensor:
        return torch.addcmul(mean, self.log_std.exp(), torch.randn_like(mean))

    def kl(self, mean: Tensor) -> Tensor:
        """Σ KL(N(μ, σ²) ‖ N(0, s²)) = Σ (σ² + μ²) / 2s² − log(σ / s) − ½."""
        second_moment = (2 * self.log_std).exp().sum() + mean.square().sum()
        constant = mean.numel() * (math.log(self.prior_std) - 0.5)
        return second_moment / (2 * self.prior_std**2) - self.log_std.sum() + constant


def make_variational(network: nn.Module, std: float, prior_std: float, by_fan_in: bool) -> int:
    """Reparameterise the weights and biases of the trainable layers in place, and count those layers."""
    layers = [module for module in network.modules() if isinstance(module, LAYERS)]
    layers = [layer for layer in layers if layer.weight.requires_grad]
    for layer in layers:
        scale = prior_std / math.sqrt(layer.weight[0].numel()) if by_fan_in else prior_std
        for name in ("weight", "bias"):
            mean = getattr(layer, name)
            if mean is not None:
                parametrize.register_parametrization(layer, name, GaussianDraw(mean, std, scale))
    return len(layers)


def kl_divergence(network: nn.Module) -> Tensor:
    """KL(posterior ‖ prior), summed over every reparameterised weight."""
    chains = [m for m in network.modules() if isinstance(m, parametrize.ParametrizationList)]
    terms = [draw.kl(chain.original) for chain in chains for draw in chain if isinstance(draw, GaussianDraw)]
    return torch.stack(terms).sum()


def draw_once(network: nn.Module, x: Tensor) -> Tensor:
    """The network's output under one draw of its weights, even where a layer is used twice."""
    with parametrize.cached():
        return network(x)
