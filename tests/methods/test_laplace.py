from functools import partial

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests import plugins
from tests.helpers import built, fit, scored, weights
from uqhole.core.description import DataDescription
from uqhole.methods.laplace import _posterior
from uqhole.runs.launch import launch

DRAWS = 40_000


def regression(noise, prior_precision):
    model = uqhole.LastLayerLaplace(prior_precision, samples=DRAWS, backbone=plugins.Affine, noise=noise)
    model.build(DataDescription((3,), 1, 20, (0.0, 1.0)))
    x, y = torch.randn(20, 3), torch.randn(20)
    model.fit_posterior([(x, y)])
    design = nn.functional.pad(x, (0, 1), value=1) / model.likelihood.moments(model.network(x)[None])[1].T
    return model, (design.T @ design).detach()


@pytest.mark.parametrize("noise", ["constant", "per_input"])
def test_equals_bayesian_linear_regression(noise):
    model, curvature = regression(noise, prior_precision=2.0)
    new = torch.randn(4, 3)
    design = nn.functional.pad(new, (0, 1), value=1)
    expected = design @ torch.linalg.inv(curvature + 2 * torch.eye(4)) @ design.T
    samples = model.sample(new)
    torch.testing.assert_close(samples[..., 0].T.cov(), expected, atol=0.03 * expected.max().item(), rtol=0)
    torch.testing.assert_close(samples.mean(0), model.network(new), atol=0.02, rtol=0)


def test_the_default_prior_maximises_the_marginal_likelihood():
    model, curvature = regression("constant", prior_precision=None)
    squares = sum(p.square().sum().item() for p in model.network.parameters())
    eigenvalues = torch.linalg.eigvalsh(curvature).numpy()
    best = minimize_scalar(
        lambda tau: tau * squares + np.log(1 + eigenvalues / tau).sum(), bounds=(0.01, 1e3), method="bounded"
    )
    assert model.spread.max().item() == pytest.approx((eigenvalues.min() + best.x) ** -0.5, rel=0.01)


def test_classification_has_the_exact_hessian_where_it_factorises():
    """With zero weights every example has the same prediction, so the Kronecker product is exact."""
    model = built(
        uqhole.LastLayerLaplace(0.5, samples=DRAWS, backbone=partial(plugins.Affine, bias=False)), (2,), 3
    )
    nn.init.zeros_(model.network.weight)
    x, y = torch.randn(700, 2) / 10, torch.randint(3, (700,))
    model.fit_posterior([(x, y)])
    hessian = torch.autograd.functional.hessian(
        lambda w: nn.functional.cross_entropy(x @ w.view(2, 3), y, reduction="sum"), torch.zeros(6)
    )
    expected = torch.linalg.inv(hessian + 0.5 * torch.eye(6))
    torch.testing.assert_close(model.sample(torch.eye(2)).flatten(1).T.cov(), expected, atol=0.03, rtol=0)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_works_on_a_users_trained_weights(task):
    settings = {
        "model": "LastLayerLaplace",
        "data.task": task,
        "data.train_size": 100,
        "data.standardise": True,
    }
    folder, trained = fit(settings, {"trainer.max_epochs": 12})
    own = {k.removeprefix("network."): v for k, v in weights(folder).items() if k.startswith("network.")}
    torch.save(own, "mine.pt")
    with pytest.warns(uqhole.UserNotice, match="may have been trained on"):
        loaded = launch("test", [settings, {"weights": "mine.pt", "trainer.accelerator": "cpu"}])[1]
    assert loaded["steps"] == 0 and loaded["test/epistemic"] > 0
    if task == "classification":
        assert scored(loaded) == pytest.approx(scored(trained))
    else:  # the noise is set on the validation rows, as after training
        assert loaded["test/aleatoric"] == pytest.approx(trained["test/aleatoric"], rel=0.05)


def test_a_checkpoint_can_give_more_samples():
    folder, _ = fit({"model": "LastLayerLaplace", "model.samples": 2})
    more = {"ckpt_path": folder / "checkpoints/last.ckpt", "model.samples": 50}
    assert launch("test", [more])[1]["samples"] == 50


def test_refuses_a_network_that_does_not_end_in_a_linear_layer():
    def softmaxed(shape, outputs):
        return nn.Sequential(plugins.Affine(shape, outputs), nn.Softmax(-1))

    with pytest.raises(uqhole.UserError, match=r"returns the output of an nn\.Linear"):
        built(uqhole.LastLayerLaplace(backbone=softmaxed))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_posterior_is_that_of_laplace_torch(task):
    from laplace import KronLaplace

    classifies = task == "classification"
    head = nn.Linear(6, 4 if classifies else 1, bias=False).double()
    x, y = (
        torch.randn(700, 6).double(),
        torch.randint(4, (700,)) if classifies else torch.randn(700, 1).double(),
    )
    theirs = KronLaplace(head, task)
    theirs.fit(DataLoader(TensorDataset(x, y), 256))
    theirs.optimize_prior_precision(method="marglik")
    p = head(x).detach().softmax(1)
    curvature = (p.sum(0).diag() - p.T @ p) / len(p) if classifies else torch.ones(1, 1).double()
    outputs, features, spread = _posterior(head.weight.detach(), x, curvature, None)
    basis = torch.kron(outputs.contiguous(), features.contiguous())
    torch.testing.assert_close(
        basis * spread.flatten() ** -2 @ basis.T, theirs.posterior_precision.to_matrix()
    )
