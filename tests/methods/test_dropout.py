from functools import partial

import pytest
import torch

from tests import plugins
from tests.helpers import built, prepare
from uqhole import MLP, MCDropout, ResNet18, UserError


@pytest.mark.parametrize("backbone", [MLP, partial(ResNet18, width=2)])
def test_the_shared_trunk_runs_once_and_changes_no_sample(backbone):
    method, x = built(MCDropout(backbone=backbone)).eval(), torch.randn(4, 1, 8, 8)
    first = next(m for m in method.network.modules() if hasattr(m, "weight"))
    calls = []
    first.register_forward_hook(lambda *_: calls.append(1))
    torch.manual_seed(3)
    samples = method.sample(x)
    assert (len(samples), len(calls)) == (30, 1)
    method.network.dropout.train()
    torch.manual_seed(3)
    torch.testing.assert_close(samples, torch.stack([method.network(x) for _ in range(30)]))


def test_the_methods_rate_follows_each_hidden_layer():
    method = prepare(
        {"model": "MCDropout", "model.dropout": 0.25, "model.backbone.hidden": [90, 80, 70]}
    ).method
    seen = []
    method.network.dropout.register_forward_hook(lambda _, x, out: seen.append(out[x[0] > 0] == 0))
    method.loss(torch.randn(200, 1, 8, 8), torch.zeros(200, dtype=torch.long))
    assert [dropped.float().mean().item() for dropped in seen] == pytest.approx([0.25] * 3, abs=0.03)
    assert prepare({"model": "MCDropout"}).method.network.dropout.rate == 0.5


@pytest.mark.parametrize("functional", [False, True])
def test_a_users_dropout_is_on_and_batch_norm_is_not(functional):
    method = built(MCDropout(400, backbone=partial(plugins.ConvNet, functional=functional))).eval()
    x = 3 + torch.randn(4, 1, 8, 8)
    before = [buffer.clone() for buffer in method.buffers()]
    samples = method.sample(x)
    assert samples.std(0).min() > 0.05
    # The last layer is linear, so passes average to the plain prediction, under running statistics.
    assert ((samples.mean(0) - method.network(x)).abs() < 5 * samples.std(0) / 20).all()
    torch.testing.assert_close(list(method.buffers()), before, atol=0, rtol=0)
    assert not any(module.training for module in method.modules())


@pytest.mark.parametrize(
    "backbone", [plugins.Affine, partial(plugins.ConvNet, rate=0), partial(MLP, hidden=[])]
)
def test_identical_passes_are_an_error_that_says_why(backbone):
    with pytest.raises(UserError, match="identical, because it applies no dropout"):
        built(MCDropout(backbone=backbone))
