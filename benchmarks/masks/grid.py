"""The six tests on masks: the width of a U-Net against the training size, for three methods."""

import pandas as pd

import uqhole

STEPS = 200
VARIANTS = {
    "ensemble": {"model": "DeepEnsemble", "model.members": 3},
    "MC-Dropout": {"model": "MCDropout", "model.samples": 10, "model.dropout": 0.25},
    "mend": {"model": "ResidualGP", "model.members": 1},
}


def verdicts(images, seeds, folder):
    """Run the cells that the folder lacks. Every cell takes the same number of steps."""
    data = images.options | {"image_size": 48, "val_size": 20, "test_size": 100, "ood_size": 100}
    base = {f"data.{name}": value for name, value in data.items()} | {
        "model.backbone": "UNet",
        "model.optimizer.lr": 0.01,
        "model.scheduler": "CosineAnnealingLR",
        "model.scheduler.T_max": STEPS,
        "model.scheduler_interval": "step",
        "trainer.max_steps": STEPS,
    }
    grid = {"model.backbone.width": [4, 12], "data.train_size": [8, 32, 128]}
    config = {"base": base, "variants": VARIANTS, "grid": grid, "seeds": seeds}
    return pd.read_csv(uqhole.sweep(config, out=folder).folder / "comparison.csv")
