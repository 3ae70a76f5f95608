"""A method on trial, with the small data set that it is tried on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from uqhole.config.naming import is_named, path_of, to_plain
from uqhole.config.settings import Settings, flatten
from uqhole.config.trust import needing_trust
from uqhole.core.seeds import seeded
from uqhole.data.module import DataModule
from uqhole.methods.base.predictor import Predictor
from uqhole.model.scoring import own_scores

EPOCHS = 10
TRAIN_SIZE = 200
BATCH_SIZE = 50


@dataclass(frozen=True)
class Subject:
    method_class: type[Predictor]
    options: dict[str, Any]
    dataset: str
    folder: Path

    def expect(self, condition: object, rule: str, found: str = "") -> None:
        if not condition:  # not `assert`, which python -O removes
            said = f" On {self.dataset}, {found}." if found else ""
            raise AssertionError(f"{self.method_class.__name__} breaks a rule: {rule}.{said}")

    def expect_same(self, first: Any, second: Any, rule: str, tolerance: float = 0) -> None:
        found = difference(first, second, tolerance)
        self.expect(not found, rule, f"these differ: {found}")

    def data(self) -> DataModule:
        return DataModule(self.dataset, train_size=TRAIN_SIZE, batch_size=BATCH_SIZE)

    def new(self) -> Predictor:
        return self.method_class(**self.options)

    def built(self, seed: int = 0) -> Any:
        method = self.new()
        method.build(self.data().description, seed)
        return method

    def test_batch(self) -> tuple[Tensor, Tensor]:
        batch = next(iter(self.data().test_dataloader()[0]))
        return batch.x, batch.y

    def loaders(self, batch_size: int = BATCH_SIZE, shuffle: bool = True) -> tuple[Any, Any]:
        """Make a user's loaders to train and test on; or ours, if the members draw their own batches."""
        data = self.data()
        train, test = data.train_dataloader(), data.test_dataloader()[0]
        method = self.built()
        if method.capabilities.takes_steps and method.batch_plan().members:
            return train, test
        (x, y), labels = self.test_batch(), method.scoring.labels
        inputs = torch.cat([part for part, _ in train.in_order()])
        return (
            DataLoader(TensorDataset(inputs, labels(train.targets).to(y)), batch_size, shuffle),
            DataLoader(TensorDataset(x[:101], labels(y[:101]).to(y)), BATCH_SIZE),
        )

    def trainer(self, **options: Any) -> Trainer:
        quiet = ("logger", "enable_progress_bar", "enable_model_summary")
        usual: dict[str, Any] = dict.fromkeys(quiet, False) | {"accelerator": "cpu", "max_epochs": EPOCHS}
        saves = "callbacks" in options
        return Trainer(**usual | options, enable_checkpointing=saves, default_root_dir=self.folder)

    def unnamed_options(self) -> dict[str, Any]:
        """Return the options that a checkpoint asks for again, such as a lambda."""
        return {name: value for name, value in self.options.items() if not is_named(to_plain(value))}

    def own_code(self) -> list[str]:
        """List the classes that its checkpoints need to be trusted with."""
        path = path_of(self.method_class) or "uqhole.Predictor"
        return needing_trust({"class_path": path, "init_args": to_plain(self.options)})

    def settings(self) -> Settings | None:
        """Make the settings for ``fit``, if a config can name the method and its options."""
        path, options = path_of(self.method_class), to_plain(self.options)
        if not (path and is_named(options)):
            return None
        data = {"dataset": self.dataset, "train_size": TRAIN_SIZE, "batch_size": BATCH_SIZE}
        trainer = {"accelerator": "cpu", "max_epochs": EPOCHS, "enable_progress_bar": False, "logger": False}
        return flatten(
            {"model": {"class_path": path, "init_args": options}, "data": data, "trainer": trainer}
        )


def samples_of(method: Predictor, x: Tensor) -> Tensor:
    with torch.no_grad(), seeded("check"):
        return method.eval().sampled(x.to(method.dtype)).samples


def outputs_of(method: Predictor, x: Tensor) -> dict[str, Tensor]:
    """Give the samples, and the method's own scores."""
    with torch.no_grad():
        return {"the samples": samples_of(method, x)} | own_scores(method, x.to(method.dtype))


def tensors_of(method: Predictor) -> dict[str, Tensor]:
    named = [*method.named_parameters(), *method.named_buffers()]
    return {name: values.detach().clone() for name, values in named}


def difference(first: Any, second: Any, tolerance: float = 0) -> str:
    """Say how two tensors, or two dictionaries of tensors or numbers, differ. If they do not, give ""."""
    first, second = ({"the samples": side} if isinstance(side, Tensor) else side for side in (first, second))
    found = [f"only one has {name}" for name in sorted(first.keys() ^ second.keys())]
    for name in (name for name in first if name in second):
        ours, theirs = (torch.as_tensor(side[name], dtype=torch.float64) for side in (first, second))
        if ours.shape != theirs.shape:
            found.append(f"{name} has the shapes {list(ours.shape)} and {list(theirs.shape)}")
        elif not torch.allclose(ours, theirs, rtol=0, atol=tolerance):
            found.append(f"{name} by up to {float((ours - theirs).abs().max()):.3g}")
    return "; ".join(found[:4]) + (f"; and {len(found) - 4} more" if len(found) > 4 else "")
