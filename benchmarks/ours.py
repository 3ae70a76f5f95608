"""uqhole's side, through the objects that `uqhole fit` and `uqhole sweep` use."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks import cases
from benchmarks.measure import synchronise
from uqhole.runs.configured import resolve
from uqhole.runs.jobs import process_tuning  # noqa: F401  as the command line does
from uqhole.runs.trainer import quiet_lightning
from uqhole.runs.training import Fit

SGD = {"model.optimizer": "SGD", "model.optimizer.lr": cases.RATE, "model.optimizer.momentum": cases.MOMENTUM}


def run_case(case: cases.Case, images: Path, device: str) -> float:
    method = {"model.members": case.members} if case.epochs else {"model": "MCDropout"}
    resnet = {"model.backbone": "ResNet18", "model.backbone.width": case.resnet}
    settings = {
        **method,
        **({} if case.adam else SGD),
        **(resnet if case.resnet else {"model.backbone.hidden": list(case.hidden)}),
        "data.dataset": str(images),
        "data.test": str(images),
        "data.val_size": 0,
        "data.batch_size": cases.BATCH,
        "trainer.accelerator": device,
        "trainer.enable_progress_bar": False,
        **({"trainer.max_epochs": case.epochs} if case.epochs else {"trainer.max_steps": 1}),
    }
    if not case.epochs:
        settings["data.train_size"] = cases.BATCH
    config = resolve([settings])
    with quiet_lightning(), TemporaryDirectory() as folder:
        started = time.perf_counter()
        run = Fit(config)
        trainer, _ = run.fit(Path(folder))
        if not case.epochs:
            started = time.perf_counter()
            run.evaluate(trainer)
        synchronise(device)
        return time.perf_counter() - started


def _sweep_command(folder: Path, sweep: dict) -> list[str]:
    folder.mkdir()
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    return [
        sys.executable,
        "-m",
        "uqhole",
        "sweep",
        "--config",
        f"{folder}/sweep.yaml",
        "--out",
        f"{folder}/out",
    ]


def grid_command(folder: Path, root: Path, device: str) -> list[str]:
    base = {
        **SGD,
        "data": {"dataset": "mnist", "ood": ["fashion_mnist"], "batch_size": cases.BATCH, "root": str(root)},
        "trainer": {"max_epochs": cases.GRID_EPOCHS, "accelerator": device},
    }
    grid = {"data.train_size": cases.GRID_SIZES, "model.backbone.hidden": cases.GRID_HIDDEN}
    return _sweep_command(folder, {"base": base, "grid": grid})


def cells_command(folder: Path, cells: int) -> list[str]:
    """A sweep of equal small cells."""
    base = {"data.train_size": 100, "trainer.max_epochs": 20}
    return _sweep_command(folder, {"base": base, "seeds": list(range(cells))})
