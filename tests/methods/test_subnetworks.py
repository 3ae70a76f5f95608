from functools import partial

import pytest
import torch
from scipy.spatial.distance import jensenshannon

import uqhole
from tests.helpers import SGD, built, prepare, train
from uqhole.methods.subnetworks import mask_information


def test_a_sample_is_a_smaller_mlp_cut_from_the_wide_one():
    backbone = partial(uqhole.MLP, hidden=[12, 8])
    model = built(uqhole.SubnetworkEnsemble(samples=3, keep=0.25, mask_steps=5, backbone=backbone))
    x = torch.randn(20, 1, 8, 8)
    model.fit_posterior([(x, torch.randint(3, (20,)))])
    first, second, last = model.network.layers
    for mask, sample in zip(model.masks, model.sample(x), strict=True):
        a, b = (layer > 0 for layer in mask.split([12, 8]))
        assert (a.sum(), b.sum()) == (3, 2)
        hidden = (x.flatten(1) @ first.weight[a].T + first.bias[a]).relu()
        hidden = (4 * hidden @ second.weight[b][:, a].T + second.bias[b]).relu()
        torch.testing.assert_close(sample, 4 * hidden @ last.weight[:, b].T + last.bias)


def test_the_reward_for_two_masks_is_their_jensen_shannon_divergence():
    scores = torch.randn(2, 5).double()
    p, q = (torch.stack([chances, 1 - chances]).numpy() for chances in scores.sigmoid())
    assert mask_information(scores.sigmoid()).item() == pytest.approx((jensenshannon(p, q) ** 2).mean())


def test_learnt_masks_fit_better_than_random_ones_and_the_reward_parts_them():
    settings = {"model": "SubnetworkEnsemble", "model.mask_steps": 0, "trainer.max_epochs": 10}
    run = train(SGD, settings)
    model, data = run.method, run.trainer.train_dataloader
    before = {name: values.clone() for name, values in model.network.state_dict().items()}

    def extract(steps, diversity):
        model.mask_steps, model.diversity = steps, diversity
        model.fit_posterior(data.in_order())
        return model.likelihood.nll(model.sample(data.inputs), data.targets).mean(), model.masks.var(0).mean()

    random, greedy, diverse = extract(0, 0), extract(80, 0), extract(80, 5)
    assert max(greedy[0], diverse[0]) < random[0] / 2
    assert diverse[1] > greedy[1]
    torch.testing.assert_close(model.network.state_dict(), before, atol=0, rtol=0)


def test_refuses_other_backbones():
    with pytest.raises(uqhole.UserError, match="needs the backbone MLP"):
        prepare({"model": "SubnetworkEnsemble", "model.backbone": "tests.plugins.ConvNet"})
