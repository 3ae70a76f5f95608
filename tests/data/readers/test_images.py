from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from uqhole import DataModule, UserError, UserNotice
from uqhole.data import features
from uqhole.data.sources import Reader

GREY = Image.fromarray(np.add.outer(np.arange(32) * 6, np.arange(32)).astype(np.uint8))


def save(path, image=GREY, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def read(folder="images"):
    return Reader(Path()).read(folder, "train", "learn")


def test_images_as_people_have_them_equal_the_clean_one():
    sideways = Image.Exif()
    sideways[0x0112] = 6
    save("images/a/0 clean.png", GREY.convert("RGB"))
    save("images/a/grey.png")
    save("images/a/alpha.png", GREY.convert("RGBA"))
    save("images/a/palette.gif")
    save("images/a/deep.tif", Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257))
    save("images/Bus/rotated.png", GREY.rotate(90), exif=sideways)
    save("images/Bus/more/UPPER.PNG")
    save("images/bus /larger.JPG", GREY.resize((90, 64)), quality=98)
    for clutter in ("a/notes.txt", "a/.DS_Store", "Bus/Thumbs.db", "Bus/._rotated.png"):
        Path("images", clutter).write_text("not an image")
    with pytest.warns(UserNotice, match=r"not images: 'a/notes\.txt'\.$"):
        examples = read()
    assert examples.labels.tolist() == ["a"] * 5 + ["Bus"] * 3
    differences = (examples.inputs.int() - torch.tensor(np.asarray(GREY))).abs().amax((1, 2, 3))
    assert {name for name, most in zip(examples.files, differences, strict=True) if most} <= {
        "bus /larger.JPG"
    }
    assert differences.max() <= 3


def test_transparency_is_white():
    save("images/a/clear.png", Image.new("RGBA", (5, 5), (9, 9, 9, 0)))
    assert read().inputs.unique().tolist() == [255]


def test_a_new_or_broken_image_is_noticed():
    save("images/a/one.png")
    assert len(read()) == 1
    save("images/a/two.png")
    assert len(read()) == 2
    Path("images/a/two.png").write_bytes(Path("images/a/two.png").read_bytes()[:60])
    with pytest.raises(UserError, match=r"two\.png is cut off.*Replace or remove it"):
        read()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a/1.png", "2.png"], "every image in a class's subfolder"),
        (["train/a/1.png", "test/a/1.png"], "splits, not classes"),
        (["d/" * 25 + "1.png"], "nested more than 20"),
        ([], "holds no images"),
    ],
)
def test_a_wrong_layout_is_explained(files, message):
    Path("images").mkdir()
    for file in files:
        save(f"images/{file}")
    with pytest.raises(UserError, match=message):
        read()


def test_a_folder_too_large_for_memory_is_refused_before_it_is_read():
    save("images/a/1.png")
    with pytest.raises(UserError, match="GB in memory"):
        Reader(Path(), image_size=3_162_278).read("images", "train")


def test_frozen_features_are_timms_and_are_computed_once(monkeypatch):
    timm = pytest.importorskip("timm")
    options = {"encoder": "timm/resnet18.a1_in1k", "image_size": 32, "train_size": 80, "ood_rotation": [90]}
    try:
        reference = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    except OSError:
        pytest.skip("the pretrained resnet18 cannot be fetched here")
    for number in range(120):
        save(f"images/{number % 2}/{number}.png", GREY.rotate(number % 2 * 90 + number / 1.5))
    data = DataModule("images", **options)
    assert (data.description.shape, data.testing["rotation_90"].inputs.shape) == (
        (512,),
        (len(data.testing["test"]), 512),
    )
    test = data.testing["test"][:3]
    transform = timm.data.create_transform(
        **timm.data.resolve_data_config({"input_size": (3, 32, 32), "crop_pct": 1}, model=reference)
    )
    images = torch.stack([transform(Image.open(f"images/{file}").convert("RGB")) for file in test.files])
    torch.testing.assert_close(test.inputs, reference(images), atol=1e-4, rtol=1e-4)

    features.encode.cache_clear()
    monkeypatch.setattr(features, "_encoder", lambda name: pytest.fail("the cache was not used"))
    assert torch.equal(
        DataModule("images", **options | {"train_size": 9}).testing["test"][:3].inputs, test.inputs
    )
