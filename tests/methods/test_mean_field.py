from functools import partial

import pytest
import torch
from lightning.pytorch import Trainer

from tests import plugins
from tests.helpers import built, prepare, train
from uqhole import MeanFieldVI
from uqhole.core.batch import Batch
from uqhole.likelihoods.categorical import Categorical
from uqhole.posteriors.variational import draw_once, kl_divergence
from uqhole.runs.trainer import quiet_lightning

NOISE, PRIOR = 0.5, 0.4


class KnownNoise(Categorical):
    def nll(self, outputs, targets):
        return ((outputs[..., 0] - targets).square() / (2 * NOISE**2)).mean(1)


def test_recovers_the_mean_field_solution_of_bayesian_linear_regression():
    """The optimum has the exact posterior's mean, and variances 1 / Λᵢᵢ for its precision Λ."""
    x = torch.randn(20, 3) @ torch.tensor([[1, 0.8, 0], [0, 0.6, 0], [0, 0, 0.3]])
    y = x @ torch.tensor([1.0, -1, 2]) + NOISE * torch.randn(20)
    precision = x.T @ x / NOISE**2 + torch.eye(3) / PRIOR**2
    steps = 3000
    method = MeanFieldVI(
        prior_std=PRIOR,
        init_std=0.05,
        backbone=partial(plugins.Affine, bias=False),
        optimizer=partial(torch.optim.Adam, lr=0.02),
        scheduler=partial(torch.optim.lr_scheduler.CosineAnnealingLR, T_max=steps),
        scheduler_interval="step",
    )
    built(method, shape=(3,), outputs=1, size=20).likelihood = KnownNoise()
    with quiet_lightning():
        trainer = Trainer(accelerator="cpu", max_epochs=1, barebones=True, limit_val_batches=0)
        trainer.fit(method, (Batch(x, y, torch.arange(20), 20) for _ in range(steps)))
    weight = method.network.parametrizations.weight
    torch.testing.assert_close(
        weight.original[0], precision.inverse() @ x.T @ y / NOISE**2, atol=0.03, rtol=0
    )
    torch.testing.assert_close(weight[0].log_std[0].exp(), precision.diag() ** -0.5, atol=0, rtol=0.1)


@pytest.mark.parametrize("temperature", [1.0, 0.1])
def test_loss_is_mean_nll_plus_summed_kl_over_the_subsets_size(temperature):
    method = prepare({"model": "MeanFieldVI", "model.temperature": temperature, "data.train_size": 40}).method
    x, y = torch.randn(6, 1, 8, 8), torch.arange(6)
    torch.manual_seed(5)
    nll = torch.nn.functional.cross_entropy(draw_once(method.network, x), y)
    torch.manual_seed(5)
    torch.testing.assert_close(method.loss(x, y)[0], nll + temperature * kl_divergence(method.network) / 40)


def test_warm_up_raises_the_kl_weight_to_the_temperature():
    method = MeanFieldVI(temperature=0.5, warmup_epochs=4)
    assert [method.kl_weight(epoch) for epoch in (0, 1, 4, 9)] == [0, 0.125, 0.5, 0.5]
    first_epoch = {"model": "MeanFieldVI", "trainer.max_epochs": 1}
    assert (
        train(first_epoch, {"model.warmup_epochs": 4}).method.train_loss
        < 3
        < train(first_epoch).method.train_loss
    )


def test_each_sample_is_one_function_across_batches():
    method, x = built(MeanFieldVI(init_std=0.1)), torch.randn(6, 1, 8, 8)
    whole = method.scorer.draw(x, 0).samples
    torch.testing.assert_close(method.scorer.draw(x[4:], 1).samples, whole[:, 4:])
