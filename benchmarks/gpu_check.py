"""Checks uqhole on a GPU, with generated data and no download: `make gpu-check`.

With --device cpu it rehearses the same steps. It ends with status 1 if any check fails.
"""

import argparse
import inspect
import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

import uqhole
from benchmarks import cases, ours, plain_trainer
from benchmarks.measure import row, table
from uqhole.data.features import features_of
from uqhole.runs.conformance.distributed import meeting_point
from uqhole.runs.launch import launch
from uqhole.studies.sweep.plan import plan
from uqhole.studies.sweep.sharing import run_together
from uqhole.studies.sweep.spec import Sweep

Check = Callable[[], str]
QUICK = {
    "LangevinEnsemble": {"model.length": 0.25, "model.members": 4, "model.samples": 20},
    "SubnetworkEnsemble": {"model.mask_steps": 50},
}
# These draw random numbers on the device, whose generator is not the CPU's, or amplify its rounding.
NOISY = ("MCDropout", "MeanFieldVI", "LangevinEnsemble", "InfiniteNetwork", "SubnetworkEnsemble")
CONVOLUTIONS = {"model.backbone": "ResNet18", "model.backbone.width": 8, "model.members": 2}
PUBLISHED = {"model.backbone": "Torchvision", "model.backbone.pretrained": False, "model": "MCDropout"}
STREAMED = {"data.stream": True, "data.workers": 2, "data.augment": ["crop", "flip"], "trainer.max_epochs": 3}


def write_data(folder: Path) -> tuple[str, str]:
    """Images of three classes, and vectors with a quantity."""
    random = np.random.default_rng(0)
    labels, x = np.arange(500) % 3, random.standard_normal((500, 10))
    images = random.integers(200, size=(500, 3, 16, 16)) + 8 * np.eye(3)[labels, :, None, None]
    np.savez(folder / "images.npz", x=images.astype(np.uint8), y=labels)
    np.savez(folder / "quantity.npz", x=x, y=x[:, 0] * x[:, 1] + x[:, 2] + 0.5 * random.standard_normal(500))
    return str(folder / "images.npz"), str(folder / "quantity.npz")


