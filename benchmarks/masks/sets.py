"""The sets of images, and the U-Nets that are trained on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import uqhole

DUSK = "0001TP"


@dataclass(frozen=True)
class Images:
    """Names a set's options. Of its familiar test images, ``held_out`` calibrate and the rest are scored."""

    options: dict
    members: int
    held_out: int
    of: int | None = None
    """The index of the class whose misses are limited."""


def _linked(source, target, keeps):
    """Lay out some of a folder's images and masks as a folder of their own."""
    for kind in ("images", "masks"):
        (target / kind).mkdir(parents=True, exist_ok=True)
        for folder in source:
            for path in (folder / kind).iterdir():
                if keeps(path.name) and not (link := target / kind / path.name).exists():
                    link.symlink_to(path.resolve())
    return str(target)


def image_sets(data: Path, out: Path):
    cells, streets, retinas = data / "cells", data / "streets", [data / "retinas"]
    train, test = [streets / "train"], [streets / "test"]

    def child(name):
        return int(name[6:8])

    return {
        "cells": Images(
            {
                "dataset": _linked([cells / "tecom"], out / "cells", lambda name: int(name[:3]) % 2),
                "test": _linked([cells / "tecom"], out / "other_cells", lambda name: not int(name[:3]) % 2),
                "ood": [str(cells / "cellavision")],
                "image_size": 64,
            },
            members=5,
            held_out=60,
            of=2,
        ),
        "streets": Images(
            {
                "dataset": _linked(train, out / "day", lambda name: DUSK not in name),
                "test": _linked(test, out / "other_day", lambda name: DUSK not in name),
                "ood": [_linked(train + test, out / "dusk", lambda name: DUSK in name)],
                "image_size": 64,
                "ignore_label": 11,
            },
            members=5,
            held_out=70,
        ),
        "retinas": Images(
            {
                "dataset": _linked(retinas, out / "retinas", lambda name: child(name) <= 5),
                "test": _linked(retinas, out / "other_retinas", lambda name: child(name) > 5),
                "image_size": 256,
                "batch_size": 2,
            },
            members=1,
            held_out=10,
            of=1,
        ),
    }


def trained(images: Images, seed: int, folder: Path, steps=400):
    """Train an ensemble of U-Nets, unless the folder has it. Returns them, and each set as tensors."""
    options = images.options | {"val_size": 0, "augment": ["crop", "flip"]}
    if not (folder / "metrics.json").exists():
        settings = {
            "seed_everything": seed,
            "model.members": images.members,
            "model.backbone": "UNet",
            "model.backbone.width": 8,
            "model.optimizer.lr": 0.01,
            "model.scheduler": "CosineAnnealingLR",
            "model.scheduler.T_max": steps,
            "model.scheduler_interval": "step",
            "trainer.max_steps": steps,
            "trainer.enable_progress_bar": False,
            "overwrite": True,
        }
        uqhole.fit(settings | {f"data.{name}": value for name, value in options.items()}, out=folder)
    data, model = uqhole.DataModule(**options), uqhole.load(folder)
    sets = {}
    for name, part in ({"train": data.training.train} | data.testing).items():
        masks = model.preparation.targets(np.asarray(part.labels), name)[torch.arange(len(part))]
        sets[name if name in ("train", "test") else "shifted"] = (
            model.preparation.scaling(part.inputs),
            masks.long(),
        )
    return list(model.method.networks), sets
