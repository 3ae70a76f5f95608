"""Trained image classifiers, mended. Near OOD data is the four classes left out, and far data another set."""

import time

import numpy as np
import timm
import torch
from laplace import Laplace
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from uqhole.data.sources import Reader, default_root

CLASSES, TRAIN, VAL, TEST = 6, 9000, 1000, 2000


def batch_norm_cnn() -> nn.Module:
    def block(before: int, after: int) -> list[nn.Module]:
        return [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]

    head = [nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, CLASSES)]
    return nn.Sequential(*block(1, 32), *block(32, 64), *head)


def resnet() -> nn.Module:
    return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=CLASSES)


CASES = {
    "a BatchNorm CNN on six MNIST digits": (batch_norm_cnn, "mnist", "fashion_mnist"),
    "a fine-tuned ResNet-18 on six CIFAR-10 classes": (resnet, "cifar10", "svhn_test_first10000.mat"),
}


def drawn(source: str, split: str, keeps, count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    examples = Reader(default_root()).read(source, split)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(keeps(examples.labels)))[:count]
    return examples.inputs[torch.from_numpy(rows)] / 64 - 2, torch.from_numpy(examples.labels[rows]).long()


def trained(make, train: TensorDataset, seed: int, path) -> nn.Module:
    torch.manual_seed(seed)
    network = make()
    if not path.exists():
        optimiser, loader = torch.optim.Adam(network.parameters()), DataLoader(train, 64, shuffle=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=2 * len(loader))
        for x, y in (batch for _ in range(2) for batch in loader):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x), y).backward()
            optimiser.step()
            schedule.step()
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(network.state_dict(), path)
    network.load_state_dict(torch.load(path))
    return network.eval()


def laplace_auroc(network: nn.Module, train: DataLoader, test: torch.Tensor, ood: dict) -> float:
    """Its defaults, with the prior by marginal likelihood, and the better of two scores."""
    laplace = Laplace(network, "classification")
    laplace.fit(train)
    laplace.optimize_prior_precision()
    familiar, *others = (torch.cat([laplace(part) for part in x.split(250)]) for x in (test, *ood.values()))
    scores = (lambda p: -p.amax(1), lambda p: torch.special.entr(p).sum(1))
    return max(
        np.mean(
            [
                roc_auc_score([0] * len(familiar) + [1] * len(p), score(torch.cat([familiar, p])))
                for p in others
            ]
        )
        for score in scores
    )


def mended(seeds, out):
    for case, (make, source, other) in CASES.items():
        for seed in seeds:
            x, y = drawn(source, "train", lambda label: label < CLASSES, TRAIN + VAL, seed)
            test = drawn(source, "test", lambda label: label < CLASSES, TEST, seed)
            ood = {
                "near": drawn(source, "test", lambda label: label >= CLASSES, TEST, seed)[0],
                "far": drawn(other, "test", lambda label: label >= 0, TEST, seed)[0],
            }
            train, val = (
                DataLoader(TensorDataset(x[part], y[part]), 128)
                for part in (slice(TRAIN), slice(TRAIN, None))
            )
            network = trained(make, train.dataset, seed, out / f"{source}-{seed}.pt")
            uqhole.mend(network, x[:200], y[:200], val=(x[200:400], y[200:400]))  # which pays for the imports
            started = time.perf_counter()
            with torch.no_grad():
                for batch, _ in (*train, *val):
                    network(batch)
            passed = time.perf_counter()
            model = uqhole.mend(network, train, val=val, seed=seed)
            seconds = {"forward_seconds": passed - started, "seconds": time.perf_counter() - passed}
            found = model.evaluate(*test, ood=ood)
            scores = {
                "auroc": "",
                "top probability": "_max_softmax",
                "energy": "_energy",
                "nearest neighbour": "_nearest",
            }
            yield (
                {"case": case, "laplace-torch": laplace_auroc(network, train, test[0], ood)}
                | {name: np.mean([found[f"ood/{s}/auroc{key}"] for s in ood]) for name, key in scores.items()}
                | {name: found[f"test/{name}"] for name in ("accuracy", "nll", "own_nll", "ece", "own_ece")}
                | seconds
            )
