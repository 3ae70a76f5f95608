"""A mended network's maps: their sizes, the fast variance, and the mistakes that are named."""

import numpy as np
import pytest
import torch
from torch import nn

import uqhole
from tests.laws.mended.test_elements import KINDS, convolutions, images

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
X, Y = images(0, 20)


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return uqhole.mend(convolutions(3), X, Y, val=images(100, 20), classes=["ground", "ring", "core"])


def test_the_variance_in_float32_is_the_posteriors(model):
    posterior = model.method.posterior
    z = next(iter(model.adapter.read(images(50, 2)[0])[1])).x.features.movedim(1, -1).flatten(0, -2)
    np.testing.assert_allclose(
        posterior.variance(z), posterior.scaled(posterior.moments(z)).variance, 0.02, 1e-3
    )


def test_images_of_several_sizes_get_maps_of_their_own(model):
    pairs = [(X[0, :, :12], Y[0, :12]), (X[1], Y[1])]
    maps = model.maps([image for image, _ in pairs])
    assert [own.shape for own in maps["probabilities"]] == [(3, 12, 16), (3, 16, 16)]
    torch.testing.assert_close(maps["epistemic"][1], model.maps(X[1])["epistemic"][0])
    assert model.evaluate(*map(list, zip(*pairs, strict=True)))["test_size"] == 2
    assert len(model.predict(X[:0])) == 0


def test_the_features_are_those_of_the_main_head_and_not_the_auxiliary_one():
    assert uqhole.mend(KINDS["torchvision"].make(), X, Y).adapter.features.name == "classifier"


def test_lists_of_images_a_listed_val_and_a_void_under_one_logit_are_taken():
    x, y = images(50, 12, lambda mask: (mask > 0).long().index_fill(1, torch.tensor([0]), 255))
    model = uqhole.mend(
        convolutions(1),
        list(X),
        list((Y > 0).long().index_fill(1, torch.tensor([0]), 255)),
        val=[x, y],
        ignore_label=255,
    )
    assert model.classes == [0, 1] and "20 training examples" in repr(model) and model.threshold


def test_the_quality_is_low_where_the_network_is_sure_of_an_image_that_is_far_off(model):
    assert model.predict(255 * X)["quality"].max() < model.predict(X)["quality"].min()


def test_one_hot_labels_are_the_same_labels(model):
    x, y = images(50, 12)
    assert (
        model.evaluate(x, nn.functional.one_hot(y).movedim(-1, 1))["test/dice"]
        == model.evaluate(x, y)["test/dice"]
    )


def test_monitor_sees_a_broken_limit_on_misses_and_recalibrate_renews_it():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Conv2d(4, 3, 1))
    with torch.no_grad():  # the core is red
        network[0].weight.copy_(torch.eye(4, 3)[..., None, None])
        network[1].weight.copy_(torch.eye(4)[[2, 1, 0], :, None, None])
    model, (x, y) = uqhole.mend(network, X, Y), images(200, 60)
    model.limit_misses(0.1, x[:30], y[:30], of=2)
    assert not model.monitor(x[30:], y[30:]).broken
    assert model.monitor(0.3 * x[30:], y[30:]).broken == ["missed"]
    assert not model.recalibrate(0.3 * x[:30], y[:30]).monitor(0.3 * x[30:], y[30:]).broken


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


@pytest.mark.parametrize(
    ("network", "y", "message"),
    [
        (convolutions(3), Y.where(Y > 0, 255), "give it to mend as ignore_label"),
        (convolutions(3), Y[:, :9], r"labels have the shape \[9, 16\]"),
        (convolutions(3), Y[:15], "labels for 15 examples"),
        (convolutions(1), 255 * (Y > 0), "a logit or a quantity"),
        (convolutions(3, nn.InstanceNorm2d(3), nn.Sigmoid()), Y, "do not sum to 1"),
        (convolutions(3), torch.ones(20, 3, 16, 16), "several classes each"),
        (convolutions(1), 1000.5 + Y, "units that it was trained on"),
        (convolutions(3, Centred()), Y, "alone"),
    ],
)
def test_a_mistake_is_named(network, y, message):
    with pytest.raises(uqhole.UserError, match=message):
        uqhole.mend(network, X, y)


def test_the_limits_say_what_they_need(model):
    x, y = images(50, 12)
    with pytest.raises(uqhole.UserError, match="Name the class"):
        model.limit_misses(0.1, x, y)
    with pytest.raises(uqhole.UserError, match="no class 'rign'"):
        model.limit_misses(0.1, x, y, of="rign")
    with pytest.raises(uqhole.UserError, match="quality under which"):
        model.limit_error(0.1, x, y)
    rows = uqhole.mend(nn.Linear(3, 3), X[:, :, 0, 0], Y[:, 8, 4])
    with pytest.raises(uqhole.UserError, match="for each pixel or each token"):
        rows.maps(X[:, :, 0, 0])
