import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl

from uqhole.posteriors.variational import draw_once, kl_divergence, make_variational


@pytest.mark.parametrize("by_fan_in", [False, True])
def test_kl_is_summed_over_every_weight_of_every_layer(by_fan_in):
    network = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(12, 4))
    means = [(p.detach().clone(), fan) for n, fan in ((0, 18), (3, 12)) for p in network[n].parameters()]
    assert make_variational(network, std=0.2, prior_std=0.7, by_fan_in=by_fan_in)
    priors = [Normal(0, 0.7 / fan**0.5 if by_fan_in else 0.7) for _, fan in means]
    expected = sum(kl.kl_divergence(Normal(m, 0.2), p).sum() for (m, _), p in zip(means, priors, strict=True))
    torch.testing.assert_close(kl_divergence(network), expected)


def test_a_convolutions_outputs_have_the_posteriors_moments():
    layer, x = nn.Conv2d(1, 1, 2), torch.randn(1, 1, 2, 2)
    mean = layer(x).item()
    make_variational(layer, std=0.3, prior_std=1, by_fan_in=False)
    draws = torch.tensor([draw_once(layer, x).item() for _ in range(3000)])
    std = 0.3 * (x.square().sum().item() + 1) ** 0.5
    assert draws.mean().item() == pytest.approx(mean, abs=4 * std / 3000**0.5)
    assert draws.std().item() == pytest.approx(std, rel=0.05)
