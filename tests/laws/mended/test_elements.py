"""The six laws, over networks with an output for each pixel or token. The answers to match are their own."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional
from torchvision.models.segmentation.fcn import FCN

import uqhole
from tests.laws.mended import rows
from tests.laws.test_files_reveal_no_record import leaves
from tests.shapes import disc
from uqhole.core.inputs import mapped, tensors_in

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


def images(first, count, label=lambda mask: mask):
    pixels, masks = map(np.stack, zip(*map(disc, range(first, first + count)), strict=True))
    return torch.tensor(pixels).movedim(-1, 1) / 128 - 1, label(torch.tensor(masks))


def volumes(first, count):
    x, y = images(4 * first, 4 * count)
    return x.unflatten(0, (-1, 4)).transpose(1, 2), y.unflatten(0, (-1, 4))


def texts(first, count):
    """Tag each word by its mood, with some mistakes. The marks at either end and the padding have −100."""
    x = rows.tokens(rows.people(count, first))
    tags = (x["input_ids"] - 5 + torch.randn(x["input_ids"].shape, generator=torch.manual_seed(first))) // 4
    return x, tags.clamp(0, 2).long().where(x["input_ids"] > 4, -100)


def with_void(mask):
    return mask.index_fill(1, torch.tensor([0, 7]), 255)


def convolutions(outputs, *last, kind=nn.Conv2d):
    return nn.Sequential(kind(3, 6, 3, padding=1), nn.ReLU(inplace=True), kind(6, outputs, 1), *last)


class Stages(nn.Module):
    def __init__(self):
        super().__init__()
        self.early, self.late = nn.Conv2d(3, 5, 3, padding=1), nn.Conv2d(5, 6, 3, 2, 1)

    def forward(self, x):
        return {"aux": (early := self.early(x).relu()), "out": self.late(early).relu()}


def segformer():
    sizes = {
        "depths": [1],
        "hidden_sizes": [8],
        "sr_ratios": [1],
        "num_attention_heads": [1],
        "mlp_ratios": [1],
    }
    patches = {"num_encoder_blocks": 1, "patch_sizes": [3], "strides": [2], "decoder_hidden_size": 8}
    config = transformers.SegformerConfig(**sizes, **patches, num_labels=3)
    return transformers.SegformerForSemanticSegmentation(config)


def tagger():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(
        **sizes, vocab_size=len(rows.TOKENS), id2label=dict(enumerate(rows.GRADES))
    )
    return transformers.BertForTokenClassification(config)


@dataclass
class Kind:
    """``own`` turns the network's result into logits or a quantity, as [batch, outputs, *grid]."""

    make: Callable
    data: Callable = images
    own: Callable = lambda result: result
    options: dict = field(default_factory=dict)


KINDS = {
    "UNet": Kind(lambda: uqhole.UNet(shape=(3, 16, 16), outputs=3, width=6, depth=1)),
    "torchvision": Kind(
        lambda: FCN(Stages(), nn.Conv2d(6, 3, 1), nn.Conv2d(5, 3, 1)),
        lambda *which: images(*which, with_void),
        lambda result: result["out"],
        {"ignore_label": 255},
    ),
    "Hugging Face": Kind(
        segformer,
        lambda *which: images(*which, with_void),
        lambda result: functional.interpolate(result.logits, 16, mode="bilinear"),
    ),
    "a sigmoid": Kind(
        lambda: convolutions(1, nn.Sigmoid()),
        lambda *which: images(*which, lambda mask: (mask[:, None] > 0).float()),
        lambda result: torch.cat([1 - result, result], 1).clamp(min=1e-7).log(),
    ),
    "volumes": Kind(lambda: convolutions(3, kind=nn.Conv3d), volumes),
    "a quantity": Kind(lambda: convolutions(1), lambda *which: images(*which, lambda mask: 0.7 * mask + 0.1)),
    "tokens": Kind(tagger, texts, lambda result: result.logits.mT),
}


