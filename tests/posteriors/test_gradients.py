import pytest
import torch

from uqhole.backbones import products
from uqhole.backbones.mlp import MLP
from uqhole.posteriors.chains import Chains
from uqhole.posteriors.gradients import by_autograd, by_hand
from uqhole.posteriors.prior import Prior


@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize(
    ("shape", "hidden", "outputs"), [((5,), [], 3), ((1,), [7], 1), ((6, 7), [8, 1, 4], 3), ((5,), [9, 4], 1)]
)
def test_backpropagation_by_hand_gives_autograds_gradients(shape, hidden, outputs, onednn, monkeypatch):
    if onednn:
        monkeypatch.setattr(products, "SMALLEST_PRODUCT", {2: 1, 3: 1})
    network = MLP(shape=shape, outputs=outputs, hidden=hidden)
    chains = Chains(network, shape, Prior.of("classification", None), 100)
    position = torch.randn(3 * chains.size)
    weights = chains.split(position)
    quick, plain = by_hand(weights), by_autograd(chains, weights)
    for batch in (11, 1, 11, 0):  # it keeps memory for each size, and a process may get no rows
        x = torch.randn(batch, *shape)
        torch.testing.assert_close(quick(x, torch.tanh), plain(x, torch.tanh), atol=1e-3, rtol=1e-3)
        position.normal_()
