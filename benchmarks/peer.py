"""TorchUncertainty's side, with its logger, progress bar and checkpoint of each epoch off."""

import logging
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import scipy.io
import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.utils.data import Subset
from torch_uncertainty.datamodules import MNISTDataModule
from torch_uncertainty.methods import deep_ensembles, mc_dropout
from torch_uncertainty.routines import ClassificationRoutine
from torch_uncertainty.transforms import RepeatTarget

from benchmarks import cases
from benchmarks.measure import synchronise
from uqhole import ResNet18

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
warnings.simplefilter("ignore")


def network(widths: list[int], dropout: bool = False) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), *([nn.Dropout(0.5)] if dropout else [])]
    return nn.Sequential(*layers, nn.Linear(*widths[-2:]))


def resnet(width: int, dropout: bool = False) -> nn.Module:
    """Our own, so that both sides have the same dropout sites; with PyTorch's usual layers and layout."""

    class Usual(ResNet18):
        def trunk(self, x: torch.Tensor) -> torch.Tensor:
            return self.early(x)

    model = Usual(shape=(3, 32, 32), outputs=cases.CLASSES, width=width)
    for layer, usual in product(model.modules(), (nn.Conv2d, nn.BatchNorm2d)):
        if isinstance(layer, usual):
            layer.__class__ = usual
    model.dropout = nn.Dropout(0.5) if dropout else nn.Identity()
    return model


def ensemble(
    make: Callable[[], nn.Module], members: int, adam: bool = False, **options
) -> ClassificationRoutine:
    model = deep_ensembles([make() for _ in range(members)], reset_model_parameters=False)
    # The routine averages the loss over the members, which divides each one's rate by their number.
    optimiser = torch.optim.SGD(model.parameters(), lr=cases.RATE * members, momentum=cases.MOMENTUM)
    return ClassificationRoutine(
        model,
        cases.CLASSES,
        nn.CrossEntropyLoss(),
        is_ensemble=True,
        format_batch_fn=RepeatTarget(members),
        optim_recipe=torch.optim.Adam(model.parameters()) if adam else optimiser,
        **options,
    )


def trainer(epochs: int, device: str) -> Trainer:
    return Trainer(
        accelerator=device,
        devices=1,
        max_epochs=epochs,
        limit_val_batches=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def run_case(case: cases.Case, images: Path, device: str) -> float:
    content = scipy.io.loadmat(images)
    x = torch.from_numpy(content["X"]).permute(3, 2, 0, 1).contiguous().float().sub_(127.5).div_(74)
    batches = cases.Slices(x.to(device), torch.from_numpy(content["y"]).flatten().to(device))
    make = partial(resnet, case.resnet) if case.resnet else partial(network, case.widths)
    if case.epochs:
        started = time.perf_counter()
        fitter = trainer(case.epochs, device)
        fitter.fit(ensemble(make, case.members, case.adam), batches)
        fitter.save_checkpoint(images.with_name("peer.ckpt"))  # as uqhole does, once
    else:
        model = mc_dropout(make(dropout=True), cases.PASSES)
        routine, tester = ClassificationRoutine(model, cases.CLASSES, is_ensemble=True), trainer(1, device)
        started = time.perf_counter()
        tester.test(routine, batches, verbose=False)
    synchronise(device)
    return time.perf_counter() - started


def run_grid(root: Path, device: str) -> None:
    """The loop that a user of the peer would write. Its DataModule gets no worker and no augmentation."""
    data = MNISTDataModule(
        root, cases.BATCH, eval_ood=True, basic_augment=False, num_workers=0, persistent_workers=False
    )
    data.setup()
    everything = data.train
    for size, hidden in product(cases.GRID_SIZES, cases.GRID_HIDDEN):
        data.train = Subset(everything, torch.randperm(len(everything))[:size].tolist())
        widths = [784, *hidden, cases.CLASSES]
        routine = ensemble(
            partial(network, widths), cases.MEMBERS, eval_ood=True, ood_criterion="mutual_information"
        )
        runner = trainer(cases.GRID_EPOCHS, device)
        runner.fit(routine, data.train_dataloader())
        runner.test(routine, data.test_dataloader(), verbose=False)


if __name__ == "__main__":
    run_grid(Path(sys.argv[1]), sys.argv[2])
