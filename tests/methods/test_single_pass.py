"""SNGP, Evidential, PackedEnsemble and BatchEnsemble, each against a closed form or another computation."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from torch import nn

import uqhole
from tests.helpers import fit
from uqhole.core.description import DataDescription
from uqhole.methods.evidential import Dirichlet, NormalInverseGamma


def built(method, shape=(5,), outputs=3, scale=None):
    method.build(DataDescription(shape, outputs, 30, scale))
    return method.eval().requires_grad_(False)


def test_sngps_posterior_is_that_of_a_gaussian_process_on_its_hidden_outputs():
    torch.manual_seed(0)
    method = built(
        uqhole.SNGP(samples=1000, hidden=2, features=1500, length=0.3, amplitude=2), outputs=1, scale=(0, 1)
    )
    x, y, new = (
        torch.randn(30, 5),
        0.5 * torch.randn(30),
        torch.randn(20, 5) * torch.linspace(0.3, 60, 20)[:, None],
    )
    method.fit_posterior([(x, y)])
    kernel = kernels.ConstantKernel(4) * kernels.RBF(0.3)
    exact = GaussianProcessRegressor(kernel, alpha=float(y.square().mean()), optimizer=None)
    expected = exact.fit(method.network(x), y).predict(method.network(new), return_std=True)[1]
    assert expected.max() > 4 * expected.min()
    np.testing.assert_allclose(method.sample(new)[..., 0].std(0), expected, rtol=0.15)


def test_sngp_keeps_every_layer_within_its_bound():
    folder, _ = fit({"model": "SNGP", "model.bound": 0.8, "trainer.max_epochs": 60})
    norms = [torch.linalg.matrix_norm(layer.weight, 2) for layer in uqhole.load(folder).method.network.layers]
    assert min(norms) > 0.75 and max(norms) < 0.85


def test_the_dirichlets_closed_forms_are_those_of_its_draws():
    outputs, likelihood = torch.tensor([[[2.0, -1.0, 0.5]]]), Dirichlet()
    alphas = likelihood.alphas(outputs)[0, 0].numpy()
    p, y = stats.dirichlet(alphas).rvs(200_000, random_state=0), torch.tensor([2])
    information = stats.entropy(p.mean(0)) - stats.entropy(p.T).mean()
    assert likelihood.epistemic(outputs).item() == pytest.approx(information, rel=0.01)
    assert likelihood.nll(outputs, y).item() == pytest.approx(((p - [0, 0, 1]) ** 2).sum(1).mean(), rel=0.01)
    divergence = -stats.dirichlet([*alphas[:2], 1]).entropy() - math.log(2)
    assert likelihood.penalty(outputs, y).item() == pytest.approx(divergence, rel=1e-4)


def test_the_normal_inverse_gammas_likelihood_is_the_integral_over_its_noise():
    outputs, likelihood = torch.tensor([[[0.3, 0.5, 2.0, 1.0]]]), NormalInverseGamma()
    gamma, nu, alpha, beta = map(float, likelihood.parameters_in(outputs))
    noise = stats.invgamma(alpha, scale=beta)
    density = integrate.quad(
        lambda v: stats.norm.pdf(1.5, gamma, math.sqrt(v + v / nu)) * noise.pdf(v), 0, np.inf
    )[0]
    assert likelihood.nll(outputs, torch.tensor([1.5])).item() == pytest.approx(-math.log(density), rel=1e-4)
    assert likelihood.predictive(outputs)[0, 0, 1].item() ** 2 == pytest.approx(noise.mean(), rel=1e-4)
    assert likelihood.epistemic(outputs).item() == pytest.approx(noise.mean() / nu, rel=1e-4)


def test_a_packed_ensemble_is_one_grouped_network_that_is_alpha_times_as_wide():
    method = built(uqhole.PackedEnsemble(4, 2, backbone=partial(uqhole.MLP, hidden=[12, 8])))
    layers = nn.Conv1d(5, 24, 1), nn.Conv1d(24, 16, 1, groups=4), nn.Conv1d(16, 12, 1, groups=4)
    for index, layer in enumerate(layers):
        for name, weights in layer.named_parameters():
            each = [method.state_dict()[f"networks.{k}.layers.{index}.{name}"] for k in range(4)]
            weights.data = torch.cat(each).view_as(weights)
    x = torch.randn(7, 5)
    grouped = layers[2](layers[1](layers[0](x[..., None]).relu()).relu())
    torch.testing.assert_close(method.sample(x), grouped.view(7, 4, 3).transpose(0, 1))
    with pytest.raises(uqhole.UserError, match="Use a built-in backbone"):
        built(uqhole.PackedEnsemble(backbone=lambda shape, outputs: nn.Linear(5, outputs)))


def test_each_member_of_a_batch_ensemble_is_a_network_with_rank_one_changes_to_its_weights():
    backbone, shape = partial(uqhole.ConvNet, width=3), (2, 8, 8)
    method, x = built(uqhole.BatchEnsemble(3, backbone=backbone), shape), torch.randn(4, *shape)
    for weights in method.parameters():
        weights += 0.1 * torch.randn_like(weights)
    member = backbone(shape=shape, outputs=3).requires_grad_(False)
    for name, layer in member.named_modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            shared = method.network.get_submodule(name)
            layer.weight.copy_(shared.layer.weight * shared.s[1].transpose(0, 1) * shared.r[1])
            layer.bias.copy_(shared.bias[1].flatten())
    torch.testing.assert_close(method.sample(x)[1], member(x), atol=1e-4, rtol=1e-4)
