"""The DataModule: the options of four stages, which read, split, prepare and load a data set."""

from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import Dataset

from uqhole.backbones.pretrained import Timm
from uqhole.core.batch import BatchPlan
from uqhole.core.description import DataDescription, DescribedData, Picture, Task, Tokens
from uqhole.core.seeds import CPU, derive_seed
from uqhole.core.text import fold
from uqhole.data.augmentation import Augmentation
from uqhole.data.copies import Provenance
from uqhole.data.corruptions import Corruption
from uqhole.data.examples import Subset
from uqhole.data.features import with_features
from uqhole.data.labels import task_of
from uqhole.data.lazy import Streaming
from uqhole.data.loaders import EvaluationBatches, Preprocessed, Shard, TrainingBatches
from uqhole.data.preparation import Preparation
from uqhole.data.preprocessing import InputScaling, TargetCoding
from uqhole.data.readers import limits
from uqhole.data.readers.in_memory import as_source, as_sources
from uqhole.data.readers.legend import MaskOptions
from uqhole.data.reading import WRAPPED, Sources
from uqhole.data.sources import Reader, SplitRule, default_root, short_name
from uqhole.data.splits import TrainingSplit
from uqhole.data.splitting import History, Size, SplitOptions, Splits
from uqhole.data.subsets import manageable
from uqhole.data.tables.style import Style
from uqhole.data.unfamiliar import OODOptions
from uqhole.errors import notify, require
from uqhole.storage.cache import cache_folder
from uqhole.storage.migrations.preparation import lift_preprocessing

DIGITS_HELD_OUT = [8, 9]
BATCH, MASK_BATCH = 128, 8
if TYPE_CHECKING:
    Source: TypeAlias = Any
    Several: TypeAlias = Any
else:  # the parser goes by these, and a config holds only names
    Source, Several = str, list[str]


