"""Arrays and images keep what they hold."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import uqhole
from tests.helpers import fit
from uqhole import DataModule, UserError, UserNotice

Y = np.arange(120) % 2


@pytest.mark.parametrize("kind", [np.int64, np.float64])
def test_unix_times_stay_apart(kind):
    times = (1_700_000_000 + np.arange(120)).astype(kind)
    inputs = DataModule((np.column_stack([times, Y]), Y)).train_dataloader().inputs
    assert len(inputs[:, 0].unique()) == len(inputs)


def test_each_sensor_of_a_sequence_is_scaled_alone():
    x = np.random.default_rng(0).normal(size=(120, 12, 3)) * [0.01, 1, 100] + [0, 20, 1000]
    np.savez("s.npz", x=x, y=Y)
    with pytest.warns(UserNotice, match=r"grey images.*data\.sequences"):
        DataModule("s.npz").train_dataloader()
    inputs = DataModule("s.npz", sequences=True).train_dataloader().inputs
    assert inputs.shape[1:] == (12, 3)
    assert inputs.std((0, 1)).tolist() == pytest.approx([1] * 3, abs=0.01)
    settings = {"data.dataset": "s.npz", "data.sequences": True, "data.train_size": 50, "data.ood_noise": [1]}
    folder = fit(settings)[0]
    tested = uqhole.RunResult(folder, {}).scores.query("set == 'test'")
    np.testing.assert_allclose(
        uqhole.load(folder).predict(x[tested["index"]])["total"], tested["total"], atol=1e-5
    )


@pytest.mark.parametrize(
    "levels", [np.linspace(0, 1, 64, dtype=np.float32), np.arange(64, dtype=np.uint16) * 60]
)
def test_a_deep_image_keeps_every_level(levels):
    for n in range(12):
        Path(f"images/{n % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(levels, n).reshape(8, 8)).save(f"images/{n % 2}/{n}.tif")
    data = DataModule("images", image_size=8, ood=["digits"])
    assert len(data.train_dataloader().inputs.unique()) == 64
    assert next(iter(data.test_dataloader()[1])).x.shape[1:] == (3, 8, 8)


def test_one_hot_labels_are_named_as_such_and_other_matrices_are_several_targets():
    x = np.arange(240.0).reshape(120, 2)
    with pytest.raises(UserError, match="save their argmax"):
        DataModule((x, np.eye(2)[Y])).train_dataloader()
    assert DataModule((x, np.c_[Y, Y, 1 - Y])).description.kind == "labels"
    assert DataModule((x, np.eye(2)[Y] * 1.5)).description.kind == "quantities"


def test_matlabs_newer_format_is_named():
    Path("new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(512))
    with pytest.raises(UserError, match="Save it with -v7"):
        DataModule("new.mat").train_dataloader()
