"""A small training step, where the loop around the arithmetic outweighs it."""

import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from lightning.pytorch import LightningModule, Trainer
from torch import nn

from benchmarks import cases
from uqhole.runs.configured import resolve
from uqhole.runs.jobs import process_tuning  # noqa: F401  as the command line does
from uqhole.runs.trainer import quiet_lightning
from uqhole.runs.training import Fit

WIDTHS = (64, 32, 16, 8)
STEPS = 1000


class Stacked(LightningModule):
    """The same members as batched products, under fused Adam, with nothing else."""

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False
        sizes = list(pairwise(WIDTHS))
        self.weights = nn.ParameterList(torch.randn(cases.MEMBERS, a, b) / a**0.5 for a, b in sizes)
        self.biases = nn.ParameterList(torch.zeros(cases.MEMBERS, 1, b) for _, b in sizes)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        x = x.expand(cases.MEMBERS, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, x.relu() if depth else x, weight)
        return nn.functional.cross_entropy(x.mT, y.expand(cases.MEMBERS, -1)) * cases.MEMBERS

    def training_step(self, batch) -> None:
        optimiser = self.optimizers()
        self.manual_backward(self.loss(*batch))
        optimiser.step()
        optimiser.zero_grad()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), fused=True)


def _batches(size: int, device: str) -> cases.Slices:
    return cases.Slices(torch.randn(size, WIDTHS[0], device=device), torch.arange(size, device=device) % 8)


def ours(size: int, device: str) -> float:
    settings = {"model.backbone.hidden": list(WIDTHS[1:-1]), "data.train_size": size, "data.val_size": 0}
    settings |= {
        "trainer.accelerator": device,
        "trainer.enable_progress_bar": False,
        "trainer.max_steps": STEPS,
    }
    with quiet_lightning(), TemporaryDirectory() as folder:
        return Fit(resolve([settings])).fit(Path(folder))[1]["fit_seconds"]


def barebones(size: int, device: str) -> float:
    with quiet_lightning():
        trainer = Trainer(barebones=True, accelerator=device, devices=1, max_steps=STEPS)
        started = time.perf_counter()
        trainer.fit(Stacked(), _batches(size, device))
        return time.perf_counter() - started


def bare_pytorch(size: int, device: str) -> float:
    model, batches = Stacked().to(device), _batches(size, device)
    optimiser, started = model.configure_optimizers(), time.perf_counter()
    for _ in range(STEPS // len(batches)):
        for batch in batches:
            model.loss(*batch).backward()
            optimiser.step()
            optimiser.zero_grad()
    return time.perf_counter() - started


def milliseconds(size: int, device: str) -> list[float]:
    """A step of each side, on one thread, with ``size`` examples to an epoch."""
    torch.set_num_threads(1)
    sides = (ours, barebones, bare_pytorch)
    return [1000 * side(size, device) / STEPS for side in sides]
