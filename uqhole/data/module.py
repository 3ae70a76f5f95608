"""The DataModule: a size-controlled training set, with its validation, test and OOD sets."""

import math
from collections.abc import Collection
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import Dataset

from uqhole.batch import BatchPlan
from uqhole.data import features, shifts, sources
from uqhole.data.augmentation import Augmentation
from uqhole.data.copies import Provenance, apart, repeats_by_chance, repeats_in
from uqhole.data.examples import Examples, Subset
from uqhole.data.extremes import WildInputs
from uqhole.data.labels import task_of
from uqhole.data.lazy import LazyInputs, Streaming
from uqhole.data.loaders import EvaluationBatches, Preprocessed, Shard, TrainingBatches
from uqhole.data.preprocessing import InputScaling, TargetCoding
from uqhole.data.readers import limits
from uqhole.data.readers.built_in import BUILT_IN
from uqhole.data.readers.columns import Columns
from uqhole.data.readers.held import hold, hold_each
from uqhole.data.readers.style import Style
from uqhole.data.readers.wrapped import read_source
from uqhole.data.region import Region
from uqhole.data.screening import wild_inputs, with_tame_targets
from uqhole.data.splits import (
    TrainingSplit,
    check_groups_apart,
    classes_to_learn,
    hold_out,
    split_off_test,
    split_pool,
)
from uqhole.data.subsets import capped, manageable, repeating
from uqhole.description import DataDescription, DescribedData, Picture
from uqhole.errors import notify, require
from uqhole.metrics.flat import RESERVED_NAMES
from uqhole.nn.pretrained import Timm
from uqhole.seeds import CPU, derive_seed
from uqhole.storage.files import FORMAT
from uqhole.storage.migrations import lift_preprocessing

DIGITS_HELD_OUT = [8, 9]
FEWEST_STREAMED_VAL = 100
Size = int | float | None
if TYPE_CHECKING:
    Source: TypeAlias = Any
    Sources: TypeAlias = Any
else:  # the parser goes by these, and a config holds only names
    Source, Sources = str, list[str]


