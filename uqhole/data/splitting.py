"""The second stage of a data set: which rows train, validate and test."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from uqhole.core.description import Task
from uqhole.core.text import fold
from uqhole.data.copies import Provenance, equal_by_chance, split_by_keys
from uqhole.data.examples import Examples, Subset
from uqhole.data.grouping import kept_together, search_once, share_in_groups
from uqhole.data.labels import task_of
from uqhole.data.readers.in_memory import Source
from uqhole.data.reading import Sources
from uqhole.data.region import Region
from uqhole.data.sources import SplitRule
from uqhole.data.splits import TrainingSplit, classes_to_learn, hold_out, split_off_test, split_pool
from uqhole.data.subsets import capped, repeating
from uqhole.data.withheld import Withheld
from uqhole.errors import listed, notify, require
from uqhole.metrics.dependence import Dependence

FEWEST_STREAMED_VAL = 100
BY_CHANCE = 0.2  # the share of new rows that may lie near a training row
Size = int | float | None


@dataclass(frozen=True)
class SplitOptions:
    """Holds the DataModule's options of these names."""

    task: Task | None = None
    ood_classes: list[Any] = field(default_factory=list)
    ood_region: float | None = None
    train_size: Size = None
    distinct: int | None = None
    val_size: Size = None
    test_size: Size = None
    test_seed: int | None = None
    ood_rows: dict[str, Any] | None = None
    reserve: Size = None


@dataclass(frozen=True)
class History:
    """What a checkpoint knows of the data that trained it. Unless it ``trains`` on, that data may be gone."""

    has_classes: bool
    provenance: Provenance | None
    splits_copies: bool
    trains: bool


