"""Linear and convolutional layers whose weights are drawn from a factorised Gaussian."""

import math
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from uqhole.errors import listed, notify

LAYERS = (
    nn.Linear,
    nn.Conv1d,
    nn.Conv2d,
    nn.Conv3d,
    nn.ConvTranspose1d,
    nn.ConvTranspose2d,
    nn.ConvTranspose3d,
)
_drawn: ContextVar[dict[nn.Module, Tensor | None] | None] = ContextVar("drawn", default=None)


class GaussianDraw(nn.Module):
    """Reparameterises a tensor as w = μ + σ·ε with ε ~ N(0, 1), where μ is the tensor itself."""

    def __init__(self, mean: Tensor, std: float, prior_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full_like(mean, math.log(std)))
        self.prior_std = prior_std

    def forward(self, mean: Tensor) -> Tensor:
        drawn = _drawn.get()
        drawn = {} if drawn is None else drawn
        if self not in drawn:
            drawn[self] = torch.addcmul(mean, self.log_std.exp(), torch.randn_like(mean))
        return mean if (weights := drawn[self]) is None else weights

    def kl(self, mean: Tensor) -> Tensor:
        """Sum KL(N(μ, σ²) ‖ N(0, s²)) = (σ² + μ²) / 2s² − log(σ / s) − ½ over the tensor."""
        second_moment = (2 * self.log_std).exp().sum() + mean.square().sum()
        constant = mean.numel() * (math.log(self.prior_std) - 0.5)
        return second_moment / (2 * self.prior_std**2) - self.log_std.sum() + constant


def make_variational(network: nn.Module, std: float, prior_std: float, by_fan_in: bool) -> bool:
    """Reparameterise the trainable weights and biases of these layers in place, and say if there were any.

    A tensor that several modules hold gets one draw for them all.
    """
    holders = [(m, name, p) for m in network.modules() for name, p in m.named_parameters(recurse=False)]
    done: set[int] = set()
    for layer in [module for module in network.modules() if isinstance(module, LAYERS)]:
        if not any(source.requires_grad for source in _sources(layer, "weight")):
            continue
        scale = prior_std / math.sqrt(layer.weight[0].numel()) if by_fan_in else prior_std
        for name in ("weight", "bias"):
            sources = _sources(layer, name)
            if not sources or id(sources[0]) in done:  # tied to an earlier one
                continue
            done.update(map(id, sources))
            draw = GaussianDraw(getattr(layer, name), std, scale)
            ties = (
                []
                if parametrize.is_parametrized(layer, name)
                else [p[:2] for p in holders if p[2] is sources[0]]
            )
            for holder, held_as in ties or [(layer, name)]:
                parametrize.register_parametrization(holder, held_as, draw)

    trained = {name: p for name, p in network.named_parameters() if p.requires_grad and "log_std" not in name}
    fixed = {name: p for name, p in trained.items() if id(p) not in done}
    if done and any(p.dim() > 1 for p in fixed.values()):  # a normalisation's few numbers are no news
        share = sum(map(torch.numel, fixed.values())) / sum(map(torch.numel, trained.values()))
        notify(
            f"MeanFieldVI draws only linear and convolutional layers, so {share:.0%} of the weights of "
            f"{type(network).__name__} add no uncertainty: {listed(fixed, 3)}. "
            "SWAG and DeepEnsemble cover all."
        )
    return bool(done)


def _sources(layer: Any, name: str) -> list[Tensor]:
    """List the parameters that a tensor is, or is computed from. An old-style hook's has none."""
    if parametrize.is_parametrized(layer, name):
        return list(layer.parametrizations[name].parameters(recurse=False))
    return [values for key, values in layer.named_parameters(recurse=False) if key == name]


def kl_divergence(network: nn.Module) -> Tensor:
    """Sum KL(posterior ‖ prior) over every reparameterised weight."""
    terms = {}
    for chain in network.modules():
        if isinstance(chain, parametrize.ParametrizationList) and isinstance(draw := chain[-1], GaussianDraw):
            mean = list(chain.parameters(recurse=False))
            for earlier in list(chain)[:-1]:  # such as weight_norm
                mean = [earlier(*mean)]
            terms[draw] = draw.kl(mean[0])
    return torch.stack(list(terms.values())).sum()


def draw_once(network: nn.Module, x: Tensor, at_mean: bool = False) -> Tensor:
    """Run the network under one draw of its weights, even where one is used twice; or under their means."""
    draws = (module for module in network.modules() if isinstance(module, GaussianDraw))
    token = _drawn.set(dict.fromkeys(draws) if at_mean else {})
    try:
        with parametrize.cached():
            return network(x)
    finally:
        _drawn.reset(token)