class DataModule(LightningDataModule, DescribedData):
    """A data set. Each part is read when it is first needed, and a large one a batch at a time.

    A source is a built-in name (digits, diabetes, mnist, fashion_mnist, cifar10, svhn), or the path of
    a table, an NPZ file, a folder of images or an SVHN-layout file. In Python it may also be a DataFrame,
    records, an array, or a pair (x, y); and ``ood`` may be a dictionary of them by name.
    A size is a count, or a fraction up to 1.0.

    Args:
        dataset: The source to train on. By default digits, or diabetes for regression.
        source: A Dataset or LightningDataModule to train on, in place of ``dataset``.
        val: The source to validate on. By default the data's own validation set, or else a part of it.
        test: The source to test on. By default the data's own test set, or else a fifth of it.
        ood: Sources of out-of-distribution examples.
        ood_classes: Classes kept out of training, whose test examples are the OOD set ``held_out``.
            By default 8 and 9 for digits, and none for other data.
        ood_noise: Noise levels, in standard deviations; the test set under each is an OOD set.
        ood_rotation: Angles in degrees; the test images turned by each are an OOD set.
        ood_shuffle: Whether the test set with each column shuffled on its own is an OOD set.
        ood_region: A share of the data, at one end of its main axis, that is kept out of training and is
            the OOD set ``held_out_region``.
        predict: The source for ``uqhole predict``.
        task: By default told from the target, where that is plain.
        target: A table's column to predict. By default the one called ``target``.
        group: A column or array, such as the patient, whose groups are never split.
        ignore: A table's columns to leave out.
        categorical: A table's columns that hold categories although they look like numbers.
        numeric: A table's columns that hold quantities although they look like codes.
        columns: The names of a table's columns, if it has no header.
        decimal: A table's decimal mark.
        day_first: Whether 01/02/2024 is in February, where a table's dates do not show it.
        first_year: The earliest year that a two-digit year can mean, such as 1930.
        encoding: Of text tables, such as cp1251 or shift_jis. By default Unicode, or else windows-1252.
        case_sensitive: Whether labels and categories that differ only in letter case are different.
            By default short codes are, such as Aa and aa, and words are not.
        keep_extremes: Take wild values, stand-ins for gaps such as -999, and a last row of totals for data.
        drop_unlabelled: Leave out a table's rows that have no target, rather than refuse them.
        sequences: Whether arrays of three axes are [examples, steps, sensors], rather than grey images.
        image_size: The side that a folder's images, and an encoder's inputs, are resized to.
            By default a pretrained model's own, and otherwise 32.
        encoder: A pretrained timm model whose frozen features replace the images.
        standardise: If false, pixels are divided by 255 and other numbers are left as they are.
            By default true, unless the model starts from your own weights.
        standardise_each: Then give each input a mean of 0 and a standard deviation of 1 on its own:
            ``images`` only, or ``all`` inputs.
        train_size: The size of the training subset. By default all that does not validate.
        distinct: Fill the training subset by repeating its first this many examples.
        val_size: A cap on the validation set. By default a tenth of the training data, up to 5000.
        test_size: A cap on the test set.
        ood_size: A cap on each OOD set.
        test_on_validation: For choosing settings: the validation set stands in for the test set,
            and no test or OOD file is read. Noise and other shifts are then made from it.
        batch_size: Training examples a batch, over all devices together.
        eval_batch_size: Examples evaluated at a time, which bounds the memory that testing takes.
        augment: Random changes to training images.
        seed: Pins the splits and the subset. By default the run's seed.
        test_seed: Pins the test set alone, where it is split from the data. By default ``seed``.
        root: Where built-in sets are kept. By default $UQHOLE_DATA, else the user's cache folder.
        stream: Whether a Dataset, an image folder or an array is read a batch at a time, with random
            transforms drawn afresh in each epoch. By default if it has such transforms, or over 200 MB.
        version: Any name for the content of a Dataset that is too large to verify. A sweep reuses its
            cells while this stays the same; without it, they run again.
        workers: The processes that read streamed data. By default as many as its DataLoader has, or else
            one a thread on Linux, up to 8.
    """

    def __init__(
        self,
        dataset: Source | None = None,
        *,
        source: Dataset | LightningDataModule | None = None,
        val: Source | None = None,
        test: Source | None = None,
        ood: Sources | None = None,
        ood_classes: list[int | str] | None = None,
        ood_noise: list[float] | None = None,
        ood_rotation: list[float] | None = None,
        ood_shuffle: bool = False,
        ood_region: float | None = None,
        predict: Source | None = None,
        task: Literal["classification", "regression"] | None = None,
        target: str | None = None,
        group: str | None = None,
        ignore: list[str] | None = None,
        categorical: list[str] | None = None,
        decimal: Literal[".", ","] | None = None,
        numeric: list[str] | None = None,
        columns: list[str] | None = None,
        day_first: bool | None = None,
        encoding: str | None = None,
        first_year: int | None = None,
        case_sensitive: bool | None = None,
        keep_extremes: bool = False,
        drop_unlabelled: bool = False,
        sequences: bool | None = None,
        image_size: int | None = None,
        encoder: str | None = None,
        standardise: bool | None = None,
        standardise_each: Literal["images", "all"] | None = None,
        train_size: Size = None,
        distinct: int | None = None,
        val_size: Size = None,
        test_size: Size = None,
        ood_size: Size = None,
        test_on_validation: bool = False,
        batch_size: int = 128,
        eval_batch_size: int = 512,
        augment: list[Literal["crop", "flip"]] | None = None,
        seed: int | None = None,
        test_seed: int | None = None,
        root: str | None = None,
        stream: bool | None = None,
        workers: int | None = None,
        version: str | int | None = None,
    ) -> None:
        super().__init__()
        default = "data.source" if source is not None else "diabetes" if task == "regression" else "digits"
        self.dataset = default if dataset is None else hold(dataset, "data.dataset", target)
        self.source, self.val, self.version = source, hold(val, "data.val", target), version
        self.test, self.predict = hold(test, "data.test", target), hold(predict, "data.predict", target)
        self.ood: list[str] = [] if ood is None else hold_each(ood)
        self.ood_noise, self.ood_rotation = ood_noise or [], ood_rotation or []
        held_out = DIGITS_HELD_OUT if self.dataset == "digits" and task != "regression" else []
        self.ood_classes: list[Any] = held_out if ood_classes is None else ood_classes
        self.task, self.encoder, self._standardise = task, encoder, standardise
        self.standardise_each, self.test_on_validation = standardise_each, test_on_validation
        self.train_size, self.distinct, self.val_size = train_size, distinct, val_size
        self.test_size, self.ood_size = test_size, ood_size
        self.batch_size, self.eval_batch_size = batch_size, eval_batch_size
        self.augment = augment or []
        self.seed, self.test_seed = seed, test_seed
        self.ood_shuffle, self.ood_region = ood_shuffle, ood_region
        style = {"decimal": decimal, "encoding": encoding, "columns": columns, "first_year": first_year}
        self.reader = sources.Reader(
            Path(root).expanduser() if root else sources.default_root(),
            target,
            group,
            ignore or [],
            categorical or [],
            Style.of(style | {"day_first": day_first, "case_sensitive": case_sensitive}),
            32 if image_size is None else image_size,
            numeric or [],
            task == "regression",
            sequences,
            drop_unlabelled,
            streaming=Streaming(stream, workers),
            keep_extremes=keep_extremes,
        )
        require((workers or 0) >= 0, f"data.workers cannot be negative: {workers}.")
        self._image_size, self._keeps_pixels = image_size, False
        if encoder:
            self._resize_for(Timm.picture_of(encoder))
        self._provenance: Provenance | None = None
        self._splits_copies = self._has_stored_ranges = False
        self.device: torch.device | None = None

    @property
    def standardise(self) -> bool:
        return not self.reader.as_written if self._standardise is None else self._standardise

    def keep_as_written(self) -> None:
        """For a network trained elsewhere: columns in the file's order and, by default, raw values."""
        self.reader.as_written = True

    def suit(self, picture: Picture | None) -> None:
        if picture and not self.encoder and "scaling" not in vars(self):
            self._keeps_pixels = True
            self._resize_for(picture)

    def _resize_for(self, picture: Picture) -> None:
        self.reader.image_size = picture.side if self._image_size is None else self._image_size
        self.reader.interpolation = picture.interpolation

    @cached_property
    def classes(self) -> list[Any] | None:
        """The classes to learn, in the outputs' order; None for regression."""
        labels: Any = self._examples.labels
        task = self.task or ("regression" if self.dataset == "diabetes" else None)
        if task_of(labels, task, self.dataset) == "regression":
            require(not self.ood_classes, "Regression has no classes to hold out. Remove data.ood_classes.")
            return None
        return classes_to_learn(labels, self.ood_classes, self.dataset)

    @cached_property
    def training(self) -> TrainingSplit:
        train, val = self._split.train, self._split.val
        # What is small enough is read once, and not in every epoch.
        holds = train.nbytes <= limits.HELD_BYTES and not self.reader.streaming.stream
        if train.source.stamp and holds and not train.source.is_random:
            train = train.alone(read=True)
        if val.source.stamp and 0 < val.nbytes <= limits.SMALL_BYTES:
            val = val.alone(read=True)
        return TrainingSplit(self._encoded(train), self._encoded(val))

    @cached_property
    def _pool(self) -> Subset:
        """What is neither test data nor of a held-out class."""
        pool = self._own_split(bool(self.classes))[0] if self._splits_own_test else self._usable
        return hold_out(pool, self.ood_classes)[0]

    @cached_property
    def _wild_inputs(self) -> WildInputs:
        """Found in the whole source, since one such cell in any split would wreck its figures."""
        if self.reader.keep_extremes or self.dataset in BUILT_IN or not self.standardise:
            return WildInputs()
        return wild_inputs(Subset.whole(self._examples), self.reader.columns, self.dataset)

    @cached_property
    def _usable(self) -> Subset:
        return self._tame(self._examples, self.dataset, not self.classes, self._wild_inputs.codes)

    def _tame(self, examples: Examples, source: str, is_quantity: bool, codes: Collection[float]) -> Subset:
        if not is_quantity or self.reader.keep_extremes or source in BUILT_IN:
            return Subset.whole(examples)
        return with_tame_targets(examples, codes, source)

    def _own_split(self, stratify: bool) -> tuple[Subset, Subset]:
        seed = self.seed or 0 if self.test_seed is None else self.test_seed
        return split_off_test(self._usable, seed, stratify, self._has_copies)

    @cached_property
    def _region(self) -> Region | None:
        return None if self.ood_region is None else Region(self._pool, self.ood_region, bool(self.classes))

    @cached_property
    def _split(self) -> TrainingSplit:
        pool, seed = self._region.split(self._pool)[0] if self._region else self._pool, self.seed or 0
        given = None if self._splits_copies else self._wrapped.get("val")
        given = self.reader.read(self.val, "test", "learn") if self.val else given
        split = split_pool(
            pool, self.train_size, 0 if given else self.val_size, seed, self.classes, self._has_copies
        )
        train = repeating(split.train, self.distinct, len(self.classes) if self.classes else 2)
        if not given or self.val_size == 0:
            val = self._untrained(split.val, "val")
        else:
            val = self._tame(given, self.val or self.dataset, not self.classes, self._wild_inputs.codes)
            val = hold_out(val, self.ood_classes)[0]
            val = capped(val, self.val_size, "val_size", bool(self.classes))
        if val.source.stamp and self.val_size is None and self.train_size is not None and len(val):
            # Reading slow inputs to validate on would outweigh a small subset's training.
            val = capped(val, max(len(train) // 5, FEWEST_STREAMED_VAL), "val_size", bool(self.classes))
        return TrainingSplit(train, val)

    @cached_property
    def testing(self) -> dict[str, Subset]:
        """The test set, then each OOD set, by name."""
        if self.test_on_validation:
            require(len(self._split.val), "data.test_on_validation needs validation data. Set data.val_size.")
            test, ood = self._split.val, {}
        else:
            test, held_out = self._test_and_held_out()
            test = capped(test, self.test_size, "test_size", bool(self.targets.classes))
            ood = {"held_out": held_out} if len(held_out) else {}
        some = manageable(test)  # shifts are made in memory
        ood |= {f"noise_{level:g}": shifts.with_noise(some, level) for level in self.ood_noise}
        ood |= {f"rotation_{angle:g}": shifts.rotated(some, angle) for angle in self.ood_rotation}
        if self.ood_shuffle:
            ood["shuffled_columns"] = shifts.with_shuffled_columns(some)
        if self._region and len(beyond := self._region.split(self._pool)[1]):
            ood["held_out_region"] = beyond
        for source in () if self.test_on_validation else self.ood:
            name = sources.short_name(source)
            require(
                name not in (*ood, *RESERVED_NAMES),
                f"The OOD set {source} would be called {name!r} in the results, and that name is taken. "
                "Rename the file, or list it once.",
            )
            ood[name] = Subset.whole(self.reader.read(source, "test"))
        ood = {
            name: capped(part, self.ood_size, "ood_size", bool(self.targets.classes))
            for name, part in ood.items()
        }
        return {name: self._encoded(part) for name, part in ({"test": test} | ood).items()}

    @cached_property
    def scaling(self) -> InputScaling:
        return self._fit_scaling(self.standardise and not self._keeps_pixels)

    def _fit_scaling(self, standardise: bool) -> InputScaling:
        inputs, columns = manageable(self.training.train).inputs, self.reader.columns
        levels = [len(values) for values in columns.categories.values()] if columns else []
        wild = self._wild_inputs if standardise else None
        scaling = InputScaling.fit(inputs, levels, standardise, self.standardise_each, wild)
        return scaling.with_ranges(inputs, self._gap_codes)

    @property
    def _gap_codes(self) -> list[int]:
        categories = self.reader.columns.categories.values() if self.reader.columns else ()
        return [values.index("") if "" in values else -1 for values in categories]

    @cached_property
    def targets(self) -> TargetCoding:
        labels: Any = self.training.train.labels
        return TargetCoding.fit(labels, self.classes, self.standardise)

    @property
    def description(self) -> DataDescription:
        outputs = len(self.targets.classes) if self.targets.classes else 1
        return DataDescription(self.scaling.shape, outputs, len(self.training.train), self.targets.scale)

    def fingerprint(self) -> list[str]:
        """Hashes of the content of every source that a fit reads."""
        parts = [self.training.train, *([self.training.val] if self.val or "val" in self._wrapped else [])]
        parts += self.testing.values()
        # Not of shifts or features, which follow from these but may differ in a last digit between machines.
        read = [part.source for part in parts if not part.source.shifted]
        return list(dict.fromkeys(source.raw_digest or source.digest for source in read))

    @property
    def digest(self) -> str:
        """Of the training source, however it is split."""
        return self._examples.digest

    @property
    def is_verified(self) -> bool:
        """Whether the fingerprint changes with any of the content, or the user vouches for it."""
        return self.version is not None or all(examples.is_verified for examples in self._wrapped.values())

    def state_dict(self) -> dict[str, Any]:
        scaling, columns = self.scaling, self.reader.columns  # in this order, since the first reads the file
        table = {"columns": asdict(columns), "target": self.reader.target} if columns else None
        return {
            "format": FORMAT,
            "scaling": asdict(scaling),
            "targets": asdict(self.targets),
            "table": table,
            "resizing": [self.reader.image_size, self.reader.interpolation],
            "splits_copies": self._splits_copies,
            "provenance": None
            if self.dataset in BUILT_IN or self._splits_copies
            else asdict(self._after_training),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state_dict = lift_preprocessing(state_dict, {"encoder": self.encoder, "image_size": self._image_size})
        self.scaling = InputScaling.stored(state_dict["scaling"])
        self.targets = TargetCoding(**state_dict["targets"])
        self._splits_copies, self._has_stored_ranges = state_dict["splits_copies"], True
        self._provenance = state_dict["provenance"] and Provenance(**state_dict["provenance"])
        side, self.reader.interpolation = state_dict["resizing"]
        self.reader.image_size = self._image_size or side
        if table := state_dict["table"]:
            self.reader.columns = Columns(**table["columns"])
            self.reader.target = self.reader.target or table["target"]

    def train_dataloader(self) -> TrainingBatches:
        train, trainer = self.training.train, self.trainer
        device = trainer.strategy.root_device if trainer else "cpu"
        labels: Any = train.labels
        self.scaling.check(train.source.inputs, self.dataset)
        if (
            self._has_stored_ranges
        ):  # a checkpoint that is fitted further keeps its scaling, but may meet other rows
            self.scaling = self.scaling.with_ranges(manageable(train).inputs, self._gap_codes)
            self._has_stored_ranges = False
        inputs, size = Preprocessed(train, self.scaling), 4 * len(train) * math.prod(self.scaling.shape)
        room = limits.SMALL_BYTES if str(device) == "cpu" else limits.HELD_BYTES
        whole = size <= room and not (train.source.is_random or self.reader.streaming.stream)
        return TrainingBatches(
            self.description,
            inputs.whole(device) if whole else inputs,
            self.targets(labels, self.dataset).to(device if whole else "cpu"),
            self.batch_size,
            BatchPlan(self.seed or 0),
            self._shard,
            Augmentation(self.augment, side=self.scaling.shape[-1]) if self.augment else None,
            self.distinct,
            weights=None if train.source.weights is None else train.source.weights[train.rows],
        )

    def val_dataloader(self) -> list[EvaluationBatches]:
        return [self._evaluation("val", self.training.val)] if len(self.training.val) else []

    def test_dataloader(self) -> list[EvaluationBatches]:
        return [self._evaluation(name, examples) for name, examples in self.testing.items()]

    def predict_dataloader(self) -> list[EvaluationBatches]:
        require(self.predict, "There is nothing to predict. Name the inputs with --data.predict.")
        examples = Subset.whole(self.reader.read(self.predict, "test", "predict"))
        return [self._evaluation("predict", self._encoded(examples))]

    @cached_property
    def _wrapped(self) -> dict[str, Examples]:
        if self.source is None:
            return {}
        require(self.dataset == "data.source", "data.dataset and data.source are both set. Remove one.")
        splits = read_source(self.source, self.reader.sequences, self.reader.streaming)
        return {name: self.reader.respelt(examples, "data.source") for name, examples in splits.items()}

    @cached_property
    def _examples(self) -> Examples:
        """All that the training source holds."""
        examples = self._wrapped.get("train") or self.reader.read(self.dataset, "train", "learn")
        require(
            examples.groups is not None or not self.reader.group,
            f"data.group is {self.reader.group!r}, but {self.dataset} has no such column or array.",
        )
        return examples

    @property
    def _splits_own_test(self) -> bool:
        return self.test is None and self.dataset not in BUILT_IN and "test" not in self._wrapped

    @cached_property
    def _has_copies(self) -> bool:
        """Whether the training source has copies that no group keeps together."""
        examples = self._examples
        if self.dataset in BUILT_IN or self._splits_copies or examples.groups is not None:
            return False
        repeats = repeats_in(examples.keys)
        found = bool(repeats) and not repeats_by_chance(examples)
        if found and 20 * repeats > len(examples):
            notify(
                f"{self.dataset}: {repeats:,} rows repeat others' inputs. "
                "Copies stay on one side of each split."
            )
        return found

    @property
    def _digest(self) -> str:
        options = (self.seed or 0, self._splits_own_test, self.val_size, self.ood_classes)
        return f"{self._examples.digest} {options} {self.test_seed} {self.ood_region}"

    @property
    def _after_training(self) -> Provenance:
        before, keys = self._provenance, self._split.train.keys
        if not before:
            return Provenance(self._digest, keys.unique())
        same = before.own_split and before.digest == self._digest
        return Provenance(self._digest, torch.cat([before.trained, keys]).unique(), same)

    def _untrained(self, examples: Subset, what: str) -> Subset:
        """Without the rows that the checkpoint was trained on, if its data or split has changed since."""
        stored = self._provenance
        if not stored or (stored.own_split and stored.digest == self._digest):
            return examples
        return stored.without_trained(examples, what, self.dataset)

    def _notify_of_overlap(self, test: Subset) -> None:
        read = "_split" in vars(self)
        if (self.dataset in BUILT_IN and not self.test) or not (read or self._provenance):
            return
        trained = self._after_training.trained if read else self._provenance.trained  # type: ignore[union-attr]
        if shared := len(apart(test, trained)[1]):
            notify(
                f"{shared:,} of the {len(test):,} rows of {self.test or 'the test set'} have the inputs of a "
                "training row. If they are copies, the test figures are too good."
            )

    def keep_ids(self) -> None:
        """Leave whole numbers as they are, for a network that looks them up."""
        inputs = manageable(self.training.train).inputs
        if self.standardise and inputs.is_floating_point() and (inputs == inputs.round()).all(0).any():
            notify("The network looks its inputs up in an embedding, so they are not standardised.")
            self.scaling = self._fit_scaling(standardise=False)

    @property
    def _shard(self) -> Shard:
        return Shard(self.trainer.global_rank, self.trainer.world_size) if self.trainer else Shard()

    def _test_and_held_out(self) -> tuple[Subset, Subset]:
        stratify = bool(self.targets.classes)  # which reads the training data, unless a checkpoint has it
        if self._splits_own_test:
            test = self._untrained(self._own_split(stratify)[1], "test")
        elif self.test is None and self._wrapped:
            test = self._tame(self._wrapped["test"], self.dataset, not stratify, ())
        else:
            source, codes = self.test or self.dataset, WildInputs(self.scaling.stand_ins).codes
            test = self._tame(self.reader.read(source, "test", "learn"), source, not stratify, codes)
            if self.reader.group and "training" in vars(self):  # a checkpoint's training file may be gone
                check_groups_apart(self._examples, test.source, f"{self.test} and {self.dataset}")
        if not self._splits_own_test:
            self._notify_of_overlap(test)
        test, held_out = hold_out(test, self.ood_classes)
        if self.ood_classes and not len(held_out):
            notify("The test set has no example of data.ood_classes, so there is no OOD set `held_out`.")
        test = self._region.split(test)[0] if self._region else test
        require(len(test), "The test set has only held-out classes. Shorten data.ood_classes.")
        return test, held_out

    def _encoded(self, examples: Subset) -> Subset:
        if not (self.encoder and len(examples)):
            return examples
        if isinstance(examples.source.inputs, LazyInputs):  # only these rows are wanted
            examples = examples.alone(read=False)
        how = self.encoder, self.reader.image_size, self.reader.interpolation
        device = self.device or (self.trainer.strategy.root_device if self.trainer else CPU)
        # Stored features could be those of other images, unless their content or their version is known.
        folder = sources.cache_folder() / "features"
        folder = folder if self.version is None else folder / str(derive_seed(self.version))
        encoded = features.encode(examples.source, *how, folder if self.is_verified else None, device)
        return Subset(encoded, examples.rows)

    def _evaluation(self, name: str, examples: Subset) -> EvaluationBatches:
        for option in ("batch_size", "eval_batch_size"):
            require(getattr(self, option) > 0, f"data.{option} must be at least 1.")
        require(not self.augment or len(self.scaling.shape) > 1, "data.augment needs images, and no encoder.")
        paths = {sources.short_name(source): source for source in self.ood}
        source = (paths | {"val": self.val, "test": self.test, "predict": self.predict}).get(
            name
        ) or self.dataset
        self.scaling.check(examples.source.inputs, source)
        labels: Any = examples.labels
        targets = self.targets(labels, source) if name in ("val", "test") else None
        return EvaluationBatches(name, examples, targets, self.scaling, self.eval_batch_size, self._shard)
