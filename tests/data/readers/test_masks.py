"""Folders with images/ and masks/, as people save them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import uqhole
from tests.shapes import COLOURS, GREYS, disc, folder_of, grey

SIZE = (32, 32)


def palette(mask, order=(0, 1, 2)):
    image = Image.fromarray(np.argsort(order)[mask].astype(np.uint8))
    image.putpalette(COLOURS[list(order)].astype(np.uint8).tobytes())
    return image


def with_strays(mask):
    values = GREYS[mask]
    values[0, 0], values[:3, -3:] = 40, 7
    return Image.fromarray(values)


def masks_in(folder, **options):
    data = uqhole.DataModule(folder, test_size=0, val_size=0, **options)
    labels = data.sources.training.labels
    return data.targets.classes, [data.reader.legend.read(path).numpy() for path in labels.tolist()]


FORMS = {
    "grey": (grey, [0, 128, 255]),
    "numbered": (lambda mask: Image.fromarray(mask.astype(np.uint8)), [0, 1, 2]),
    "16 bits": (lambda mask: Image.fromarray(1000 * mask.astype(np.uint16)), [0, 1000, 2000]),
    "grey as colour": (lambda mask: grey(mask).convert("RGB"), [0, 128, 255]),
    "colour": (lambda mask: palette(mask).convert("RGB"), ["#1e1e3c", "#3ca03c", "#dc5a46"]),
    "palette": (palette, [0, 1, 2]),
    "palettes in any order": (
        lambda mask: palette(mask, np.random.default_rng(mask.sum()).permutation(3)),
        ["#1e1e3c", "#3ca03c", "#dc5a46"],
    ),
    "clear background": (
        lambda mask: Image.fromarray(
            np.stack([GREYS[mask] | 99 * (mask == 0), 255 * (mask > 0)], -1).astype("u1")
        ),
        [0, 128, 255],
    ),
    "strays": (with_strays, [0, 128, 255]),
}


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_mask_gives_the_same_classes_and_is_written_back_alike(form):
    drawn, names = FORMS[form]
    classes, masks = masks_in(folder := folder_of("set", 6, sizes=[SIZE, (40, 36)], drawn=drawn))
    assert classes == names
    legend = uqhole.DataModule(folder, test_size=0, val_size=0).preparation.legend
    for index, mask in enumerate(masks):
        np.testing.assert_array_equal(mask, disc(index, mask.shape)[1])
        np.testing.assert_array_equal(legend.read(legend.drawn(mask)), mask)


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize(
    ("drawn", "name"),
    [
        (lambda mask: Image.fromarray(mask > 0), "{}_1stHO.png"),
        (lambda mask: Image.fromarray(mask > 0).convert("L"), "mask_{}.JPG"),
        (lambda mask: Image.fromarray(mask > 0).convert("L").resize((96, 96)).resize(SIZE), "{}.tif"),
    ],
)
def test_two_classes_survive_one_bit_jpeg_and_smoothing(drawn, name):
    classes, masks = masks_in(folder_of("set", 11, sizes=[SIZE], drawn=drawn, name=name))
    assert classes == [0, 255]
    assert all((mask == (disc(index, SIZE)[1] > 0)).all() for index, mask in enumerate(masks))


def test_a_thin_and_rare_numbered_class_is_no_stray_and_the_ignored_label_is_no_class():
    def drawn(mask):
        values = (mask > 0).astype(np.uint8)
        values[0, 0], values[-8:] = 2, 255
        return Image.fromarray(values)

    folder = folder_of("set", 4, sizes=[SIZE], drawn=drawn)
    classes, masks = masks_in(folder, ignore_label=255, class_names=["ground", "cell", "dot"])
    assert classes == ["ground", "cell", "dot"]
    assert masks[0][0, 0] == 2 and (masks[0][-8:] == -1).all()
    with pytest.warns(uqhole.UserNotice, match="255 is read as a class"):
        assert masks_in(folder)[0] == [0, 1, 2, 255]


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
def test_large_ids_and_thin_lines_are_classes_and_a_blurred_void_has_no_label():
    def drawn(mask):
        values = np.zeros(SIZE, np.uint8)
        values[:12], values[14:22, :8], values[14:22, 10:18], values[24], values[-4:] = 60, 1, 61, 128, 255
        values[-5, 0] = 250
        return Image.fromarray(values)

    classes, masks = masks_in(folder_of("set", 4, sizes=[SIZE], drawn=drawn), ignore_label=255)
    assert classes == [0, 1, 60, 61, 128] and masks[0][-5, 0] == -1


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (grey, FORMS["numbered"][0], "has the values"),
        (palette, lambda mask: palette(mask, (1, 0, 2)), "palette"),
    ],
)
def test_a_later_mask_in_another_convention_is_refused(trained, given, message):
    legend = uqhole.DataModule(folder_of("set", 8, drawn=trained)).preparation.legend
    with pytest.raises(uqhole.UserError, match=message):
        legend.read(given(disc(0)[1]))


def test_a_mask_that_is_missing_of_another_size_or_of_a_new_class_is_named():
    folder = folder_of("set", 12, name="{}_mask.png")
    legend, path = uqhole.DataModule(folder).preparation.legend, Path("set/masks/007_mask.png")
    Image.fromarray(np.full((16, 16), 60, np.uint8)).save(path)
    with pytest.raises(uqhole.UserError, match=r"007_mask.png has the values .?60"):
        legend.read(path)
    grey(disc(0, (16, 17))[1]).save(path)
    with pytest.raises(uqhole.UserError, match=r"007_mask.png is 17 × 16 pixels, and .*007.png is 16 × 16"):
        masks_in(folder)
    path.unlink()
    with pytest.raises(uqhole.UserError, match=r"no mask for '007.png'\."):
        masks_in(folder)


@pytest.mark.parametrize("stream", [False, True])
def test_augmentation_moves_the_mask_with_the_image(stream):
    folder = folder_of("set", 16)
    for path in Path("set/images").iterdir():  # each image is its own mask
        Image.open(Path("set/masks", path.name)).save(path)
    data = uqhole.DataModule(folder, augment=["crop", "flip"], standardise=False, stream=stream, workers=0)
    batch = next(iter(data.train_dataloader()))
    known = batch.y >= 0
    assert 0.5 < known.float().mean() < 1 and len(batch.y) == 8
    assert torch.equal((2 * batch.x[:, 0]).round()[known], batch.y[known].float())


def test_a_pattern_keeps_a_patients_images_together():
    data = uqhole.DataModule(folder_of("set", 60), group=r"^\d\d")
    parts = [
        {name[:2] for name in part.files}
        for part in (data.training.train, data.training.val, data.testing["test"])
    ]
    assert sum(map(len, parts)) == 6 == len(set.union(*parts))


def test_a_changed_mask_changes_the_digest_and_a_moved_folder_does_not():
    first, second = (uqhole.DataModule(folder_of(name, 8)).digest for name in ("a", "b"))
    grey(disc(99)[1]).save("b/masks/003.png")
    assert first == second != uqhole.DataModule("b").digest
