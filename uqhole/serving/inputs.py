"""From what a caller hands to a loaded model to its raw inputs, read as the training data was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from uqhole.data.examples import Examples, Subset
from uqhole.data.features import features_of
from uqhole.data.preprocessing import InputScaling
from uqhole.data.readers.held import as_array, hold, is_data
from uqhole.data.sources import Reader
from uqhole.errors import listed, require

NAME = "The input"


@dataclass(frozen=True)
class Intake:
    """``scaling`` is None for a model that a plain Trainer fitted on a user's own batches."""

    shape: tuple[int, ...]
    reader: Reader
    scaling: InputScaling | None = None
    encoder: str | None = None

    def read(self, inputs: Any) -> Examples:
        if not isinstance(inputs, str | Path):
            inputs = self._as_trained(inputs)
            if not self.scaling:
                return self._unscaled(inputs)
        examples = self.reader.read(hold(inputs, NAME, self.reader.target), "test")
        if not self.scaling:
            return replace(examples, inputs=self._unscaled(Subset.whole(examples).inputs).inputs)
        if self.encoder:
            features = features_of(
                self.encoder, examples.inputs, self.reader.image_size, self.reader.interpolation
            )
            examples = replace(examples, inputs=torch.from_numpy(features))
        self.scaling.check(examples.inputs, inputs if isinstance(inputs, str | Path) else NAME)
        return examples

    def _as_trained(self, inputs: Any) -> Any:
        """A frame for a model that knows its columns, and otherwise an array. One row gains a batch axis."""
        columns = self.reader.columns
        if isinstance(inputs, Mapping) and (columns or not is_data(inputs)):
            several = any(isinstance(v, list | tuple | np.ndarray | pd.Series) for v in inputs.values())
            inputs = pd.DataFrame(inputs if several else [inputs])
        if isinstance(inputs, pd.Series | list) and is_data(inputs):
            inputs = hold(inputs, NAME).content
        if isinstance(inputs, tuple | Mapping) and is_data(inputs):
            return inputs if self.scaling else inputs["x"] if isinstance(inputs, Mapping) else inputs[0]
        if columns and isinstance(inputs, pd.DataFrame):
            return inputs
        values = np.array(inputs, dtype=object) if columns and isinstance(inputs, list) else as_array(inputs)
        if not columns:
            raw = tuple(self.scaling.raw_shape) if self.scaling else self.shape
            values = np.array(values.tolist()) if values.dtype.hasobject else values
            return values[None] if values.shape == raw else values
        require(
            columns.order, "This checkpoint does not record the columns' order. Give a DataFrame or records."
        )
        values = np.atleast_2d(values)
        require(
            values.shape[1:] == (len(columns.order),),
            f"{NAME} has the shape {list(values.shape)}, but the model takes {len(columns.order)} columns: "
            f"{listed(columns.order)}.",
        )
        return pd.DataFrame(values, columns=columns.order).infer_objects()

    def _unscaled(self, inputs: Any) -> Examples:
        values = as_array(inputs)
        require(
            values.dtype.kind in "biuf" and values.shape[1:] == self.shape and np.isfinite(values).all(),
            f"{NAME} is {values.dtype} of shape {list(values.shape)}, but the model takes finite numbers of "
            f"shape [examples, {', '.join(map(str, self.shape))}], prepared as its training batches were.",
        )
        return Examples(torch.from_numpy(values.copy()), None)
