"""The DataModule: a size-controlled training set, with its validation, test and OOD sets."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from lightning.pytorch import LightningDataModule

from uqhole.batch import BatchPlan
from uqhole.data import sources
from uqhole.data.augmentation import Augmentation
from uqhole.data.examples import Subset
from uqhole.data.loaders import EvaluationBatches, Shard, TrainingBatches
from uqhole.data.preprocessing import Preprocessing
from uqhole.data.splits import TrainingSplit, hold_out, split_off_test, split_pool
from uqhole.data.subsets import capped
from uqhole.description import DataDescription
from uqhole.errors import require

DIGITS_HELD_OUT = [8, 9]
RESERVED_NAMES = ("test", "val", "predict", "held_out")


class DataModule(LightningDataModule):
    """A data set in memory. Each part is read when it is first needed.

    A source is a built-in name (digits, mnist, fashion_mnist, cifar10, svhn) or a path.
    A size is a count, or a fraction up to 1.0.

    Args:
        dataset: The source to train on.
        test: The source to test on. By default the data set's own test set, or a fifth of a file.
        ood: Sources of out-of-distribution examples.
        ood_classes: Classes kept out of training, whose test examples are the OOD set ``held_out``.
            By default 8 and 9 for digits, and none for other data.
        predict: The source for ``uqhole predict``.
        train_size: The size of the training subset. By default all that does not validate.
        val_size: A cap on the validation set. By default a tenth of the training data, up to 5000.
        test_size: A cap on the test set.
        ood_size: A cap on each OOD set.
        batch_size: Training examples a batch, over all devices together.
        eval_batch_size: Examples evaluated at a time, which bounds the memory that testing takes.
        augment: Random changes to training images.
        seed: Pins the subset. By default the run's seed.
        root: Where built-in sets are kept. By default $UQHOLE_DATA, else the user's cache folder.
    """

    def __init__(
        self,
        dataset: str = "digits",
        test: str | None = None,
        ood: list[str] | None = None,
        ood_classes: list[int] | None = None,
        predict: str | None = None,
        train_size: int | float | None = None,
        val_size: int | float | None = None,
        test_size: int | float | None = None,
        ood_size: int | float | None = None,
        batch_size: int = 128,
        eval_batch_size: int = 512,
        augment: list[Literal["crop", "flip"]] | None = None,
        seed: int | None = None,
        root: str | None = None,
    ) -> None:
        super().__init__()
        self.dataset, self.test, self.predict = dataset, test, predict
        self.ood = ood or []
        self.ood_classes = (
            (DIGITS_HELD_OUT if dataset == "digits" else []) if ood_classes is None else ood_classes
        )
        self.train_size, self.val_size = train_size, val_size
        self.test_size, self.ood_size = test_size, ood_size
        self.batch_size, self.eval_batch_size = batch_size, eval_batch_size
        self.augment = augment or []
        self.seed = seed
        self.root = Path(root).expanduser() if root else sources.default_root()

    @cached_property
    def training(self) -> TrainingSplit:
        pool = self._labelled(self.dataset, "train")
        if self._splits_own_test:
            pool = split_off_test(pool, self.seed or 0)[0]
        absent = np.setdiff1d(self.ood_classes, pool.labels).tolist()  # type: ignore[arg-type]
        require(not absent, f"data.ood_classes has {absent}, which {self.dataset} does not. Remove them.")
        return split_pool(hold_out(pool, self.ood_classes)[0], self.train_size, self.val_size, self.seed or 0)

    @cached_property
    def testing(self) -> dict[str, Subset]:
        """The test set, then each OOD set, by name."""
        test = self._labelled(self.test or self.dataset, "test")
        if self._splits_own_test:
            test = split_off_test(test, self.seed or 0)[1]
        test, held_out = hold_out(test, self.ood_classes)
        require(len(test), "The test set has only held-out classes. Shorten data.ood_classes.")
        ood = {"held_out": held_out} if len(held_out) else {}
        for source in self.ood:
            name = sources.short_name(source)
            require(
                name not in (*ood, *RESERVED_NAMES),
                f"The OOD set {source} would be called {name!r} in the results, and that name is taken. "
                "Rename the file, or list it once.",
            )
            ood[name] = Subset.whole(sources.load(source, "test", self.root))
        ood = {name: capped(examples, self.ood_size, "ood_size") for name, examples in ood.items()}
        return {"test": capped(test, self.test_size, "test_size"), **ood}

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.fit(self.training.train.inputs, self.training.classes)

    @property
    def description(self) -> DataDescription:
        split = self.training
        return DataDescription(
            tuple(split.train.source.inputs.shape[1:]), len(split.classes), len(split.train)
        )

    def fingerprint(self) -> list[str]:
        """Hashes of the content of every source that a fit reads."""
        return [part.source.digest for part in (self.training.train, *self.testing.values())]

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.preprocessing)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.preprocessing = Preprocessing(**state_dict)

    def train_dataloader(self) -> TrainingBatches:
        train, trainer = self.training.train, self.trainer
        device = trainer.strategy.root_device if trainer else "cpu"
        method: Any = trainer and trainer.lightning_module
        inputs = self.preprocessing.inputs(train.inputs)
        return TrainingBatches(
            inputs.to(device),
            self._targets(train, self.dataset).to(device),
            self.batch_size,
            method.batch_plan() if hasattr(method, "batch_plan") else BatchPlan(self.seed or 0),
            self._shard,
            Augmentation(self.augment, side=inputs.shape[-1]) if self.augment else None,
        )

    def val_dataloader(self) -> list[EvaluationBatches]:
        return [self._evaluation("val", self.training.val)] if len(self.training.val) else []

    def test_dataloader(self) -> list[EvaluationBatches]:
        return [self._evaluation(name, examples) for name, examples in self.testing.items()]

    def predict_dataloader(self) -> list[EvaluationBatches]:
        require(self.predict, "There is nothing to predict. Name the inputs with --data.predict.")
        return [self._evaluation("predict", Subset.whole(sources.load(str(self.predict), "test", self.root)))]

    @property
    def _splits_own_test(self) -> bool:
        return self.test is None and self.dataset not in sources.BUILT_IN

    @property
    def _shard(self) -> Shard:
        return Shard(self.trainer.global_rank, self.trainer.world_size) if self.trainer else Shard()

    def _labelled(self, source: str, split: sources.Split) -> Subset:
        examples = sources.load(source, split, self.root)
        require(examples.labels is not None, f"{source} has no labels, so it can only be OOD or predicted.")
        return Subset.whole(examples)

    def _targets(self, examples: Subset, source: str) -> Any:
        assert examples.labels is not None
        return self.preprocessing.targets(examples.labels, source)

    def _evaluation(self, name: str, examples: Subset) -> EvaluationBatches:
        for option in ("batch_size", "eval_batch_size"):
            require(getattr(self, option) > 0, f"data.{option} must be at least 1.")
        targets = self._targets(examples, f"The {name} set") if name in ("val", "test") else None
        return EvaluationBatches(
            name, examples, targets, self.preprocessing, self.eval_batch_size, self._shard
        )
