"""The first stage of a data set: its sources, read as the training source was."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from uqhole.data.examples import Examples
from uqhole.data.readers.built_in import BUILT_IN
from uqhole.data.readers.in_memory import Source
from uqhole.data.readers.wrapped import read_source
from uqhole.data.sources import Reader, Use
from uqhole.errors import notify, require

WRAPPED = "data.source"


@dataclass(eq=False)
class Sources:
    """Reads a data set's sources. One that ``is_trained`` has a checkpoint's columns, and needs no others."""

    reader: Reader
    dataset: Source
    source: Any = None
    val: Source | None = None
    test: Source | None = None
    is_trained: bool = False

    @property
    def is_built_in(self) -> bool:
        return self.dataset in BUILT_IN

    @cached_property
    def wrapped(self) -> dict[str, Examples]:
        """Read the splits of a Dataset or a LightningDataModule."""
        if self.source is None:
            return {}
        require(self.dataset == WRAPPED, "data.dataset and data.source are both set. Remove one.")
        splits = read_source(self.source, self.reader.sequences, self.reader.streaming)
        return {name: self.reader.with_unified_labels(examples, WRAPPED) for name, examples in splits.items()}

    @cached_property
    def training(self) -> Examples:
        """Read all that the training source holds."""
        examples = self.wrapped.get("train") or self.reader.read(self.dataset, "train", "learn")
        require(
            examples.groups is not None or not self.reader.group,
            f"data.group is {self.reader.group!r}, but {self.dataset} has no such column or array.",
        )
        if examples.times is None and (self.reader.time or self.reader.split == "time"):
            require(
                not (self.reader.time or self.is_built_in) and examples.files is None,
                f"{self.dataset} has no column of dates to split by. Name a table's column as data.time.",
            )
            notify(f"{self.dataset} has no dates, so its last rows are held out as the latest.")
            return replace(examples, times=np.arange(len(examples), dtype=float))
        return examples

    @property
    def has_test(self) -> bool:
        return self.test is not None or self.is_built_in or "test" in self.wrapped

    def read(self, source: Source, use: Use) -> Examples:
        """Read any other source. The training source settles a table's columns, so it is read first."""
        if not self.is_trained:
            _ = self.training
        return self.reader.read(source, "test", use)
