import pytest
import torch

from uqhole import MLP, ConvNet
from uqhole.posteriors.chains import Chains, in_span
from uqhole.posteriors.prior import Prior, paired_noise


def drawn(chains, count):
    return [block.std * torch.randn(count, *block.shape) for block in chains.blocks]


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_the_kernel_is_the_covariance_of_very_wide_random_networks(task, depth):
    torch.manual_seed(0)
    prior, x = Prior.of(task, None), torch.randn(5, 4) * torch.tensor([0.2, 1, 1, 1, 2])[:, None]
    chains = Chains(MLP(shape=(4,), outputs=1000, hidden=[1000] * depth), (4,), prior, 100)
    outputs = chains(drawn(chains, 30), x)
    kernel = prior.kernel(x, x, depth)
    unit = kernel.diag().sqrt().outer(kernel.diag().sqrt())
    torch.testing.assert_close((outputs @ outputs.mT).mean(0) / 1000 / unit, kernel / unit, atol=0.07, rtol=0)
    torch.testing.assert_close(prior.variance(x, depth), kernel.diag(), atol=0, rtol=1e-3)


def test_a_convolutional_networks_prior_is_the_same_at_every_width():
    torch.manual_seed(0)
    x, spreads = torch.randn(4, 1, 8, 8), []
    for width in (4, 32):
        chains = Chains(ConvNet(shape=(1, 8, 8), outputs=10, width=width), (1, 8, 8), Prior(5, 0.1), 100)
        spreads.append(chains(drawn(chains, 150), x).std().item())
    assert spreads[0] == pytest.approx(spreads[1], rel=0.15)


def test_stacked_chains_compute_what_each_network_would():
    network, x = MLP(shape=(6,), outputs=3, hidden=[5, 4]), torch.randn(7, 6)
    chains = Chains(network, (6,), Prior(5, 0.1), 100)
    weights = drawn(chains, 3)
    network.load_state_dict({b.name: w[1] for b, w in zip(chains.blocks, weights, strict=True)})
    torch.testing.assert_close(chains(weights, x)[1], network(x))


def test_the_span_keeps_lengths_and_products_with_the_training_inputs():
    training, x = torch.randn(4, 9), torch.randn(6, 9)
    basis = torch.linalg.qr(training.T)[0]
    torch.testing.assert_close(in_span(x, basis).norm(dim=1), x.norm(dim=1))
    torch.testing.assert_close(in_span(x, basis) @ in_span(training, basis).T, x @ training.T)


@pytest.mark.parametrize("samples", [2, 7, 40])
def test_paired_noise_has_exact_moments(samples):
    noise = paired_noise(samples, 3, torch.Generator().manual_seed(0))
    assert noise.shape == (samples, 3) and noise.mean(0).abs().max() < 1e-12
    assert noise.square().mean(0).tolist() == pytest.approx([1] * 3)
