"""Fits and tests a method under a plain Trainer with DDP, for `gpu_check`.

python -m benchmarks.plain_trainer METHOD DATA.npz DEVICE PROCESSES METRICS.json
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from uqhole.runs.trainer import quiet_lightning

# Between them they send gradients, scores, buffers, held-out moments and the chains' own sums.
METHODS: dict[str, dict[str, Any]] = {
    "ResidualGP": {"members": 2},
    "LangevinEnsemble": {"length": 0.25, "members": 4, "samples": 20},
}
BATCH = 64  # over all the processes


def tested(name: str, data: str, devices: int, **placement: Any) -> Mapping[str, float]:
    with np.load(data) as arrays:
        x, y = torch.from_numpy(arrays["x"]) / 255, torch.from_numpy(arrays["y"])
    train, val, test = (
        DataLoader(TensorDataset(x[rows], y[rows]), BATCH // devices)
        for rows in (slice(320), slice(320, 401), slice(401, None))
    )
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    with quiet_lightning():
        seed_everything(0)
        method, trainer = (
            getattr(uqhole, name)(**METHODS[name]),
            Trainer(max_epochs=4, devices=devices, **quiet | placement),
        )
        trainer.fit(method, train, val)
        return trainer.test(method, test, verbose=False)[0]


if __name__ == "__main__":
    name, data, device, processes, out = sys.argv[1:]
    metrics = tested(name, data, int(processes), accelerator=device, strategy="ddp")
    rank_zero_only(Path(out).write_text)(json.dumps(metrics))
