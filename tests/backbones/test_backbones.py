import copy
import itertools

import pytest
import torch
from torch import nn
from torchvision.models import resnet18

from tests import plugins
from uqhole import MLP, ResNet18, UserError
from uqhole.backbones.backbone import build_network


@pytest.mark.parametrize("hidden", [[], [5], [7, 6, 5]])
def test_mlp_is_the_plain_network_with_pytorchs_initialisation(hidden):
    torch.manual_seed(1)
    ours = MLP(shape=(2, 3), outputs=4, hidden=hidden)
    torch.manual_seed(1)
    layers = [nn.Linear(a, b) for a, b in zip([6, *hidden], [*hidden, 4], strict=True)]
    plain = nn.Sequential(nn.Flatten(), *[part for layer in layers for part in (layer, nn.ReLU())][:-1])
    x = torch.randn(8, 2, 3)
    torch.testing.assert_close(ours(x), plain(x))


def test_he_initialisation_and_scale():
    layer = MLP(shape=(400,), outputs=2, hidden=[500], init="he", init_scale=3).layers[0]
    assert layer.weight.std().item() == pytest.approx(3 * (2 / 400) ** 0.5, rel=0.01)
    assert not layer.bias.any()


def test_resnet_is_torchvisions_with_the_small_image_stem():
    ours, reference = ResNet18(shape=(3, 32, 32), outputs=10), resnet18(num_classes=10)
    reference.conv1, reference.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    reference.load_state_dict(dict(zip(reference.state_dict(), ours.state_dict().values(), strict=True)))
    x = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(ours(x), reference(x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        (plugins.FixedInputs, r"does not fit inputs of shape \[4\]"),
        (plugins.FixedOutputs, r"into \[2, 77\], not a tensor of shape \[2, 3\]"),
        (ResNet18, "needs images"),
        (resnet18, "must take `shape` and `outputs`"),  # a positional shape would start a download
    ],
)
def test_a_misfit_is_explained(backbone, message):
    with pytest.raises(UserError, match=message):
        build_network(backbone, (4,), 3, torch.zeros(2, 4))


@pytest.mark.parametrize("width", [2, 4, 6])
def test_a_narrow_resnets_gradients_equal_those_in_float64(width):
    network, x, found = (
        ResNet18(shape=(3, 32, 32), outputs=10, width=width).eval(),
        torch.randn(64, 3, 32, 32),
        [],
    )
    for kind in (torch.float32, torch.float64):
        gradients = torch.autograd.grad(network.to(kind)(x.to(kind)).square().mean(), network.parameters())
        found.append(torch.cat([gradient.flatten() for gradient in gradients]).double())
    assert (found[0] - found[1]).norm() < 1e-3 * found[1].norm()


@pytest.mark.parametrize("side", [8, 13])
def test_a_narrow_resnet_trains_on_two_threads_as_pytorchs_own_layers_do(side, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    ours = ResNet18(shape=(3, side, 16), outputs=10, width=4).double()
    plain, x = copy.deepcopy(ours), torch.randn(6, 3, side, 16).double()
    for layer, usual in itertools.product(plain.modules(), (nn.Conv2d, nn.BatchNorm2d)):
        if isinstance(layer, usual):
            layer.__class__ = usual
    for network in (ours, plain):
        network(x).square().mean().backward()
    torch.testing.assert_close(*([p.grad for p in network.parameters()] for network in (ours, plain)))
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_a_narrow_resnet_compiles_as_one_graph_in_training():
    network, x = ResNet18(shape=(3, 8, 8), outputs=10, width=4).double(), torch.randn(6, 3, 8, 8).double()
    torch.testing.assert_close(torch.compile(network, backend="eager", fullgraph=True)(x), network(x))
