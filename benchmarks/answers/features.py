"""Images and texts as features, each computed once and kept in the output folder."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from benchmarks.mending.networks import CLASSES, batch_norm_cnn, drawn, trained
from benchmarks.mending.tables import TABLES

IMAGES, SIDE, TEXTS = 5000, 64, 6000


def _kept(path: Path, make) -> tuple[Tensor, Tensor]:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(make(), path)
    return torch.load(path)


def cifar(out: Path) -> tuple[Tensor, Tensor]:
    """Return a frozen ResNet-18's features of CIFAR-10 images, with their classes."""

    @torch.no_grad()
    def make() -> tuple[Tensor, Tensor]:
        x, y = drawn("cifar10", "train", lambda label: label >= 0, IMAGES, 0)
        encoder = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
        larger = (nn.functional.interpolate(part, SIDE, mode="bilinear") for part in x.split(250))
        return torch.cat(list(map(encoder, larger))), y

    return _kept(out / "cifar.pt", make)


def texts(name: str) -> pd.DataFrame:
    rows = pd.read_csv(TABLES / f"text/{name}_train.csv").set_axis(["text", "label"], axis=1)
    return rows.drop_duplicates("text").sample(TEXTS, random_state=0, ignore_index=True)


def sentences(name: str, out: Path) -> tuple[Tensor, Tensor]:
    """Return MiniLM's features of a set's texts, with their intents."""

    def make() -> tuple[Tensor, Tensor]:
        rows, encoder = (
            texts(name),
            SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu"),
        )
        labels = torch.from_numpy(np.unique(rows["label"], return_inverse=True)[1])
        return torch.from_numpy(encoder.encode(rows["text"].tolist(), batch_size=128)), labels

    return _kept(out / f"{name}.pt", make)


@cache
def digit_network(out: Path) -> tuple[nn.Module, Tensor, Tensor]:
    """Return a CNN for six MNIST digits, with the 9,000 images that it was trained on and 1,000 others."""
    x, y = drawn("mnist", "train", lambda label: label < CLASSES, 10_000, 0)
    return trained(batch_norm_cnn, TensorDataset(x[:9000], y[:9000]), 0, out / "digits.pt"), x, y
