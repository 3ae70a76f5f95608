"""Another tool's predictions of quantities, or of several labels, scored by those tasks' own likelihoods."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uqhole.core.description import DataDescription
from uqhole.data.lazy import Streaming
from uqhole.data.readers.arrays import named_arrays
from uqhole.data.readers.in_memory import as_array
from uqhole.errors import require
from uqhole.likelihoods import LIKELIHOODS
from uqhole.studies.audit.predictions import CHUNK_VALUES

KINDS = {"means": "regression", "label_logits": "classification"}


@dataclass(frozen=True)
class TargetPredictions:
    """``values`` are [samples, examples, targets], ``labels`` [examples, targets], ``noise`` [targets]."""

    path: Path | str
    task: str
    values: Any
    labels: np.ndarray | None
    noise: np.ndarray | None

    @classmethod
    def read(cls, source: Any, name: str) -> "TargetPredictions | None":
        """None if the source holds neither kind."""
        path: Path | str = name
        if isinstance(source, Mapping):
            source = {str(key): as_array(values) for key, values in source.items()}
        elif isinstance(source, str | Path) and Path(source).expanduser().is_file():
            path = source = Path(source).expanduser()
        else:
            return None
        arrays, _ = named_arrays(source, [*KINDS, "labels", "noise_std"], Streaming().applies)
        if not (kinds := [kind for kind in KINDS if kind in arrays]):
            return None
        values = arrays[kinds[0]]
        require(
            len(kinds) == 1
            and values.ndim == 3
            and values.shape[0] > 1
            and values.size
            and values.dtype.kind in "fiu",
            f"{path} needs one of `means` and `label_logits`, as numbers of shape [samples, examples, "
            "targets] "
            f"with at least two samples. Its `{kinds[0]}` is {values.dtype} of shape {list(values.shape)}.",
        )
        labels, noise = (arrays[key][...] if key in arrays else None for key in ("labels", "noise_std"))
        if labels is not None:
            require(
                labels.dtype.kind in "fiub"
                and len(labels) == values.shape[1]
                and labels.size == values.size // len(values)
                and np.isfinite(labels).all(),
                f"{path}: `labels` must be finite numbers of shape {list(values.shape[1:])}.",
            )
            labels = labels.reshape(values.shape[1:]).astype(float)
        return cls(path, KINDS[kinds[0]], values, labels, noise)

    def description(self) -> DataDescription:
        """A quantity's unit is the spread of its labels."""
        count = self.values.shape[2]
        names = [str(place) for place in range(count)]
        require(
            self.labels is not None, f"{self.path} needs `labels`, of shape {list(self.values.shape[1:])}."
        )
        assert self.labels is not None
        if self.task == "classification":
            require(np.isin(self.labels, (0, 1)).all(), f"{self.path}: `labels` must each be 0 or 1.")
            return DataDescription((), count, 0, targets=names)
        scale = self.labels.mean(0).tolist(), [std or 1.0 for std in self.labels.std(0).tolist()]
        several = DataDescription((), count, 0, scale, targets=names)
        return several if count > 1 else several.of_target(0)

    def likelihood(self, description: DataDescription) -> Any:
        likelihood: Any = LIKELIHOODS[description.kind].of(description, 1, "constant")
        if self.task == "regression":
            noise, count = self.noise, self.values.shape[2]
            require(
                noise is not None
                and noise.dtype.kind in "fiu"
                and noise.size in (1, count)
                and ((noise > 0) & np.isfinite(noise)).all(),
                f"{self.path} needs `noise_std`: for each quantity, the standard deviation of the noise that "
                "your model assumes. It must be above 0.",
            )
            likelihood.set_noise(
                torch.tensor(np.ravel(np.asarray(noise)) / description.target_scale[1]).expand(count)
            )
        return likelihood.requires_grad_(False)

    def add_to(self, board: Any, name: str, likelihood: Any, description: DataDescription) -> None:
        """Its scores, to a ``Scoreboard``."""
        samples, examples, targets = self.values.shape
        mean, std = map(np.asarray, description.target_scale or (0, 1))
        for rows in torch.arange(examples).split(max(CHUNK_VALUES // (samples * targets), 1)):
            part = slice(int(rows[0]), int(rows[-1]) + 1)
            outputs = torch.from_numpy((self.values[:, part].astype(float) - mean) / std)
            require(outputs.isfinite().all(), f"{self.path} has NaN or an infinity. Compute it again.")
            labels = None
            if name == "test" and self.labels is not None:
                labels = torch.from_numpy((self.labels[part] - mean) / std)
                labels = labels if description.targets else labels[:, 0]
            board.add(name, likelihood.scores(outputs, labels), rows, len(rows), likelihood.export(outputs))
