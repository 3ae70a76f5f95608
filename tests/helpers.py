"""Short ways to run uqhole in a test."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import torch

import uqhole
from uqhole.core.description import DataDescription
from uqhole.runs.configured import resolve
from uqhole.runs.launch import launch
from uqhole.runs.trainer import quiet_lightning
from uqhole.runs.training import Fit

REPOSITORY = Path(__file__).parents[1]
UQHOLE = [sys.executable, "-m", "uqhole"]
SMALL = {
    "trainer.max_epochs": 3,
    "trainer.accelerator": "cpu",
    "trainer.enable_progress_bar": False,
    "data.train_size": 100,
    "data.batch_size": 32,
}
SGD = {"model.optimizer": "SGD", "model.optimizer.lr": 0.05, "model.optimizer.momentum": 0.9}


def prepare(*layers):
    return Fit(resolve([SMALL, *layers]))


def train(*layers):
    """A trained run that was neither tested nor saved."""
    run = prepare({"trainer.logger": False, "trainer.enable_checkpointing": False}, *layers)
    with quiet_lightning():
        run.trainer, _ = run.fit(Path("scratch"))
    return run


def fit(*layers):
    """The folder and metrics of a whole small run."""
    return launch("fit", [SMALL, *layers])


def built(method, shape=(1, 8, 8), outputs=3, size=100, seed=0):
    method.build(DataDescription(shape, outputs, size), seed)
    return method


def flags(*layers):
    options = {key: value for layer in layers for key, value in layer.items()}
    return [
        word for k, v in options.items() for word in (f"--{k}", v if isinstance(v, str) else json.dumps(v))
    ]


def run_process(*arguments, **options):
    done = subprocess.run([*UQHOLE, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


def weights(folder):
    return torch.load(Path(folder, "checkpoints/last.ckpt"), weights_only=True)["state_dict"]


def stored_metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def scored(metrics):
    return {key: value for key, value in metrics.items() if key.startswith(("test/", "ood/"))}


def write_images(path, count=60, side=8, channels=3, classes=3, seed=0, labelled=True):
    """An SVHN-layout file whose classes differ in brightness."""
    labels = np.arange(count) % classes
    images = np.random.default_rng(seed).integers(100, size=(side, side, channels, count)) + 15 * labels
    scipy.io.savemat(path, {"X": images.astype(np.uint8), **({"y": labels} if labelled else {})})
    return str(path)


BRISK = {"trainer.accelerator": "cpu", "trainer.enable_progress_bar": False, "trainer.logger": False}
LINEAR = {"model": "Estimator", "model.estimator": "sklearn.linear_model.Ridge", "model.members": 3}
TINY = {"model.members": 2, "model.backbone.hidden": [8], "trainer.max_epochs": 2}


def fitted(data, *layers):
    """A run on all of this data, which may be in memory."""
    return uqhole.fit(BRISK | {"data.dataset": data}, {k: v for layer in layers for k, v in layer.items()})


def served(data, *layers):
    return uqhole.load(fitted(data, *layers or [TINY]).folder)


def plane(rows=400, noise=0.3, seed=0):
    """Three normal columns, and a target of 2a + b."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))
    return frame.assign(target=2 * frame.a + frame.b + noise * random.normal(size=rows))
