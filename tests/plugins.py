"""Classes as a user would write them, named in the tests by their import path."""

import math
import os
import signal
import time
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import Callback, LightningDataModule
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from tqdm import tqdm

from uqhole import MLP, Method, Predictive, Surrogate


class PlainMLP(MLP):
    """The same network, but a subclass, so it gets none of the fast paths."""


class ConvNet(nn.Module):
    def __init__(self, shape, outputs: int, rate: float = 0.3, functional: bool = False):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(shape[0], 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten())
        self.dropout = None if functional else nn.Dropout(rate)
        self.rate = rate
        self.classifier = nn.LazyLinear(outputs)

    def forward(self, x):
        x = self.features(x)
        x = self.dropout(x) if self.dropout else nn.functional.dropout(x, self.rate, self.training)
        return self.classifier(x)


class Affine(nn.Linear):
    def __init__(self, shape, outputs: int, bias: bool = True):
        super().__init__(math.prod(shape), outputs, bias)

    def forward(self, x):
        return super().forward(x.flatten(1))


class FixedInputs(nn.Linear):
    def __init__(self, shape, outputs: int):
        super().__init__(5, outputs)


class FixedOutputs(Affine):
    def __init__(self, shape, outputs: int):
        super().__init__(shape, 77)


class NoisyInputs(Method):
    """A whole new method."""

    def __init__(self, noise: float = 0.5, **shared):
        super().__init__(**shared)
        self.noise = noise

    def create(self):
        self.network = self.new_network()

    def loss(self, x, y):
        return self.likelihood.nll(self.network(x)[None], y)

    def sample(self, x):
        return torch.stack([self.network(x + self.noise * torch.randn_like(x)) for _ in range(5)])


class Mishap(Callback):
    """At the start of an epoch: signals its process, raises or waits, while the file ``flag`` exists."""

    def __init__(self, kind: str, epoch: int = 0, flag: str | None = None):
        self.kind, self.epoch, self.flag = kind, epoch, flag

    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch != self.epoch or (self.flag and not Path(self.flag).exists()):
            return
        if self.kind in ("kill", "term"):
            os.kill(os.getpid(), signal.SIGKILL if self.kind == "kill" else signal.SIGTERM)
            return
        if self.kind == "interrupt":
            raise KeyboardInterrupt
        if self.kind == "raise":
            raise MemoryError("out of memory")
        Path(f"{self.flag}.{os.getpid()}").touch()
        while Path(self.flag).exists():
            time.sleep(0.05)


def mishap(kind, **options):
    return [{"class_path": "tests.plugins.Mishap", "init_args": {"kind": kind, **options}}]


class Blobs(TensorDataset):
    def __init__(self, count: int, seed: int = 0):
        labels = torch.arange(count) % 2
        noise = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
        super().__init__(noise + 3 * labels[:, None], labels)


class BlobsModule(LightningDataModule):
    def __init__(self, count: int):
        super().__init__()
        self.count = count

    def train_dataloader(self):
        return DataLoader(Blobs(self.count), batch_size=16, shuffle=True)

    def test_dataloader(self):
        return DataLoader(Blobs(50, seed=1))


class Nearest(Surrogate):
    """The nearest observation's value, less sure with distance."""

    def __init__(self, spread: float = 1.0, breaks_at: int = 0):
        self.spread, self.breaks_at = spread, breaks_at

    def fit(self, x, y):
        self.x, self.y = x, y * math.nan if len(y) == self.breaks_at else y

    def predict(self, x):
        distance, row = torch.cdist(x, self.x).min(1)
        return Predictive(self.y[row], self.spread * distance, 0.1 * self.spread)


def bowl(point):
    return ((point - 0.3) ** 2).sum()


def raised_bowl(point):
    return bowl(point) + 1000


def flat(point):
    return 7


class Lazy(torch.utils.data.Dataset):
    """Images made on demand. Each read adds a line to ``log``: the row, and whether a worker read it."""

    def __init__(self, count: int = 100_000, side: int = 16, jitter: float = 0.0, log: str | None = None):
        self.targets, self.side, self.jitter, self.log = np.arange(count) % 3, side, jitter, log

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, row):
        if self.log:
            with open(self.log, "a") as file:  # noqa: PTH123
                print(row, int(bool(torch.utils.data.get_worker_info())), file=file)
        x = torch.rand(3, self.side, self.side, generator=torch.Generator().manual_seed(row))
        x[self.targets[row]] += 0.5
        return x + self.jitter * (torch.rand(()) + np.random.rand()) if self.jitter else x, self.targets[row]


class Talkative(NoisyInputs):
    def on_train_end(self):
        for _ in tqdm(range(2)):  # which makes its lock
            pass