@dataclass(eq=False)
class Splits:
    """The parts of the training source, each worked out when it is first needed."""

    sources: Sources
    options: SplitOptions
    seed: int
    history: History | None = None

    @cached_property
    def classes(self) -> list[Any] | None:
        """Give the classes to learn, in the outputs' order; None for regression, and for masks."""
        labels: Any = self.sources.training.labels
        dataset, held_out = str(self.sources.dataset), self.options.ood_classes
        if self._withheld and self._withheld.column_index is None:
            held_out = [*held_out, *self._withheld.values]
        if self.sources.training.masks:
            require(
                not held_out,
                "An image with a mask has no one class to hold out. Give other images as data.ood.",
            )
            return None
        if task_of(labels, self.options.task, dataset) == "classification" and labels.ndim == 1:
            return classes_to_learn(labels, held_out, dataset, fewest=1 if self.options.test_size == 0 else 2)
        require(not held_out, "Regression has no classes to hold out. Remove data.ood_classes.")
        return None

    @property
    def has_classes(self) -> bool:
        return self.history.has_classes if self.history else bool(self.classes)

    @cached_property
    def training(self) -> TrainingSplit:
        sources, options, stratify = self.sources, self.options, bool(self.classes)
        pool = self._region.split(self._pool)[0] if self._region else self._pool
        given = None if self.splits_copies else sources.wrapped.get("val")
        given = sources.read(sources.val, "learn") if sources.val else given
        given = None if options.reserve else given  # which is then what is reserved
        val_size = 0 if given else options.val_size
        split = split_pool(pool, options.train_size, val_size, self.seed, self.classes, self._has_copies)
        train = repeating(split.train, options.distinct, len(self.classes) if self.classes else 2)
        if not given or options.val_size == 0:
            val = self._untrained(split.val, pool[~torch.isin(pool.rows, split.val.rows)], "val")
        else:
            self._check_apart(given, sources.val)
            val = hold_out(Subset.whole(given), options.ood_classes)[0]
            val = capped(val, options.val_size, "val_size", stratify)
        if val.source.stamp and options.val_size is None and options.train_size is not None and len(val):
            # Reading slow inputs to validate on would outweigh a small subset's training.
            val = capped(val, max(len(train) // 5, FEWEST_STREAMED_VAL), "val_size", stratify)
        return TrainingSplit(train, val)

    def test_and_held_out(self) -> tuple[Subset, Subset]:
        """Give the test set, and its examples of the classes that were kept out of training."""
        if self._splits_off_test:
            pool, test = self._pool_and_test
            test = self._untrained(test, pool, "test")
        else:
            test = self._given_test()
        test, held_out = hold_out(test, self.options.ood_classes)
        if self.options.ood_classes and not len(held_out):
            notify("The test set has no example of data.ood_classes, so there is no OOD set `held_out`.")
        test = self._region.split(test)[0] if self._region else test
        require(len(test), "The test set has only held-out classes. Shorten data.ood_classes.")
        return capped(test, self.options.test_size or None, "test_size", self.has_classes), held_out

    def held_out_rows(self) -> dict[str, Subset]:
        """Give, by name, any part of the pool that ``ood_region`` or ``ood_rows`` kept from training."""
        return {self._region.name: self._region.split(self._pool)[1]} if self._region else {}

    @property
    def rule(self) -> SplitRule:
        examples = self._whole.source
        return "time" if examples.times is not None else "random" if examples.groups is None else "group"

    @cached_property
    def dependence(self) -> Dependence | None:
        """Find the rows that the evidence keeps together, or that it kept together for a checkpoint."""
        sources, examples, reader = self.sources, self.sources.training, self.sources.reader
        if self.history:
            stored = self.history.provenance and self.history.provenance.dependence
            return Dependence(**stored) if stored else None
        found = reader.found
        is_array = not (reader.columns or sources.is_built_in or sources.wrapped)
        if is_array and reader.chooses_split and examples.groups is None:
            found = search_once(examples, None, None, (), reader.regresses)
        if not found or (found.is_series and reader.split == "group"):
            return None
        notify(f"{sources.dataset}: {found.in_words(reader.columns.group if reader.columns else None)}")
        return None if found.too_few else found

    @property
    def has_test(self) -> bool:
        return self.sources.has_test or self._splits_off_test

    @property
    def withholds(self) -> bool:
        """Tell whether some classes or rows are kept from training, to be unfamiliar."""
        return bool(self.options.ood_classes or self.options.ood_rows or self.options.ood_region)

    @property
    def splits_copies(self) -> bool:
        return bool(self.history and self.history.splits_copies)

    @property
    def provenance(self) -> Provenance:
        """Give what a checkpoint will know of its data, once it has trained on these rows too."""
        before, keys = self.history and self.history.provenance, self.training.train.keys
        found = asdict(self.dependence) if self.dependence else None
        if not before:
            return Provenance(self._digest, keys.unique(), True, found)
        same = before.own_split and before.digest == self._digest
        return Provenance(self._digest, torch.cat([before.trained, keys]).unique(), same, found)

    @property
    def _splits_off_test(self) -> bool:
        return not self.sources.has_test and self.options.test_size != 0

    @cached_property
    def _whole(self) -> Subset:
        sources, examples = self.sources, self.sources.training
        if self.dependence and examples.groups is None and not isinstance(self.dependence.column, str):
            examples = kept_together(examples, sources.reader.columns, self.dependence, self.has_classes)
        require(
            examples.groups is not None or sources.reader.split != "group",
            f"{sources.dataset} has no identifier that repeats to split by. Name one as data.group.",
        )
        return Subset.whole(examples)

    @cached_property
    def _pool_and_test(self) -> tuple[Subset, Subset]:
        pool, test = split_off_test(self._whole, self._test_seed, self.has_classes, self._has_copies)
        if lost := len(self._whole) - len(pool) - len(test):
            notify(
                f"{self.sources.dataset}: to keep the test rows both later and of other groups, {lost:,} "
                "rows are left out. To keep to one rule, set data.split to group or to time."
            )
        return pool, test

    @property
    def _test_seed(self) -> int:
        return self.seed if self.options.test_seed is None else self.options.test_seed

    @cached_property
    def _pool(self) -> Subset:
        """Give the rows that are neither test data nor of a held-out class."""
        options = self.options
        pool = hold_out(
            self._pool_and_test[0] if self._splits_off_test else self._whole, options.ood_classes
        )[0]
        if not options.reserve or self.sources.val or "val" in self.sources.wrapped:
            return pool
        classes = np.unique(np.asarray(pool.labels)).tolist() if self.has_classes else None
        split = split_pool(pool, None, options.reserve, self._test_seed, classes, self._has_copies)
        return split.train.in_order()

    @cached_property
    def _withheld(self) -> Withheld | None:
        _ = self.sources.training  # which settles the columns
        option = self.options.ood_rows
        return Withheld.of(option, self.sources.reader.columns) if option else None

    @cached_property
    def _region(self) -> Region | Withheld | None:
        share = self.options.ood_region
        require(
            share is None or not self._withheld, "data.ood_region and data.ood_rows are both set. Remove one."
        )
        return self._withheld if share is None else Region(self._pool, share, self.has_classes)

    @cached_property
    def _has_copies(self) -> bool:
        """Tell whether the training source has copies that no group keeps together."""
        examples = self.sources.training
        if self.sources.is_built_in or self.splits_copies or self.rule != "random":
            return False
        repeats = len(examples) - len(examples.keys.unique())
        found = bool(repeats) and not equal_by_chance(examples)
        if found and 20 * repeats > len(examples):
            notify(
                f"{self.sources.dataset}: {repeats:,} rows repeat others' inputs. Copies stay on one side of "
                "each split."
            )
        return found

    @property
    def _digest(self) -> str:
        options = self.options
        deciding = (self.seed, self._splits_off_test, options.val_size, options.ood_classes)
        others = f" {options.ood_rows} {options.reserve}" if options.ood_rows or options.reserve else ""
        return f"{self.sources.training.digest} {deciding} {options.test_seed} {options.ood_region}{others}"

    def _untrained(self, examples: Subset, rest: Subset, what: str) -> Subset:
        """Leave out the rows that the checkpoint was trained on, unless they are still among the ``rest``."""
        stored = self.history and self.history.provenance
        is_same = stored and stored.own_split and stored.digest == self._digest
        if not stored or (is_same and torch.isin(stored.trained, rest.keys).all()):
            return examples
        return stored.without_trained(examples, what, str(self.sources.dataset))

    def _check_apart(self, other: Examples, source: Source | None) -> None:
        """Refuse a validation or test file that has the training file's groups, given or detected."""
        sources, reader, history = self.sources, self.sources.reader, self.history
        if source and reader.group and other.groups is not None and (not history or history.trains):
            both = np.intersect1d(np.asarray(sources.training.groups, str), other.groups.astype(str))
            problem = f"{source} and {sources.dataset} share the groups {listed(both)}."
            require(not len(both), f"{problem} Keep each group in one file.")
        if not source or history or reader.group:
            return
        found = self.dependence
        shared = ""
        if reader.columns and (name := fold(reader.columns.group or "")):
            ours, theirs = reader.table(sources.dataset), reader.table(source)
            if ours and theirs and name in theirs.columns and (not found or found.is_identifier):
                values = sorted({*ours.words(name, exact=True)} & {*theirs.words(name, exact=True)} - {""})
                shared = f"the groups {listed(values)} of {reader.columns.group!r}" if values else ""
        elif found and (share := share_in_groups(sources.training, other, reader.columns, found)) > BY_CHANCE:
            shared = f"groups: {share:.0%} of the first's rows belong with a training row"
        require(
            not shared,
            f"{source} and {sources.dataset} share {shared}. Keep each group in one file, or set data.split "
            "to random (or time) if the model will be used on those same groups.",
        )

    def _given_test(self) -> Subset:
        sources, history = self.sources, self.history
        trains, name = not history or history.trains, sources.test or sources.dataset
        if sources.test is None and sources.wrapped:
            test = Subset.whole(sources.wrapped["test"])
        else:
            test = Subset.whole(sources.read(name, "learn"))
            self._check_apart(test.source, sources.test)
        if sources.is_built_in and not sources.test:
            return test
        known = self.provenance if trains else history and history.provenance
        if known and (shared := len(split_by_keys(test, known.trained)[1])):
            notify(
                f"{shared:,} of the {len(test):,} rows of {sources.test or 'the test set'} have the inputs "
                "of a training row. If they are copies, the test figures are too good."
            )
        return test
