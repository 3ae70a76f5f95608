"""An exported model of pixels or tokens gives the numbers of predict and of maps, an example at a time."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import uqhole
from tests.model.export.test_writing import exported, run, texts


def discs(count, side=16):
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, side)] * 2).view(side, side, 2)
    masks = ((grid - torch.rand(count, 1, 1, 2)).norm(dim=-1) < 0.4).long()
    return masks[:, None] + 0.5 * torch.randn(count, 1, side, side), masks


def trained(outputs, x, y):
    network = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, outputs, 1))
    optimiser = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(40):
        optimiser.zero_grad()
        said = network(x)
        (nn.functional.cross_entropy(said, y) if outputs > 1 else (said[:, 0] - y).square().mean()).backward()
        optimiser.step()
    return network


def assert_same(session, model, rows, feeds):
    each = [run(session, **feed) for feed in feeds]
    found = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
    expected = dict(model.predict(rows).drop(columns="reason").items())
    expected |= {f"map_{name}": values for name, values in model.maps(rows).items()}
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], np.asarray(values, float), 5e-3, 1e-4, err_msg=name)


@pytest.mark.parametrize("outputs", [2, 1], ids=["masks", "quantities"])
def test_a_mended_network_of_pixels_leaves_with_its_maps(outputs):
    torch.manual_seed(0)
    (x, y), val, new = ((x, y if outputs > 1 else y + 0.5) for x, y in map(discs, (60, 80, 6)))
    model = uqhole.mend(trained(outputs, x, y), x, y, val=val)
    model.limit_error(0.2, *val, tolerance=0.6)
    if outputs > 1:
        model.limit_misses(0.05, *val)
    new[0][0, 0, :, ::2] += 3
    session, said = exported(model)
    assert_same(session, model, new[0], [{"inputs": image[None].numpy()} for image in new[0]])
    assert "one example at a time" in said
    assert run(session, inputs=np.full((1, 1, 16, 16), np.nan, "f4"))["flagged"].all()


def test_an_example_sets_the_images_size():
    torch.manual_seed(0)
    (x, y), large = discs(60), discs(3, 100)[0]
    model = uqhole.mend(trained(2, x, y), x, y, val=discs(40))
    assert_same(exported(model, large[:1])[0], model, large, [{"inputs": own[None].numpy()} for own in large])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lookup, self.head = nn.Embedding(20, 8, padding_idx=0), nn.Linear(8, 3)

    def forward(self, input_ids, attention_mask):
        return self.head(self.lookup(input_ids).tanh())


def test_a_tagger_takes_any_length_and_padding():
    torch.manual_seed(0)
    network, train, val, new = Tagger(), texts(80, 8), texts(60, 8), texts(6, 13)
    for own in (train, val, new):
        own["input_ids"][:, 0] = 1  # a mark that opens every text, and has no label
    labels = [(own["input_ids"] % 3).masked_fill(own["input_ids"] < 2, -100) for own in (train, val)]
    model = uqhole.mend(network, train, labels[0], val=(val, labels[1]))
    assert model.adapter.outputs.marks == (1,)
    feeds = [{name: own[row, None].numpy() for name, own in new.items()} for row in range(6)]
    assert_same(exported(model, val)[0], model, new, feeds)


@pytest.mark.parametrize("method", ["DeepEnsemble", "ResidualGP"])
def test_a_runs_unet_leaves_too(method, tmp_path):
    torch.manual_seed(0)
    x, y = discs(84)
    pixels = (100 + 50 * x).clamp(0, 255).byte().expand(-1, 3, -1, -1)
    for kind, values in {"images": pixels.permute(0, 2, 3, 1), "masks": y.byte()}.items():
        (folder := tmp_path / "discs" / kind).mkdir(parents=True)
        for index, own in enumerate(values[:80].numpy()):
            Image.fromarray(own).save(folder / f"{index}.png")
    network = {"model.backbone": "UNet", "model.backbone.width": 4, "model.backbone.depth": 1}
    settings = {"data.dataset": str(folder.parent), "data.val_size": 25, "trainer.max_steps": 10}
    run_ = uqhole.fit({"model": method, "model.members": 2} | network, settings, out="run")
    model, new = uqhole.load(run_.folder), pixels[80:]
    assert_same(exported(model)[0], model, new, [{"inputs": own[None].float().numpy()} for own in new])