class DataModule(LightningDataModule, DescribedData):
    """A data set. Each part is read when it is first needed, and a large one a batch at a time.

    A source is a built-in name (digits, diabetes, mnist, fashion_mnist, cifar10, svhn), or the path of
    a table, an NPZ file, a folder of images, a folder with ``images/`` beside ``masks/``, or an SVHN-layout
    file. In Python it may also be a DataFrame, records, an array, or a pair (x, y); and ``ood`` may be a
    dictionary of them by name. A size is a count, or a fraction up to 1.0.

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
        ood_corruptions: Kinds of corruption; the test images under each, at five severities, are OOD sets.
        ood_shuffle: Whether the test set with each column shuffled on its own is an OOD set.
        ood_region: A share of the data, at one end of its main axis, that is kept out of training and is
            the OOD set ``held_out_region``.
        ood_rows: A column with some of its categories, or with the number from which it is held out, such as
            ``{island: [Dream]}``. Those rows do not train, and are an OOD set. ``target`` names classes.
        predict: The source for ``uqhole predict``.
        task: By default told from the target, where that is plain.
        target: A table's column to predict, or a list of them. By default the one called ``target``.
        group: A column or array, such as the patient, whose groups are never split. By default a table's
            identifier that repeats. For images with masks, a regular expression that finds it in their names.
        time: A table's column by which the latest rows validate and test. By default its column of dates.
        split: The one rule to split by: ``random``, ``group`` or ``time``. By default all that the data
            allows.
        ignore: A table's columns to leave out.
        categorical: A table's columns that hold categories although they look like numbers.
        text: A table's columns of free text. By default those that look like it.
        text_encoder: A sentence-transformers model that turns them into features. By default their words and
            runs of letters are hashed.
        numeric: A table's columns that hold quantities although they look like codes.
        columns: The names of a table's columns, if it has no header.
        decimal: A table's decimal mark.
        day_first: Whether 01/02/2024 is in February, where a table's dates do not show it.
        first_year: The earliest year that a two-digit year can mean, such as 1930.
        encoding: Of text tables, such as cp1251 or shift_jis. By default Unicode, or else windows-1252.
        case_sensitive: Whether labels and categories that differ only in letter case are different.
            By default short codes are, such as Aa and aa, and words are not.
        missing: A table's codes for a missing value, such as ``[-999]``, or such lists by column. A row with
            one for its target is left out. ``[]`` says that there are none.
        keep_extremes: Take extreme values at face value: they set their column's scale and get no logarithmic
            tails, and a last row of totals is an example.
        drop_unlabelled: Leave out a table's rows that have no target, rather than refuse them.
        sequences: Whether arrays of three axes are [examples, steps, sensors], rather than grey images.
        image_size: The side that a folder's images, and an encoder's inputs, are resized to.
            By default a pretrained model's own, and otherwise 32. With masks it is the longer side, and by
            default the images' own, up to 256.
        ignore_label: The value in the masks that marks a pixel with no label, such as 255 or ``"#000000"``.
        class_names: The names of the masks' classes, in the order of their values.
        encoder: A pretrained timm model whose frozen features replace the images.
        standardise: If false, pixels are divided by 255 and other numbers are left as they are.
            By default true, unless the model starts from your own weights.
        standardise_each: Then give each input a mean of 0 and a standard deviation of 1 on its own:
            ``images`` only, or ``all`` inputs.
        train_size: The size of the training subset. By default all that does not validate.
        distinct: Fill the training subset by repeating its first this many examples.
        val_size: A cap on the validation set. By default a tenth of the training data, up to 5000. With
            masks it is at least 40 images, or a quarter.
        test_size: A cap on the test set. With 0, no rows are set aside for one.
        ood_size: A cap on each OOD set.
        reserve: Rows that neither train nor validate: those that this ``val_size`` would take under
            ``test_seed``.
        test_on_validation: For choosing settings: the validation set stands in for the test set,
            and no test or OOD file is read. Noise and other shifts are then made from it.
        batch_size: Training examples a batch, over all devices together. By default 128, or 8 with masks.
        eval_batch_size: Examples evaluated at a time: by default 512, or fewer if they are large.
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
        ood: Several | None = None,
        ood_classes: list[int | str] | None = None,
        ood_noise: list[float] | None = None,
        ood_rotation: list[float] | None = None,
        ood_corruptions: list[Corruption] | None = None,
        ood_shuffle: bool = False,
        ood_region: float | None = None,
        ood_rows: dict[str, list[str | bool | int | float] | float | str] | None = None,
        predict: Source | None = None,
        task: Task | None = None,
        target: str | list[str] | None = None,
        group: str | None = None,
        time: str | None = None,
        split: SplitRule | None = None,
        ignore: list[str] | None = None,
        categorical: list[str] | None = None,
        text: list[str] | None = None,
        text_encoder: str | None = None,
        decimal: Literal[".", ","] | None = None,
        numeric: list[str] | None = None,
        columns: list[str] | None = None,
        day_first: bool | None = None,
        encoding: str | None = None,
        first_year: int | None = None,
        case_sensitive: bool | None = None,
        missing: list[float | str] | dict[str, list[float | str]] | None = None,
        keep_extremes: bool = False,
        drop_unlabelled: bool = False,
        sequences: bool | None = None,
        image_size: int | None = None,
        ignore_label: int | str | None = None,
        class_names: list[str] | None = None,
        encoder: str | None = None,
        standardise: bool | None = None,
        standardise_each: Literal["images", "all"] | None = None,
        train_size: Size = None,
        distinct: int | None = None,
        val_size: Size = None,
        test_size: Size = None,
        ood_size: Size = None,
        reserve: Size = None,
        test_on_validation: bool = False,
        batch_size: int | None = None,
        eval_batch_size: int | None = None,
        augment: list[Literal["crop", "flip"]] | None = None,
        seed: int | None = None,
        test_seed: int | None = None,
        root: str | None = None,
        stream: bool | None = None,
        workers: int | None = None,
        version: str | int | None = None,
    ) -> None:
        super().__init__()
        default = WRAPPED if source is not None else "diabetes" if task == "regression" else "digits"
        self.dataset: Source = default if dataset is None else as_source(dataset, "data.dataset", target)
        self.source, self.version, self.seed, self.task = source, version, seed, task
        self.val, self.test = as_source(val, "data.val", target), as_source(test, "data.test", target)
        self.predict = as_source(predict, "data.predict", target)
        self.encoder, self.standardise_each = encoder, standardise_each
        self.test_on_validation = test_on_validation
        self._batch_size, self.eval_batch_size, self.augment = batch_size, eval_batch_size, augment or []
        self.device: torch.device | None = None
        require((workers or 0) >= 0, f"data.workers cannot be negative: {workers}.")
        require(split in (None, *get_args(SplitRule)), f"data.split is random, group or time, not {split!r}.")
        for name, column in (("group", group), ("time", time)):
            require(
                not column or split in (None, name),
                f"data.{name} is set, but data.split is {split}. Remove one.",
            )
        targets = [target] if isinstance(target, str) else list(target or ())
        require(len(set(map(fold, targets))) == len(targets), "data.target names a column twice. Remove one.")

        style = {"decimal": decimal, "encoding": encoding, "columns": columns, "first_year": first_year}
        self._reading = Reader(
            Path(root).expanduser() if root else default_root(),
            targets[0] if targets else None,
            group,
            ignore or [],
            categorical or [],
            Style.of(style | {"day_first": day_first, "case_sensitive": case_sensitive, "missing": missing}),
            32 if image_size is None else image_size,
            numeric or [],
            task == "regression",
            sequences,
            drop_unlabelled,
            streaming=Streaming(stream, workers),
            keep_extremes=keep_extremes,
            time=time,
            other_targets=targets[1:],
            text=text,
            text_encoder=text_encoder,
            split=split,
            mask_options=MaskOptions(image_size, ignore_label, tuple(class_names or ())),
        )
        task = task or ("regression" if self.dataset == "diabetes" else None)
        held_out: list[Any] = DIGITS_HELD_OUT if self.dataset == "digits" and task != "regression" else []
        held_out = held_out if ood_classes is None else ood_classes
        self._splitting = SplitOptions(
            task,
            held_out,
            ood_region,
            train_size,
            distinct,
            val_size,
            test_size,
            test_seed,
            ood_rows,
            reserve,
        )
        several = [] if ood is None else as_sources(ood)
        self._ood = OODOptions(
            several,
            ood_noise or [],
            ood_rotation or [],
            ood_shuffle,
            ood_size,
            test_on_validation,
            list(ood_corruptions or ()),
        )

        self._image_size, self._standardise = image_size, standardise
        self._picture = Timm.picture_of(encoder) if encoder else None
        self._stored: Preparation | None = None
        self._history: History | None = None
        self._keeps_ids = self._keeps_trend = False

    # What a model or a checkpoint asks of the data. Each discards the stages that it bears on.

    def _start_again(self) -> None:
        for stage in ("sources", "splits", "training", "testing", "preparation"):
            vars(self).pop(stage, None)

    def prepare_for(self, wanted: Picture | Tokens | None) -> None:
        if isinstance(wanted, Tokens):
            require(
                not self._reading.text_encoder,
                "The backbone reads the text itself. Remove data.text_encoder.",
            )
            if wanted != self._reading.tokens and not self._stored:
                self._reading = replace(self._reading, tokens=wanted)
                self._start_again()
        elif wanted and wanted != self._picture and not (self.encoder or self._stored):
            self._picture = wanted
            self._start_again()

    def keep_as_written(self) -> None:
        """Keep the file's order of columns, and by default raw values, for a network trained elsewhere."""
        self._reading = replace(self._reading, as_written=True)
        self._start_again()

    def keep_ids(self) -> None:
        """Leave whole numbers as they are, for a network that looks them up."""
        inputs = manageable(self.training.train).inputs
        if self.standardise and inputs.is_floating_point() and (inputs == inputs.round()).all(0).any():
            notify("The network looks its inputs up in an embedding, so they are not standardised.")
            self._keeps_ids = True
            vars(self).pop("preparation", None)

    def keep_trend(self, keeps: bool) -> None:
        if keeps != self._keeps_trend and not self._stored:
            self._keeps_trend = keeps
            vars(self).pop("preparation", None)

    def restore(self, state: dict[str, Any], trains: bool) -> None:
        """Prepare the data as a checkpoint did. Unless it ``trains`` on, its training source may be gone."""
        self._stored = stored = Preparation.stored(state)
        provenance = state.get("provenance") and Provenance(**state["provenance"])
        has_classes = bool(stored.targets.classes and not stored.legend)
        self._history = History(has_classes, provenance, state.get("splits_copies", False), trains)
        self._start_again()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        options = asdict(self._reading.style) | {"encoder": self.encoder, "image_size": self._image_size}
        state = lift_preprocessing(state_dict, options)
        self.restore(state, trains=bool(self.trainer and self.trainer.state.fn == "fit"))

    def state_dict(self) -> dict[str, Any]:
        splits = self.splits
        provenance = None if self.sources.is_built_in or splits.splits_copies else asdict(splits.provenance)
        return self.preparation.state() | {"splits_copies": splits.splits_copies, "provenance": provenance}

    # The stages, each made from those before it.

    @cached_property
    def sources(self) -> Sources:
        reader, stored, picture = replace(self._reading), self._stored, self._picture
        if resizing := stored.resizing if stored else picture and (picture.side, picture.interpolation):
            side = resizing[0] if self._image_size is None else self._image_size
            reader = replace(reader, image_size=side, interpolation=resizing[1])
        if stored and stored.columns:
            reader = replace(reader, columns=stored.columns, target=reader.target or stored.target)
        reader = replace(reader, legend=stored.legend) if stored else reader
        return Sources(reader, self.dataset, self.source, self.val, self.test, is_trained=bool(stored))

    @cached_property
    def splits(self) -> Splits:
        return Splits(self.sources, self._splitting, self.seed or 0, self._history)

    @cached_property
    def training(self) -> TrainingSplit:
        train, val = self.splits.training.train, self.splits.training.val
        # What is small enough is read once, and not in every epoch.
        holds = train.nbytes <= limits.HELD_BYTES and not self._reading.streaming.stream
        if train.source.stamp and holds and not train.source.is_random:
            train = train.alone(read=True)
        if val.source.stamp and 0 < val.nbytes <= limits.SMALL_BYTES:
            val = val.alone(read=True)
        return TrainingSplit(self._encoded(train), self._encoded(val))

    @cached_property
    def testing(self) -> dict[str, Subset]:
        """Give the test set, then each OOD set, by name."""
        return {name: self._encoded(part) for name, part in self._ood.sets(self.splits).items()}

    @cached_property
    def preparation(self) -> Preparation:
        if self._stored and self._history:
            return self._stored.with_ranges_of(self.training.train) if self._history.trains else self._stored
        train, keeps_pixels = self.training.train, self._picture and not self.encoder
        labels, columns = np.asarray(train.labels), self.reader.columns
        if self.reader.legend:
            require(not self.encoder, "data.encoder leaves no pixels for the masks. Remove it.")
            targets = TargetCoding.of_masks(labels, self.reader.legend, self.standardise)
        elif labels.ndim > 1:
            names = (columns and columns.targets) or [str(place) for place in range(labels.shape[1])]
            task = task_of(np.asarray(self.sources.training.labels), self.task, self.dataset)
            targets = TargetCoding.of_several(labels, names, task, self.standardise)
        else:
            targets = TargetCoding.fit(labels, self.classes, self.standardise)
        scales = self.standardise and not (keeps_pixels or self._keeps_ids)
        found = Preparation.fit(train, self.reader, targets, scales, self.standardise_each, self.encoder)
        if self._keeps_trend or self._reading.as_written:  # a network trained elsewhere knows of no level
            return found
        val = None if self.test_on_validation else self.training.val  # no fit may see what tests it
        return found.with_trend(train, val, self.standardise)

    def train_dataloader(self) -> TrainingBatches:
        train, scaling, columns = self.training.train, self.scaling, self.preparation.columns
        scaling.check(train.source.inputs, self.dataset)
        inputs: Tensor | Preprocessed = (streamed := Preprocessed(train, scaling, self.keeps_raw))
        if not self._reading.streaming.stream:
            inputs = streamed.held_if_small(self.trainer.strategy.root_device if self.trainer else "cpu")
        labels = self.preparation.without_trend(train)
        targets = self.targets(labels, self.dataset)
        if isinstance(inputs, Tensor):
            targets = targets[torch.arange(len(train))].to(inputs.device)
        return TrainingBatches(
            self.description,
            inputs,
            targets,
            self.batch_size,
            BatchPlan(self.seed or 0),
            self._shard,
            Augmentation(self.augment, side=scaling.shape[-1]) if self.augment else None,
            self._splitting.distinct,
            weights=None if train.source.weights is None else train.source.weights[train.rows],
            table=columns.frame_layout() if columns else None,
            labels_as_given=labels,
        )

    def val_dataloader(self) -> list[EvaluationBatches]:
        return [self._evaluation("val", self.training.val, self.val)] if len(self.training.val) else []

    def test_dataloader(self) -> list[EvaluationBatches]:
        paths = {short_name(source): source for source in self._ood.sources} | {"test": self.test}
        return [self._evaluation(name, examples, paths.get(name)) for name, examples in self.testing.items()]

    def require_test(self) -> None:
        require("test" in self.testing, "data.test_size = 0 leaves no test set. Raise it, or set data.test.")

    def predict_dataloader(self) -> list[EvaluationBatches]:
        require(self.predict, "There is nothing to predict. Name the inputs with --data.predict.")
        examples = Subset.whole(self.sources.read(self.predict, "predict"))
        return [self._evaluation("predict", self._encoded(examples), self.predict)]

    def _evaluation(self, name: str, examples: Subset, source: Source | None) -> EvaluationBatches:
        for option in ("batch_size", "eval_batch_size"):
            require((size := getattr(self, option)) is None or size > 0, f"data.{option} must be at least 1.")
        scaling, source = self.scaling, source or self.dataset
        require(not self.augment or len(scaling.shape) > 1, "data.augment needs images, and no encoder.")
        scaling.check(examples.source.inputs, source)
        is_shifted = self._ood.keeps_labels(name, examples)
        targets = self.targets(examples.labels, source) if name in ("val", "test") or is_shifted else None  # type: ignore[arg-type]
        size = self.eval_batch_size or self.preparation.describe(0).chunk
        if self.preparation.legend:
            targets = targets and replace(targets, own_size=True)
        how = size, self._shard, self.keeps_raw, self.preparation.trend
        return EvaluationBatches(name, examples, targets, scaling, *how, is_shifted)

    def _encoded(self, examples: Subset) -> Subset:
        if not self.encoder:
            return examples
        device = self.device or (self.trainer.strategy.root_device if self.trainer else CPU)
        # Stored features could be those of other images, unless their content or their version is known.
        folder = cache_folder() / "features"
        folder = folder if self.version is None else folder / str(derive_seed(self.version))
        return with_features(
            examples, self.encoder, self.reader, folder if self.is_verified else None, device
        )

    @property
    def _shard(self) -> Shard:
        return Shard(self.trainer.global_rank, self.trainer.world_size) if self.trainer else Shard()

    # What others ask of the stages.

    @property
    def standardise(self) -> bool:
        return not self._reading.as_written if self._standardise is None else self._standardise

    @property
    def batch_size(self) -> int:
        return (
            (MASK_BATCH if self.preparation.legend else BATCH)
            if self._batch_size is None
            else self._batch_size
        )

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self._batch_size = size

    @property
    def reader(self) -> Reader:
        return self.sources.reader

    @property
    def classes(self) -> list[Any] | None:
        return self.splits.classes

    @property
    def scaling(self) -> InputScaling:
        return self.preparation.scaling

    @property
    def targets(self) -> TargetCoding:
        return self.preparation.targets

    @property
    def description(self) -> DataDescription:
        return self.preparation.describe(len(self.training.train))

    @property
    def digest(self) -> str:
        """Hash the training source, however it is split."""
        return self.sources.training.digest

    @property
    def is_verified(self) -> bool:
        """Tell whether the fingerprint changes with any of the content, or the user vouches for it."""
        return self.version is not None or all(part.is_verified for part in self.sources.wrapped.values())

    def fingerprint(self) -> list[str]:
        """Hash the content of every source that a fit reads."""
        val = [self.training.val] if self.val or "val" in self.sources.wrapped else []
        parts = [self.training.train, *val, *self.testing.values()]
        # Not of shifts or features, which follow from these but may differ in a last digit between machines.
        read = [part.source for part in parts if not part.source.shifted]
        return list(dict.fromkeys(source.raw_digest or source.digest for source in read))
