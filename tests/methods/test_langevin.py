from functools import partial

import pytest
import torch
from lightning.pytorch import Callback
from scipy.stats import spearmanr

from tests.helpers import built, fit, scored
from tests.methods.posteriors import fitted
from uqhole import MLP, InfiniteNetwork, LangevinEnsemble, ResNet18, UserError
from uqhole.errors import UserNotice
from uqhole.methods import langevin
from uqhole.metrics.uncertainty import mutual_information

SHORT = {"model": "LangevinEnsemble", "model.members": 3, "model.length": 0.25, "trainer.max_epochs": 10}


class Interrupt(Callback):
    armed = False

    def on_train_epoch_start(self, trainer, pl_module):
        if Interrupt.armed and trainer.current_epoch == 7:
            raise RuntimeError("the power failed")


@pytest.mark.parametrize(
    ("count", "features"), [(40, 3), (12, 30), (1500, 3)], ids=["plain", "span", "batches"]
)
def test_a_linear_model_has_the_posterior_of_bayesian_linear_regression(count, features):
    torch.manual_seed(0)
    x, new = torch.randn(count, features), torch.randn(10, features)
    y = x @ torch.randn(features) / features**0.5 + 0.5 * torch.randn(count)
    method = LangevinEnsemble(partial(MLP, hidden=[]), members=100, samples=1000, length=0.5)
    ours = fitted(method, x, y).sample(new)[..., 0]
    assert method.chains.spans == (features > count)

    # Each noise variance gives a Gaussian posterior. They are weighed by its prior and its evidence.
    x, y, new = x.double(), y.double(), new.double()
    means, variances, evidence = [], [], []
    for noise in torch.logspace(-5, 1, 600).tolist():
        precision = x.T @ x / noise + features * torch.eye(features)
        mean = torch.linalg.solve(precision, x.T @ y / noise)
        misfit = (y - x @ mean).square().sum() / noise + features * mean.square().sum()
        prior = -langevin.NOISE_SHAPE * torch.tensor(noise).log() - langevin.NOISE_RATE / noise
        evidence.append(prior - (misfit + count * torch.tensor(noise).log() + precision.logdet()) / 2)
        means.append(new @ mean)
        variances.append((new * torch.linalg.solve(precision, new.T).T).sum(1))
    shares, means = torch.stack(evidence).softmax(0), torch.stack(means)
    mean = shares @ means
    std = (shares @ (torch.stack(variances) + (means - mean).square())).sqrt()
    assert ((ours.mean(0) - mean) / std).abs().max() < 0.25
    assert (ours.std(0) / std).tolist() == pytest.approx([1] * 10, abs=0.15)


def test_it_nears_the_infinite_network_as_it_widens():
    torch.manual_seed(0)
    x, new = torch.randn(30, 6), torch.randn(200, 6)
    y = x[:, :3].argmax(1)
    exact = mutual_information(fitted(InfiniteNetwork(samples=1000), x, y).sample(new).double())
    errors = []
    for width in (2, 8, 96):
        method = LangevinEnsemble(partial(MLP, hidden=[width, width]), members=30, samples=600)
        ours = mutual_information(fitted(method, x, y).sample(new).double())
        errors.append(float((ours - exact).abs().mean() / exact.mean()))
    assert errors == sorted(errors, reverse=True) and errors[-1] < 0.12
    assert spearmanr(ours, exact).statistic > 0.9


def test_it_learns_with_convolutions():
    metrics = fit(SHORT, {"model.backbone": "ConvNet", "model.backbone.width": 4, "model.length": 0.5})[1]
    assert metrics["test/accuracy"] > 0.7 and metrics["ood/held_out/auroc"] > 0.55


def test_an_interrupted_fit_resumes_to_the_same_samples(monkeypatch):
    settings = SHORT | {
        "checkpoint_seconds": 0,
        "trainer.callbacks": [{"class_path": f"{__name__}.Interrupt"}],
    }
    whole = fit(settings)[1]
    monkeypatch.setattr(Interrupt, "armed", True)
    with pytest.raises(RuntimeError, match="power"):
        fit(settings, {"out": "cut"})
    monkeypatch.setattr(Interrupt, "armed", False)
    monkeypatch.setattr(LangevinEnsemble, "_start", None)  # so it cannot begin again
    assert scored(fit(settings, {"out": "cut"})[1]) == scored(whole)


def test_a_diverging_chain_is_caught(monkeypatch):
    x = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    linear = partial(LangevinEnsemble, partial(MLP, hidden=[]), length=0.1)
    y = x[:, 0] + 0.3 * torch.randn(200)
    monkeypatch.setattr(langevin, "CAUTION", 3.0)
    monkeypatch.setattr(langevin, "LARGEST_STEP", 1e3)
    with pytest.warns(UserNotice, match="diverged"):
        method = fitted(linear(), x, y)
    assert method.sample(torch.eye(3)).mean(0)[:, 0].tolist() == pytest.approx([1, 0, 0], abs=0.1)
    monkeypatch.setattr(langevin, "CAUTION", 1e3)
    with pytest.warns(UserNotice), pytest.raises(UserError, match="diverge even with"):
        fitted(linear(), x, y)


def test_the_kept_states_stay_within_their_memory():
    x = torch.randn(100, 20)
    with pytest.warns(UserNotice, match="Only 20 samples fit"):
        method = fitted(LangevinEnsemble(memory=1e-3, length=0.05), x, (x[:, 0] > 0).long())
    assert method.states.nbytes <= 1e6 and len(method.sample(x)) == 20


def test_layers_without_a_prior_are_named():
    with pytest.raises(UserError, match=r"ResNet18 trains 'early\.0\.1\.weight'.* use ResidualGP"):
        built(LangevinEnsemble(partial(ResNet18, width=4)))


@pytest.mark.parametrize("labels", [torch.arange(12) % 3, torch.linspace(-1, 1, 12)])
def test_the_slope_is_the_derivative_of_the_summed_nll(labels):
    method = LangevinEnsemble(members=2, samples=2, length=0.01).fit(torch.randn(12, 4), labels)
    outputs = torch.randn(2, 12, method.outputs, requires_grad=True)
    if labels.is_floating_point():
        model = torch.distributions.Normal(outputs[..., 0], method.noise_stds[0, :, None])
    else:
        model = torch.distributions.Categorical(logits=outputs)
    (expected,) = torch.autograd.grad(-2.5 * model.log_prob(labels).sum(), outputs)
    torch.testing.assert_close(method._slope(labels, 2.5, outputs.detach()), expected)
