import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import PairwiseKernel, WhiteKernel

from tests.helpers import built, fit
from tests.methods.posteriors import fitted, network_kernel, wave
from uqhole import InfiniteNetwork, UserError
from uqhole.posteriors.hamiltonian import r_hat


def test_regression_and_its_noise_level_are_scikit_learns():
    x, y, new = wave(30)
    method = fitted(InfiniteNetwork(), x, y)
    kernel = PairwiseKernel(metric=network_kernel, gamma_bounds="fixed") + WhiteKernel(0.1)
    theirs = GaussianProcessRegressor(kernel).fit(x.double().numpy(), y.double().numpy())
    mean, std = theirs.predict(new.double().numpy(), return_std=True)
    means, noises = method.likelihood.moments(method.sample(new))
    assert noises[0, 0] ** 2 == pytest.approx(theirs.kernel_.k2.noise_level, rel=0.03)
    np.testing.assert_allclose(means.mean(0), mean, atol=0.01)
    np.testing.assert_allclose((means.var(0, correction=0) + noises[0] ** 2).sqrt(), std, rtol=0.02)


def test_classification_matches_quadrature():
    x, y = torch.tensor([[1.0, 0.2], [-0.5, 1]]), torch.tensor([1, 0])
    new = torch.tensor([[1.0, 0.2], [0.5, 0.5], [-2, -1]])
    method = fitted(InfiniteNetwork(scale=2, samples=4000, chains=20), x, y)
    ours = method.sample(new).softmax(-1)[..., 1]

    # The difference of the two logits is a Gaussian process with twice the kernel.
    nodes, weights = (torch.tensor(part) for part in np.polynomial.hermite_e.hermegauss(40))
    grid, mass = torch.cartesian_prod(*[nodes] * 3), torch.cartesian_prod(*[weights] * 3).prod(1)
    for place, point in enumerate(new):
        three = torch.cat([x, point[None]]).double()
        covariance = 2 * method.prior.kernel(three, three, 2) + 1e-6 * torch.eye(3)
        p = (grid @ torch.linalg.cholesky(covariance).T).sigmoid()
        posterior = mass * p[:, 0] * (1 - p[:, 1])
        for power in (1, 2):
            exact = (posterior * p[:, 2] ** power).sum() / posterior.sum()
            assert (ours[:, place] ** power).mean().item() == pytest.approx(exact.item(), abs=0.015)
    assert method.diagnostics()["r_hat"] < 1.05


def test_r_hat_sees_chains_that_disagree_or_drift():
    draws = torch.randn(400, 4, generator=torch.Generator().manual_seed(0))
    assert r_hat(draws).item() == pytest.approx(1, abs=0.01)
    assert r_hat(draws + torch.tensor([0, 0, 0, 2])) > 1.3
    assert r_hat(draws + torch.linspace(0, 4, 400)[:, None]) > 1.3


def test_a_run_reports_r_hat():
    metrics = fit({"model": "InfiniteNetwork"})[1]
    assert metrics["test/accuracy"] > 0.85 and 0.95 < metrics["r_hat"] < 1.1


def test_too_many_examples_are_refused_before_any_work():
    with pytest.raises(UserError, match="at most 5,000 training examples, not 5,001"):
        built(InfiniteNetwork(), size=5001)
