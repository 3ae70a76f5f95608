from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision import models

import uqhole
from tests.helpers import built, fit, weights, write_images
from tests.methods.built_in import QUICK, quick
from tests.pretend_device import pretending
from uqhole import DataModule, DeepEnsemble, MCDropout, Timm, Torchvision, UserError
from uqhole.backbones import pretrained
from uqhole.config.plugins import options_of

NAME = "timm/resnet18.a1_in1k"
SHAPE = {"shape": (3, 32, 32), "outputs": 3}
SHORT = {"trainer.max_epochs": 2, "trainer.logger": False, "data.train_size": 12, "data.test_size": 6}
TINY = {"model.backbone": "Timm", "model.backbone.name": "test_resnet", "model.backbone.size": 16}


@pytest.fixture
def published():
    with suppress(UserError):
        return Timm(**SHAPE, name=NAME)
    pytest.skip("needs the weights of timm's resnet18")


@pytest.fixture
def downloads(monkeypatch):
    """Seeded weights stand in for timm's published ones. Lists the models that were asked for."""
    asked, create = [], timm.create_model

    def made(name, wants_weights, **options):
        asked.extend([name] * wants_weights)
        return create(name, False, **options)

    monkeypatch.setattr(timm, "create_model", made)
    pretrained._downloaded.cache_clear()
    yield asked
    pretrained._downloaded.cache_clear()


def picture(side):
    coarse = np.random.default_rng(0).integers(40, 200, size=(8, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BILINEAR)


def as_tensor(image):
    return torch.tensor(np.asarray(image)).permute(2, 0, 1)[None]


def timms_own_features(image):
    model = timm.create_model(NAME.removeprefix("timm/"), pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"crop_pct": 1.0})
    with torch.no_grad():
        return model(prepare(image)[None])


def test_timms_model_and_frozen_features_see_images_as_timm_prepares_them(published):
    image, expected = picture(32), timms_own_features(picture(32))
    with torch.no_grad():
        features = published.eval().trunk(as_tensor(image) / 255)
    pair = as_tensor(image).repeat(20, 1, 1, 1).numpy(), np.arange(20) % 2
    frozen = DataModule(
        pair, test=(pair[0][:1], pair[1][:1]), encoder=NAME, val_size=0, train_size=2, stream=True
    )
    for found in (features, frozen.testing["test"].inputs):
        assert (found - expected).norm() < 0.05 * expected.norm()


def test_torchvisions_model_sees_images_as_torchvision_prepares_them(monkeypatch):
    own = models.resnet18()
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: own.state_dict())
    pretrained._downloaded.cache_clear()
    network, image = Torchvision(shape=(3, 224, 224), outputs=3).eval(), picture(224)
    pretrained._downloaded.cache_clear()
    own.fc = torch.nn.Identity()
    prepared = models.ResNet18_Weights.DEFAULT.transforms(resize_size=224)(image)[None]
    torch.testing.assert_close(
        network.trunk(as_tensor(image) / 255), own.eval()(prepared), atol=1e-4, rtol=1e-4
    )


def test_members_share_the_published_body_and_have_heads_of_their_own(downloads):
    method = built(DeepEnsemble(3, backbone=partial(Timm, name="test_resnet")), (1, 8, 8))
    first, second, _ = method.networks
    assert downloads == ["test_resnet"]
    assert torch.equal(first.body.conv1[0].weight, second.body.conv1[0].weight)
    assert first.body.conv1[0].weight is not second.body.conv1[0].weight
    assert not torch.equal(first.last.weight, second.last.weight)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("name", [name for name in QUICK if "backbone" in options_of(getattr(uqhole, name))])
def test_every_method_takes_it_and_loads_with_no_download(name, frozen, downloads):
    settings = (
        quick(name)
        | SHORT
        | TINY
        | {"data.dataset": write_images("set.mat"), "model.backbone.frozen": frozen}
    )
    if name in ("SubnetworkEnsemble", "PackedEnsemble"):
        with pytest.raises(UserError, match=r"needs the backbone MLP|Use a built-in backbone"):
            fit(settings)
        return
    if name == "LangevinEnsemble":
        settings["model.length"] = 0.02
        if not frozen:
            with pytest.raises(UserError, match="throw the pretrained weights away"):
                fit(settings)
            return
    folder, metrics = fit(settings)
    spread = "total" if name == "Deterministic" else "epistemic"
    assert metrics[f"test/{spread}"] > 0
    pretrained._downloaded.cache_clear()
    model = uqhole.load(folder)
    assert downloads == ["test_resnet"]
    assert model.predict("set.mat")[spread].min() > 0


