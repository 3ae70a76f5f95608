import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from uqhole import UserNotice
from uqhole.studies.bo.surrogates.bnn import BayesianNetwork
from uqhole.studies.bo.surrogates.choice import SurrogateChoice
from uqhole.studies.bo.surrogates.ensemble import EnsembleSurrogate
from uqhole.studies.bo.surrogates.forest import Forest
from uqhole.studies.bo.surrogates.gp import GPSurrogate


def wave(count=40, noise=0.1):
    x = torch.rand(count, 1, dtype=torch.float64) * 3 - 1.5
    return x, (1.5 * x[:, 0]).sin() + noise * torch.randn(count, dtype=torch.float64)


def test_it_learns_and_its_draws_have_its_moments(surrogate):
    model, (x, y) = SurrogateChoice.of(surrogate).build(), wave(60)
    model.fit(x, y)
    x, y = wave(30, noise=0)
    predictive = model.predict(x)
    assert (predictive.mean - y).square().mean().sqrt() < 0.2
    assert 0.05 < predictive.noise_std < 0.4
    draws = torch.stack([model.draw(x) for _ in range(150)])
    assert ((draws.mean(0) - predictive.mean).abs() <= 0.4 * predictive.latent_std + 1e-9).all()
    assert draws.var(0).mean() == pytest.approx(predictive.latent_std.square().mean().item(), rel=0.3)


def test_a_draw_is_one_function(surrogate):
    model = SurrogateChoice.of(surrogate).build()
    model.fit(*wave())
    assert model.draw(torch.full((1200, 1), 2.5, dtype=torch.float64)).std() < 1e-4


@pytest.mark.parametrize("count", [15, 17])
def test_a_held_out_prediction_never_sees_its_folds_values_even_after_a_warm_start(surrogate, count):
    x, y = wave(count)
    fold = torch.arange(count) % 5 == 2

    def held_out(y):
        torch.manual_seed(1)
        model = SurrogateChoice.of(surrogate).build()
        model.held_out(x[:13], y[:13], 5)
        return model.held_out(x, y, 5)

    plain, changed = held_out(y), held_out(y + 5 * fold)
    torch.testing.assert_close(plain.mean[fold], changed.mean[fold])
    torch.testing.assert_close(plain.std[fold], changed.std[fold])
    assert (plain.mean[~fold] - changed.mean[~fold]).abs().max() > 0.1


def test_the_gp_equals_scikit_learns_at_the_same_hyperparameters():
    gp, (x, y), grid = GPSurrogate(), wave(), torch.linspace(-3, 3, 700, dtype=torch.float64)[:, None]
    gp.fit(x[:38], y[:38])
    gp.predict(grid)
    gp.fit(x, y)
    kernel, level, found = gp.model.covar_module, gp.model.mean_module.constant.item(), gp.predict(grid)
    theirs = GaussianProcessRegressor(
        kernel.outputscale.item() * kernels.RBF(kernel.base_kernel.lengthscale.item()),
        alpha=found.noise_std**2,
        optimizer=None,
    )
    mean, std = theirs.fit(x, y - level).predict(grid, return_std=True)
    np.testing.assert_allclose(found.mean, mean + level, atol=1e-6)
    np.testing.assert_allclose(found.latent_std, std, atol=1e-6)


def test_a_warm_gp_ends_near_a_fresh_one():
    warm, fresh, (x, y) = GPSurrogate(), GPSurrogate(warm_start=False), wave()
    for count in range(32, 41):
        warm.fit(x[:count], y[:count])
    fresh.fit(x, y)
    assert warm.fresh_size == 32
    torch.testing.assert_close(warm.predict(x).mean, fresh.predict(x).mean, atol=0.02, rtol=0)
    torch.testing.assert_close(warm.predict(x).std, fresh.predict(x).std, atol=0, rtol=0.1)


def test_a_failed_gp_fit_keeps_the_last_hyperparameters(monkeypatch):
    gp, (x, y) = GPSurrogate(), wave()
    gp.fit(x[:39], y[:39])
    noise = gp.predict(x).noise_std

    def fail(objective, options):
        objective.likelihood.raw_noise.data.fill_(torch.nan)
        raise RuntimeError("not positive definite")

    monkeypatch.setattr("uqhole.studies.bo.surrogates.gp.fit_gpytorch_mll_scipy", fail)
    with pytest.warns(UserNotice, match="GP fit failed"):
        gp.fit(x, y)
    assert gp.predict(x).noise_std == noise


def test_the_forest_agrees_with_scikit_learns():
    forest, (x, y), grid = Forest(trees=600), wave(), wave(50)[0]
    forest.fit(x, y)
    theirs = RandomForestRegressor(600, oob_score=True, random_state=0).fit(x, y)
    spread = np.std([tree.predict(grid) for tree in theirs.estimators_], axis=0)
    found = forest.predict(grid)
    np.testing.assert_allclose(found.mean, theirs.predict(grid), atol=0.04)
    assert found.latent_std.mean() == pytest.approx(spread.mean(), rel=0.05)
    assert found.noise_std == pytest.approx(
        np.sqrt(np.mean((theirs.oob_prediction_ - y.numpy()) ** 2)), rel=0.05
    )


def test_the_ensemble_equals_its_networks_trained_in_turn_on_squared_error():
    (x, y), ensemble = wave(), EnsembleSurrogate(members=3, epochs=40)
    torch.manual_seed(2)
    ensemble.fit(x, y)
    torch.manual_seed(2)
    outputs = []
    for _ in range(3):
        linear, relu = torch.nn.Linear, torch.nn.ReLU
        network = torch.nn.Sequential(linear(1, 50), relu(), linear(50, 10), relu(), linear(10, 1))
        optimiser = torch.optim.Adam(network.parameters(), 0.01, weight_decay=0.001)
        for _ in range(40):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(x.float())[:, 0], y.float()).backward()
            optimiser.step()
        outputs.append(network(x.float())[:, 0].detach().double())
    std, mean = torch.std_mean(torch.stack(outputs), 0, correction=0)
    torch.testing.assert_close(ensemble.predict(x).mean, mean, atol=3e-3, rtol=0)
    torch.testing.assert_close(ensemble.predict(x).latent_std, std, atol=3e-3, rtol=0)


def test_a_bnn_with_no_hidden_layer_is_bayesian_linear_regression():
    x = torch.linspace(-1.7, 1.7, 30, dtype=torch.float64)[:, None]
    y = 0.8 * x[:, 0] + 0.5 * torch.randn(30, dtype=torch.float64)
    bnn = BayesianNetwork(samples=2000, hidden=[], rate=0.005, epochs=2000)
    bnn.fit(x, y)
    found, design = bnn.predict(x), torch.cat([x, torch.ones_like(x)], dim=1)
    covariance = (design.T @ design / found.noise_std**2 + torch.eye(2)).inverse()
    mean = design @ covariance @ design.T @ y / found.noise_std**2
    torch.testing.assert_close(found.mean, mean, atol=0.08, rtol=0)
    torch.testing.assert_close(
        found.latent_std, (design @ covariance * design).sum(1).sqrt(), atol=0, rtol=0.2
    )
    assert found.noise_std == pytest.approx((y - mean).std().item(), rel=0.15)
