"""Runs on a folder with images/ and masks/."""

import subprocess
import sys
from pathlib import Path

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import f1_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.laws.mended.test_elements import convolutions, images
from tests.shapes import GREYS, disc, folder_of

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
SIZES = [(16, 16), (16, 16), (20, 24)]
SMALL = {
    "model.backbone": "UNet",
    "model.backbone.width": 10,
    "model.backbone.depth": 1,
    "model.optimizer.lr": 0.03,
    "trainer.max_steps": 40,
    "data.val_size": 12,
}
METHODS = {
    "DeepEnsemble": {"model.members": 2, "model.own_order": True, "data.augment": ["crop", "flip"]},
    "MCDropout": {"model.samples": 3},
    "MeanFieldVI": {"model.samples": 3},
    "LastLayerLaplace": {"model.samples": 3},
    "ResidualGP": {"model.members": 1, "model.inducing": 30},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("discs")
    return {
        "data.dataset": folder_of(folder / "train", 36, sizes=SIZES),
        "data.test": folder_of(folder / "new", 12, 100, SIZES),
        "data.ood_noise": [2],
    }


@pytest.mark.parametrize("method", METHODS)
def test_a_method_learns_masks_and_its_stored_model_writes_them_at_each_images_size(method, data):
    run = uqhole.fit(SMALL | data | {"model": method} | METHODS[method], out="run")
    metrics = run.metrics
    assert metrics["test/dice"] > 0.7 and metrics["test/epistemic"] > 0
    assert metrics["test/quality"] == pytest.approx(metrics["test/dice"], abs=0.05)
    uqhole.predict("run", data["data.test"], out="maps")
    each, model = [], uqhole.load("run")
    for index in range(12):
        mask, truth = (
            np.asarray(Image.open(f"maps/maps/{index:03}_mask.png")),
            disc(100 + index, SIZES[index % 3])[1],
        )
        each.append(f1_score(GREYS[truth].ravel(), mask.ravel(), average="macro"))
    assert np.mean(each) == pytest.approx(model.evaluate(data["data.test"])["test/dice"])
    assert np.mean(each) == pytest.approx(metrics["test/dice"], abs=0.05)
    alone = model.maps(Path(data["data.test"], "images/002.png"))["epistemic"][0]
    np.testing.assert_allclose(
        np.asarray(Image.open("maps/maps/002_epistemic.png")) / 65535, alone, atol=1e-4
    )


def test_a_run_shows_its_images_limits_its_error_and_tests_again_alike(data):
    options = {"model.members": 2, "max_error": 0.5, "error_tolerance": 0.5}
    np.savez("odd.npz", x=np.random.default_rng(0).integers(256, size=(5, 16, 16, 3), dtype=np.uint8))
    run = uqhole.fit(SMALL | data | options | {"data.ood": ["odd.npz"]}, out="run")
    with pytest.raises(uqhole.UserError, match="each image's own mask"):
        uqhole.load("run").evaluate([disc(0, (20, 24))[0]], [GREYS[disc(0)[1]]])
    assert {"quality", "error", "defer", "file"} <= set(run.scores)
    assert "expected without seeing the true mask" in uqhole.write_report("run").read_text(encoding="utf-8")
    assert "examples" in EventAccumulator("run/tensorboard").Reload().Tags()["images"]
    assert "under a true quality of 0.5" in str(uqhole.load("run").error_limit)
    mended = uqhole.fit({"model": "ResidualGP", "ckpt_path": "run/checkpoints/last.ckpt"}, out="mended")
    assert mended.metrics["test/dice"] == pytest.approx(run.metrics["test/dice"])
    assert mended.metrics["ood/noise_2/auroc"] > 0.9


def test_a_quantity_is_learnt_from_masks_of_floats():
    folder = folder_of(
        "set", 40, drawn=lambda mask: Image.fromarray(np.float32(50 + 10 * mask)), name="{}.tif"
    )
    metrics = uqhole.fit(SMALL | {"data.dataset": folder, "model.members": 2}, out="run").metrics
    assert metrics["test/rmse"] < 3.5 and 0.9 < metrics["test/coverage"] < 0.99
    uqhole.predict("run", "set/images/003.png", out="maps")
    assert abs(np.asarray(Image.open("maps/maps/003_prediction.tif")) - 50 - 10 * disc(3)[1]).mean() < 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"model": name}, "no output for each pixel") for name in ("LangevinEnsemble", "GaussianProcess")),
        ({"model": "ConflictualEnsemble", "model.backbone": "UNet"}, "no output for each pixel"),
        ({}, "use a backbone such as UNet"),
        (SMALL | {"conformal_coverage": 0.9}, "limit_misses"),
        (SMALL | {"save_samples": True}, "not for masks"),
    ],
)
def test_what_cannot_be_done_is_said_before_training(options, message, data):
    with pytest.raises(uqhole.UserError, match=message):
        uqhole.fit(data | options, out="run")
    assert not Path("run/config.yaml").exists()


def test_any_module_trains_on_a_users_loader_under_a_plain_trainer():
    train, val, test = (DataLoader(TensorDataset(*images(first, 24)), 8) for first in (0, 100, 200))
    method = uqhole.DeepEnsemble(
        2,
        backbone=lambda shape, outputs: convolutions(outputs),
        optimizer=lambda p: torch.optim.Adam(p, 0.05),
    )
    trainer = lightning.Trainer(
        max_epochs=10, logger=False, enable_checkpointing=False, check_val_every_n_epoch=10
    )
    trainer.fit(method, train, val)
    (metrics,) = trainer.test(method, test, verbose=False)
    assert metrics["test/dice"] > 0.8 and metrics["test/quality"] == pytest.approx(
        metrics["test/dice"], abs=0.03
    )


def test_a_sweep_gives_the_six_tests_something_to_judge(data):
    grid = {"data.train_size": [6, 24], "model.backbone.width": [6, 10]}
    base = {k: v for k, v in (SMALL | data | METHODS["ResidualGP"]).items() if k not in grid}
    found = uqhole.sweep(
        {"base": base | {"model": "ResidualGP"}, "grid": grid, "seeds": [0]}, out="sweep", workers=1
    )
    (entry,) = found.diagnosis["variants"].values()
    assert all(entry["deciding"].values()) and found.results["test/dice"].min() > 0.5


def test_select_passes_over_labelled_images(data):
    folder_of("pool", 14, 30, SIZES)  # of which the first six are labelled
    Image.fromarray(255 - disc(7)[0]).save("pool/images/odd.png")
    chosen = uqhole.select(data["data.dataset"], "pool/images", 9)
    assert sorted(chosen["file"]) == [*(f"{index:03}.png" for index in range(6, 14)), "odd.png"]


def test_two_processes_score_each_image_once(data, monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    options = SMALL | data | {"model": "LastLayerLaplace", "trainer.devices": 2, "trainer.strategy": "ddp"}
    flags = [f"--{name}={value}" for name, value in (options | {"trainer.accelerator": "cpu"}).items()]
    subprocess.run([sys.executable, "-m", "uqhole", "fit", *flags, "--out=run"], check=True)
    scores = pd.read_csv("run/scores.csv").query("set == 'test'")
    np.testing.assert_allclose(
        scores["quality"], uqhole.load("run").predict(data["data.test"])["quality"], 1e-4
    )
    assert scores["error"].mean() < 0.3
