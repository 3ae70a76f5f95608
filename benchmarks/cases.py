"""What both sides are asked to do."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import scipy.io
import torch

MEMBERS = 10
PASSES = 30
BATCH = 128
RATE = 0.01
MOMENTUM = 0.9
CLASSES = 10
IMAGE_SHAPES = {784: (28, 28, 1), 3072: (32, 32, 3)}


class Slices:
    """Batches cut from tensors on the device, so that no DataLoader slows the other side."""

    def __init__(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return math.ceil(len(self.x) / BATCH)

    def __iter__(self):
        for rows in torch.randperm(len(self.x), device=self.x.device).split(BATCH):
            yield self.x[rows], self.y[rows]


@dataclass(frozen=True)
class Case:
    """Training an ensemble for ``epochs``; or, with no epochs, testing with MC-Dropout."""

    inputs: int
    hidden: tuple[int, ...]
    examples: int
    epochs: int = 0
    members: int = MEMBERS
    adam: bool = False
    resnet: int = 0  # its width, in place of an MLP

    @property
    def widths(self) -> list[int]:
        return [self.inputs, *self.hidden, CLASSES]

    @property
    def name(self) -> str:
        network = f"ResNet18 of width {self.resnet}" if self.resnet else "-".join(map(str, self.widths))
        if self.epochs:
            optimiser = "Adam" if self.adam else "SGD"
            return f"{self.members} × {network}, {optimiser}, N = {self.examples}, {self.epochs} epochs"
        return f"MC-Dropout {network}, {self.examples:,} images"

    def operations(self, shortcuts: bool) -> float:
        """Floating-point operations in the matrix products that a side really performs."""
        first, *later = (2 * a * b * self.examples for a, b in pairwise(self.widths))
        if not self.epochs:
            return first * (1 if shortcuts else PASSES) + PASSES * sum(later)
        first_layer = 2 * first * self.epochs
        if (
            shortcuts and not self.adam and self.examples < self.inputs
        ):  # in the span, with four products to go there and back
            first_layer = first_layer * self.examples / self.inputs + 4 * first
        return self.members * (first_layer + 3 * sum(later) * self.epochs)

    def write_images(self, folder: Path) -> Path:
        """Random images and labels: the time taken does not depend on what they show."""
        path = folder / f"images-{self.inputs}-{self.examples}.mat"
        if not path.exists():
            random = np.random.default_rng(0)
            images = random.integers(256, size=(*IMAGE_SHAPES[self.inputs], self.examples), dtype=np.uint8)
            scipy.io.savemat(path, {"X": images, "y": np.arange(self.examples) % CLASSES})
        return path


CASES = [
    Case(784, (64, 32), 2048, epochs=50),
    Case(3072, (512, 256), 128, epochs=100),
    Case(3072, (512, 256), 512, epochs=50),
    Case(3072, (512, 256), 4096, epochs=4),
    Case(784, (64, 32), 2048, epochs=50, adam=True),
    Case(3072, (512, 256), 2048, epochs=4, adam=True),
    Case(784, (512, 256), 10_000),
    Case(3072, (512, 256), 10_000),
    Case(3072, (), 1024, epochs=2, members=5, resnet=8),
    Case(3072, (), 512, epochs=2, members=5, resnet=16),
    Case(3072, (), 512, resnet=16),
]

GRID_SIZES = [50, 200, 800]
GRID_HIDDEN = [[32, 16], [128, 64], [512, 256]]
GRID_EPOCHS = 100
