import zipfile

import numpy as np
import pytest
import torch

from uqhole import DataModule, UserError

Y = np.arange(40) % 2
VECTORS = np.random.default_rng(0).normal(size=(40, 5))
IMAGES = np.random.default_rng(0).integers(256, size=(40, 3, 6, 7), dtype=np.uint8)


def opened(name="a.npz", options=None, **arrays):
    np.savez(name, **arrays)
    data = DataModule(name, **options or {})
    data.test_dataloader()
    return data


def test_embeddings_are_standardised_and_labels_may_be_text():
    data = opened(X=VECTORS, Y=np.array(["cat", "dog"])[Y, None])
    assert (data.classes, data.description.shape) == (["cat", "dog"], (5,))
    assert data.train_dataloader().inputs.std(0, correction=0).tolist() == pytest.approx([1] * 5)


def test_images_with_channels_last_or_as_floats_equal_channels_first():
    first = opened(x=IMAGES, y=Y).train_dataloader().inputs
    for name, x in (("last.npz", IMAGES.transpose(0, 2, 3, 1)), ("float.npz", IMAGES / 255)):
        torch.testing.assert_close(opened(name, x=x, y=Y.astype(float)).train_dataloader().inputs, first)
    assert opened("grey.npz", x=IMAGES[:, 0], y=Y).description.shape == (1, 6, 7)


def test_shifts_are_graded_and_keep_each_examples_index():
    data = opened(
        options={"ood_noise": [0.1, 0.5], "ood_rotation": [180], "test": "a.npz"}, x=IMAGES / 255, y=Y
    )
    test = data.testing["test"]
    for level in (0.1, 0.5):
        noise = data.testing[f"noise_{level}"].inputs - test.inputs
        assert noise.std() / test.inputs.std() == pytest.approx(level, rel=0.05)
    torch.testing.assert_close(data.testing["rotation_180"].inputs, test.inputs.flip(2, 3))
    split = opened(options={"ood_rotation": [30]}, x=IMAGES, y=Y).testing
    assert torch.equal(split["rotation_30"].index, split["test"].index)


def test_an_array_can_hold_the_groups():
    data = opened(options={"group": "site"}, x=VECTORS, y=Y, site=np.arange(40) // 4)
    assert not set(data.training.train.groups) & set(data.testing["test"].groups)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": VECTORS}, "has the arrays 'features', but no `x`"),
        ({"x": VECTORS}, "has no labels"),
        ({"x": VECTORS, "y": Y[:9]}, "one value, or one for each target, for each of 40"),
        ({"x": VECTORS, "y": np.eye(2)[Y]}, "save their argmax"),
        ({"x": VECTORS, "y": Y.astype(object)}, "could run code"),
        ({"x": np.where(np.arange(40)[:, None] == 7, np.inf, VECTORS), "y": Y}, "infinity in row 7"),
        ({"x": VECTORS[:, 0], "y": Y}, r"shape \[40\]"),
        ({"x": IMAGES[..., :3], "y": Y}, "first or last"),
    ],
)
def test_mistakes_are_explained(arrays, message):
    with pytest.raises(UserError, match=rf"a\.npz.*{message}"):
        opened(**arrays)


def test_a_shape_that_does_not_fit_the_model_is_explained():
    np.savez("odd.npz", x=VECTORS[:, :4])
    with pytest.raises(UserError, match=r"odd\.npz has numbers of shape \[4\], but the model takes .* \[5\]"):
        opened(options={"ood": ["odd.npz"]}, x=VECTORS, y=Y)


def test_a_huge_array_is_refused_from_its_header():
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        )
    with pytest.raises(UserError, match=r"4,000\.0 GB in memory"):
        DataModule("a.npz").test_dataloader()