class Checks:
    def __init__(self, device: str, folder: Path) -> None:
        self.device, self.folder, self.runs = device, folder, 0
        self.images, self.quantity = write_data(folder)
        self.base = {"data.dataset": self.images, "data.ood_noise": [1.0], "data.batch_size": 64}
        self.base |= {"trainer.max_epochs": 8, "trainer.enable_progress_bar": False, "trainer.logger": False}
        self.base |= {"trainer.accelerator": device}

    def fit(self, *layers: dict[str, Any]) -> tuple[Path, dict[str, Any]]:
        self.runs += 1
        return launch("fit", [self.base, *layers, {"out": str(self.folder / str(self.runs))}])

    def against_the_cpu(self, settings: dict[str, Any], tolerance: float, precision: str = "32-true") -> str:
        folder, there = self.fit(settings, {"trainer.precision": precision})
        assert there["device"] == self.device, f"it ran on {there['device']}"
        uqhole.load(folder)
        return alike(there, self.fit(settings, {"trainer.accelerator": "cpu"})[1], tolerance)

    def under_tf32(self, settings: dict[str, Any]) -> str:
        """As Lightning advises. It keeps ten bits of each product's operands."""
        before = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("high")
        try:
            return self.against_the_cpu(settings, 0.4)
        finally:
            torch.set_float32_matmul_precision(before)

    def resuming(self, name: str) -> str:
        half, _ = self.fit({"model": name, "trainer.max_epochs": 4})
        resumed = self.fit({"model": name, "ckpt_path": str(half / "checkpoints/last.ckpt")})[1]
        return alike(resumed, self.fit({"model": name})[1], 0.01)

    def mending(self) -> str:
        """A network on the device, against its copy on the CPU."""
        with np.load(self.images) as data:
            x, y = torch.from_numpy(data["x"]) / 255, torch.from_numpy(data["y"])
        network = nn.Sequential(
            nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(784, 3)
        )
        found = []
        for device in (self.device, "cpu"):
            model = uqhole.mend(network.to(device), x[:300], y[:300], val=(x[300:400], y[300:400]))
            found.append(model.evaluate(x[400:], y[400:]))
            assert next(network.parameters()).device.type == device, "the network was moved"
        return alike(*found, 0.1)

    def masks(self, name: str) -> str:
        """A U-Net that is trained from a folder of squares."""
        random = np.random.default_rng(0)
        for kind in ("images", "masks"):
            (self.folder / "squares" / kind).mkdir(parents=True, exist_ok=True)
        for index, (top, left) in enumerate(random.integers(8, size=(100, 2))):
            mask = np.zeros((16, 16), np.uint8)
            mask[top : top + 8, left : left + 8] = 1
            image = random.integers(160, size=mask.shape, dtype=np.uint8) + 60 * mask
            for kind, pixels in (("images", image), ("masks", mask)):
                Image.fromarray(pixels).save(self.folder / "squares" / kind / f"{index}.png")
        settings = {
            "model": name,
            "model.backbone": "UNet",
            "model.backbone.width": 4,
            "trainer.max_epochs": 2,
        }
        data = {"data.dataset": str(self.folder / "squares"), "data.batch_size": 8, "data.ood_noise": []}
        return self.against_the_cpu(settings | data, 0.6)

    def mending_masks(self) -> str:
        x = torch.randn(90, 1, 16, 16)
        network, y, found = (
            uqhole.UNet(shape=(1, 16, 16), outputs=2, width=4, depth=2),
            (x[:, 0] > 0).long(),
            [],
        )
        for device in (self.device, "cpu"):
            model = uqhole.mend(network.to(device), x[:40], y[:40], val=(x[40:70], y[40:70]))
            found.append(model.evaluate(x[70:], y[70:]))
        return alike(*found, 0.1)

    def encoding(self) -> str:
        """With a small timm model of random weights, so that nothing is downloaded."""
        import timm

        home = self.folder / "encoder"
        timm.models.save_for_hf(timm.create_model("test_resnet"), home)
        with np.load(self.images) as data:
            images = torch.from_numpy(data["x"][:50])
        there, here = (
            features_of(f"local-dir:{home}", images, 32, "bilinear", torch.device(device))
            for device in (self.device, "cpu")
        )
        gap = abs(there - here).max() / abs(here).max()
        assert gap < 0.01, f"features differ by {gap:.1%}"
        return f"features differ by {gap:.1%}"

    def stacked_seeds(self, settings: dict[str, Any]) -> str:
        """The last seed of a stack on the device, against a fit of its own on the CPU."""
        cells = plan(Sweep.of({"base": self.base | settings, "seeds": [0, 1, 2]}))
        assert len({cell.training_key for cell in cells} - {None}) == 1, "the seeds are not stacked"
        there = json.loads(run_together([(cell, False, None) for cell in cells])[-1]["metrics.json"])
        assert there["device"] == self.device, f"it ran on {there['device']}"
        return alike(there, self.fit(settings, {"trainer.accelerator": "cpu", "seed_everything": 2})[1], 0.02)

    def shared_by_workers(self) -> str:
        grid = {"data.train_size": [50, 200], "model.backbone.hidden": [[8], [64]]}
        workers = 3 * max(torch.cuda.device_count(), 1)
        sweep = {"base": self.base, "grid": grid, "seeds": list(range(workers // 3 + 1))}
        runs = uqhole.sweep(sweep, out=self.folder / "sweep", workers=workers).results
        assert (runs["status"] == "done").all(), runs["error"].dropna().iloc[0]
        assert (runs["device"] == self.device).all(), "some cells ran elsewhere"
        alone = self.fit({"data.train_size": 50, "model.backbone.hidden": [8]})[1]
        return alike(runs.iloc[0].to_dict(), alone, 0.01)

    def two_processes(self) -> str:
        settings = self.base | {"trainer.devices": 2, "trainer.strategy": "ddp", "out": f"{self.folder}/ddp"}
        (config := self.folder / "ddp.yaml").write_text(json.dumps(settings))
        in_processes(["uqhole", "fit", "--config", config])
        return alike(json.loads((self.folder / "ddp/metrics.json").read_text()), self.fit()[1], 0.01)

    def plain_trainer(self, name: str, processes: int) -> str:
        """A user's own Trainer and loaders under DDP, against one process on the CPU."""
        found = self.folder / f"{name}.json"
        in_processes(["benchmarks.plain_trainer", name, self.images, self.device, processes, found])
        expected = plain_trainer.tested(name, self.images, accelerator="cpu", devices=1)
        return alike(json.loads(found.read_text()), expected, 0.4)  # DDP shuffles the batches

    def __iter__(self) -> Iterator[tuple[str, Check | None]]:
        """None for a check that this machine cannot run."""
        for name, method in methods().items():
            settings, tolerance = {"model": name} | QUICK.get(name, {}), 0.4 if name in NOISY else 0.02
            yield name, partial(self.against_the_cpu, settings, tolerance)
            yield f"{name}, TF32", partial(self.under_tf32, settings) if self.device == "cuda" else None
            if method.capabilities.regresses:
                regression = settings | {"data.dataset": self.quantity}
                yield f"{name}, regression", partial(self.against_the_cpu, regression, tolerance)
        yield "ResNet18", partial(self.against_the_cpu, CONVOLUTIONS | {"trainer.max_epochs": 2}, 0.4)
        yield "torchvision's", partial(self.against_the_cpu, PUBLISHED | {"trainer.max_epochs": 1}, 0.6)
        yield "mend", self.mending
        for name in ("DeepEnsemble", "MCDropout", "MeanFieldVI", "LastLayerLaplace", "ResidualGP"):
            yield f"{name}, masks", partial(self.masks, name)
        yield "mend, masks", self.mending_masks
        yield "an image encoder", self.encoding
        yield "streaming", partial(self.against_the_cpu, STREAMED, 0.02)
        for precision in ("bf16-mixed", "16-mixed"):
            able = precision == "16-mixed" or self.device != "cuda" or torch.cuda.is_bf16_supported()
            for name in ("DeepEnsemble", "MCDropout", "MeanFieldVI"):
                settings = {"model": name, "trainer.gradient_clip_val": 5.0}
                yield (
                    f"{name}, {precision}",
                    partial(self.against_the_cpu, settings, 0.4, precision) if able else None,
                )
        for name in ("DeepEnsemble", "MCDropout"):
            yield f"{name}, resumed", partial(self.resuming, name)
        small = {"model.backbone.hidden": [8]}
        yield "stacked seeds", partial(self.stacked_seeds, small)
        regression = small | {"data.dataset": self.quantity, "model": "ResidualGP"}
        yield "stacked seeds, regression", partial(self.stacked_seeds, regression)
        yield "a sweep, three workers a GPU", self.shared_by_workers
        yield "DDP", self.two_processes if self.device == "cpu" or torch.cuda.device_count() > 1 else None
        # With one GPU, a group of one process still sends its tensors through NCCL.
        processes = 2 if self.device == "cpu" else min(torch.cuda.device_count(), 2)
        for name in plain_trainer.METHODS:
            check = partial(self.plain_trainer, name, processes)
            yield f"{name}, DDP under a plain Trainer", check if processes else None


def in_processes(module_and_arguments: list[Any]) -> None:
    """Run a module that starts DDP on this machine."""
    command, environment = (
        [sys.executable, "-m", *map(str, module_and_arguments)],
        os.environ | meeting_point(),
    )
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert not done.returncode, done.stderr[-500:]


def methods() -> dict[str, Any]:
    classes = {name: getattr(uqhole, name) for name in uqhole.__all__ if name[0].isupper()}
    return {n: c for n, c in classes.items() if issubclass(c, uqhole.Method) and not inspect.isabstract(c)}


def alike(found: dict[str, Any], expected: dict[str, Any], tolerance: float) -> str:
    # One plain network has no epistemic uncertainty, on either device.
    gaps = {
        key: abs((found[key] + 1e-12) / (expected[key] + 1e-12) - 1) for key in ("test/nll", "test/epistemic")
    }
    summary = ", ".join(f"{key} differs by {gap:.1%}" for key, gap in gaps.items())
    assert all(gap <= tolerance for gap in gaps.values()), f"{summary}; {tolerance:.0%} is allowed"
    return summary


def passes(name: str, check: Check | None) -> bool:
    started = time.perf_counter()
    try:
        outcome = f"passed: {check()}" if check else "skipped: this machine lacks the hardware"
    except Exception as error:
        outcome = f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
    row(name, outcome, f"{time.perf_counter() - started:.1f} s")
    return not outcome.startswith("FAILED")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "mps", "cpu"])
    device = parser.parse_args().device
    if not torch.get_device_module(device).is_available():
        parser.error(f"PyTorch finds no {device} device. To rehearse on the CPU, add --device cpu.")
    warnings.simplefilter("ignore")
    torch.backends.cudnn.allow_tf32 = False  # which would be no fault of uqhole's
    started = time.perf_counter()
    with TemporaryDirectory() as scratch:
        table("Check", "Outcome", "Time")
        failed = [name for name, check in Checks(device, Path(scratch)) if not passes(name, check)]
        table("Benchmark", f"uqhole on {device}")
        for case in cases.CASES:
            row(case.name, f"{ours.run_case(case, case.write_images(Path(scratch)), device):.2f} s")
    print(f"\n{len(failed)} failed, in {time.perf_counter() - started:.0f} s. {'; '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