def test_a_frozen_body_keeps_its_weights_and_statistics(downloads):
    settings = SHORT | TINY | {"data.dataset": write_images("set.mat"), "model.members": 1}
    start = Timm(**SHAPE, name="test_resnet", size=16).body.state_dict()
    for frozen in (True, False):
        after = weights(fit(settings, {"model.backbone.frozen": frozen})[0])
        same = [torch.equal(values, after[f"networks.0.body.{key}"]) for key, values in start.items()]
        assert all(same) if frozen else np.mean(same) < 0.5


def test_a_folder_is_read_at_the_models_size_as_plain_pixels(downloads):
    for row in range(20):
        Path(f"set/{row % 2}").mkdir(parents=True, exist_ok=True)
        picture(40).rotate(5 * row).save(f"set/{row % 2}/{row}.png")
    settings = SHORT | TINY | {"data.dataset": "set", "model.members": 2, "model.backbone.size": 24}
    folder, metrics = fit(settings, {"model.backbone.name": "resnet10t"})
    model = uqhole.load(folder)
    pixels = as_tensor(picture(40).resize((24, 24), Image.Resampling.BICUBIC)) / 255
    torch.testing.assert_close(model.sample("set")[:, :1], model.method.sample(pixels), atol=1e-5, rtol=1e-4)
    assert not metrics["notices"]


def test_inputs_that_are_normalised_already_are_refused(downloads):
    with pytest.raises(UserError, match="normalise to false"):
        Timm(**SHAPE, name="test_resnet", size=32)(torch.randn(2, 3, 32, 32))


@pytest.mark.parametrize(
    ("library", "name", "shares"),
    [
        (Torchvision, "resnet18", True),
        (Torchvision, "squeezenet1_1", False),
        (Torchvision, "googlenet", False),
        (Torchvision, "mobilenet_v3_small", False),
        (Timm, "test_vit", True),
    ],
)
def test_dropout_has_a_place_in_any_family(library, name, shares):
    method = built(MCDropout(3, backbone=partial(library, name=name, pretrained=False)), (1, 32, 32))
    x = torch.rand(4, 1, 32, 32)
    method.loss(x, torch.arange(4) % 3).sum().backward()
    assert all(p.grad is not None for p in method.parameters())
    assert method.network.shares_body == shares
    assert method.eval().sample(x).std(0).min() > 0


@pytest.mark.parametrize(
    ("library", "options", "message"),
    [
        (Timm, {"name": "resnet_18"}, "Did you mean 'resnet18'"),
        (Timm, {"name": "resnet18.nope"}, "timm has no"),
        (Torchvision, {"name": "resnet81"}, "no classifier called"),
        (Torchvision, {"name": "resnet18.v9"}, "IMAGENET1K_V1"),
        (Torchvision, {"name": "alexnet"}, "Set model.backbone.size"),
        (Timm, {"shape": (30,)}, "needs grey or colour images"),
    ],
)
def test_mistakes_are_explained(library, options, message):
    with pytest.raises(UserError, match=message):
        library(**SHAPE | {"pretrained": False} | options)


def test_a_model_from_a_folder_or_the_hub_is_the_one_that_timm_loads(published):
    body = timm.create_model("test_resnet", pretrained=False)
    timm.models._hub.save_for_hf(body, "mine", safe_serialization=True)
    local = Timm(**SHAPE, name="local-dir:mine")
    assert local.side == body.pretrained_cfg["input_size"][-1]
    assert torch.equal(local.body.conv1[0].weight, body.conv1[0].weight)
    assert torch.equal(Timm(**SHAPE, name=f"hf-hub:{NAME}").body.conv1.weight, published.body.conv1.weight)
    with pytest.raises(UserError, match="timm has no 'local-dir:absent'"):
        Timm(**SHAPE, name="local-dir:absent")


@pytest.mark.parametrize("accelerator", ["cpu", "cuda"])
def test_an_encoder_runs_on_the_device_that_was_asked_for_and_serves_on_the_cpu(accelerator, monkeypatch):
    seen, encoder = [], torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    encoder.pretrained_cfg = {"mean": [0.5] * 3, "std": [0.5] * 3}
    encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].device.type))
    monkeypatch.setattr("uqhole.data.features._encoder", lambda name: encoder)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: torch.device("cuda"))
    data = {
        "data.dataset": write_images(f"{accelerator}.mat"),
        "data.encoder": "test_resnet",
        "data.image_size": 8,
    }
    with pretending("cuda"):
        folder, _ = fit(SHORT, data, {"trainer.accelerator": accelerator})
        assert set(seen) == {accelerator}
        seen.clear()
        uqhole.load(folder).predict(data["data.dataset"])
    assert set(seen) == {"cpu"}