class Case:
    def __init__(self, name):
        torch.manual_seed(0)
        self.kind, self.network, self.regresses = KINDS[name], KINDS[name].make(), name == "a quantity"
        self.train, self.val, self.test = (self.kind.data(first, 30) for first in (0, 100, 200))
        optimiser = torch.optim.Adam(self.network.parameters(), 0.03)
        for _ in range(25):
            outputs, y = self.outputs(self.train[0]), self.classes(self.train[1])
            loss = (
                functional.mse_loss(outputs[:, 0], y)
                if self.regresses
                else functional.cross_entropy(outputs, y)
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        self.answers = self.outputs(self.test[0], self.network.eval()).detach()
        self.before = deepcopy(self.network.train().state_dict())

    def outputs(self, x, network=None):
        network = network or self.network
        return self.kind.own(network(**x) if isinstance(x, dict) else network(x))

    def classes(self, y):
        return y if self.regresses else y.squeeze(1).long().where(y.squeeze(1) != 255, -100)

    def mend(self, train=None, **options):
        return uqhole.mend(self.network, *train or self.train, inducing=30, **self.kind.options, **options)

    @cached_property
    def model(self):
        model = self.mend(val=self.val)
        model.limit_error(0.5, *self.val, tolerance=0.3)
        if not self.regresses:
            model.limit_misses(0.2, *self.val, of=model.classes[1])
        return model

    @cached_property
    def found(self):
        return self.model.predict(self.test[0])

    @cached_property
    def maps(self):
        return self.model.maps(self.test[0])

    @property
    def real(self):
        x = self.test[0]
        return x["input_ids"] > 2 if isinstance(x, dict) else torch.ones_like(self.answers[:, 0]).bool()


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    return Case(request.param)


def test_1_the_callers_examples_are_unchanged_and_all_used(case):
    metrics = case.model.evaluate(*case.test)
    for given, first in ((case.train, 0), (case.val, 100), (case.test, 200)):
        assert all(map(torch.equal, tensors_in(given), tensors_in(case.kind.data(first, 30))))
    assert " 30 training examples" in repr(case.model) and metrics["test_size"] == len(case.found) == 30
    if not case.regresses:
        y = case.classes(case.test[1])
        assert metrics["test/accuracy"] == pytest.approx(
            (case.answers.argmax(1) == y)[y >= 0].double().mean()
        )


def test_2_the_maps_are_the_networks_own_and_it_is_left_as_it_was(case):
    own = case.answers[:, 0] if case.regresses else case.answers.argmax(1)
    assert len(own.unique()) > 1
    torch.testing.assert_close(case.maps["prediction"][case.real], own[case.real])
    assert case.network.training
    torch.testing.assert_close(case.network.state_dict(), case.before, rtol=0, atol=0)


def test_3_an_example_is_the_same_alone_in_any_order_and_under_any_padding(case):
    for places in ([4], [9, 2, 2, 17]):
        x = mapped(lambda part, places=places: part[places], case.test[0])
        for form in rows.TOKENISED.forms.values() if isinstance(x, dict) else rows.TENSOR_FORMS.values():
            found = case.model.predict(form(x)) if len(places) > 1 else case.model.predict(x)
            expected = case.found.iloc[places].reset_index(drop=True)
            pd.testing.assert_frame_equal(found, expected, rtol=5e-3, atol=1e-5)


@pytest.mark.parametrize("way", ["save", "pickle"])
def test_4_a_stored_model_gives_the_same_numbers_and_keeps_its_guard(case, way):
    if way == "save":
        again = uqhole.load(case.model.save("stored"), trained=case.network)
    elif case.kind.make is segformer:
        pytest.skip("once SegFormer has run, it holds hooks that cannot be pickled")
    else:
        again = pickle.loads(pickle.dumps(case.model))
    pd.testing.assert_frame_equal(again.predict(case.test[0]), case.found, check_exact=True)
    torch.testing.assert_close(again.maps(case.test[0]), case.maps, rtol=0, atol=0)
    assert "defer" in case.found and ("covering" in case.maps) != case.regresses
    with pytest.raises(uqhole.UserError, match="are training rows"):
        again.limit_error(0.2, *case.train, tolerance=0.5)


@pytest.mark.parametrize("has_val", [True, False])
def test_5_mending_does_no_harm(case, has_val):
    model = case.model if has_val else case.mend(case.kind.data(0, 60))
    maps, y = model.maps(case.test[0]), case.test[1]
    if case.regresses:
        assert ((maps["lower"] <= y) & (y <= maps["upper"])).float().mean() > (0.93 if has_val else 0.9)
        assert (maps["upper"] - maps["lower"]).mean() < 1.2 * 3.92 * (
            case.answers[:, 0] - y
        ).square().mean().sqrt()
    else:
        found = (
            maps["probabilities"] if maps["prediction"].dim() == 2 else maps["probabilities"].movedim(1, -1)
        )
        torch.testing.assert_close(found[case.real], case.answers.softmax(1).movedim(1, -1)[case.real])
    assert model.predict(case.test[0])["flagged"].mean() < 0.3 and model.threshold


def test_6_a_saved_file_holds_no_map_and_no_elements_features(case):
    stored = leaves(torch.load(case.model.save("stored") / "checkpoints/last.ckpt", weights_only=True))
    posterior = case.model.method.posterior
    assert max(map(np.ndim, stored)) == 2
    chunks = case.model.adapter.read(case.train[0])[1]
    features = torch.cat([chunk.x.features.movedim(1, -1).flatten(0, -2) for chunk in chunks])
    nearest = torch.cdist(posterior["points"], posterior.embedded(features)).sort().values
    assert not (nearest[:, 0] < 0.01 * nearest[:, 2]).any()  # a point in a crowd singles out none of it


def test_the_quality_is_right_on_familiar_examples_and_falls_on_others(case):
    metrics, x = case.model.evaluate(*case.test), case.test[0]
    true = next(
        metrics[f"test/{name}"] for name in ("dice", "r2", "share_right") if f"test/{name}" in metrics
    )
    assert metrics["test/quality"] == pytest.approx(true, abs=0.06)
    if not isinstance(x, dict):
        odd = case.model.predict(x.flip(1).roll(1, -1) - x)
        assert odd["quality"].mean() < case.found["quality"].mean() and odd["flagged"].mean() > 0.8
        assert case.model.monitor(x.flip(1).roll(1, -1) - x).drifted
    assert case.model.figure(mapped(lambda part: part[:2], x)).axes
