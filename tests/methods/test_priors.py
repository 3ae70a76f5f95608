from functools import partial

import pytest
import torch

import uqhole
from tests.helpers import SGD, built, prepare, train
from uqhole.core.description import DataDescription

PRIORS = SGD | {"model": "RandomisedPriorEnsemble", "model.members": 3, "model.prior_hidden": [8]}


def test_a_linear_model_cancels_its_prior_on_the_data_and_keeps_it_elsewhere():
    """The data says nothing of the last input, so there each member's slope stays the prior's."""
    backbone = partial(uqhole.MLP, hidden=[], init_scale=1e-9)
    model = uqhole.RandomisedPriorEnsemble(2.0, [], centre_priors=False, members=400, backbone=backbone)
    model.build(DataDescription((3,), 1, 30, (0.0, 1.0)))
    x = torch.randn(30, 3) * torch.tensor([1, 1, 0])
    y = x @ torch.tensor([1.5, -2, 0])
    optimiser = torch.optim.SGD(model.networks.parameters(), 0.3)
    for _ in range(150):
        optimiser.zero_grad()
        model.loss(x, y).sum().backward()
        optimiser.step()
    slopes = model.sample(torch.eye(3))[..., 0]
    torch.testing.assert_close(slopes[:, :2], torch.tensor([1.5, -2]).expand(400, 2), atol=1e-3, rtol=0)
    assert slopes[:, 2].var().item() == pytest.approx(2.0**2 * 2 / 3, rel=0.2)  # β² times He's variance


def test_centred_priors_leave_the_mean_output_alone_and_ignore_the_backbones_size():
    x = torch.randn(5, 1, 8, 8)
    narrow, wide = (
        built(uqhole.RandomisedPriorEnsemble(backbone=partial(uqhole.MLP, hidden=[width])))
        for width in (4, 64)
    )
    assert torch.equal(narrow.prior(x), wide.prior(x)) and wide.prior(x).std() > 1
    plain = built(uqhole.DeepEnsemble(backbone=partial(uqhole.MLP, hidden=[64])))
    torch.testing.assert_close(wide.sample(x).mean(0), plain.sample(x).mean(0))
    assert wide.network_parameters == plain.network_parameters


def test_weight_decay_never_touches_the_priors():
    settings = PRIORS | {"model.optimizer.weight_decay": 0.1}
    before, after = (run(settings).method.priors.state_dict() for run in (prepare, train))
    torch.testing.assert_close(after, before, atol=0, rtol=0)


@pytest.mark.parametrize(
    "options",
    [{}, {"model.bootstrap": True}, {"data.augment": ["crop"]}, {"data.train_size": 24}],
    ids=["plain", "bootstrap", "augmented", "span"],
)
def test_stored_prior_values_equal_fresh_ones(options, monkeypatch):
    settings = PRIORS | options | {"trainer.precision": "64-true", "trainer.max_epochs": 10}
    fast = train(settings).method
    monkeypatch.setattr(uqhole.RandomisedPriorEnsemble, "capabilities", uqhole.Capabilities())
    torch.testing.assert_close(fast.state_dict(), train(settings).method.state_dict(), atol=1e-9, rtol=0)
