"""From what a caller hands to a loaded model to its raw inputs, read as the training data was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from uqhole.core.batch import LABEL_KEYS
from uqhole.core.description import DataDescription, check_inputs
from uqhole.core.inputs import Inputs, in_order, mapped
from uqhole.core.seeds import CPU
from uqhole.core.text import fold
from uqhole.data.examples import Examples, Subset
from uqhole.data.features import features_of
from uqhole.data.lazy import Streaming
from uqhole.data.preparation import Preparation
from uqhole.data.preprocessing import InputScaling
from uqhole.data.readers import images
from uqhole.data.readers.in_memory import as_array, as_rows, as_source, is_data
from uqhole.data.sources import Reader, default_root
from uqhole.data.tables.columns import RARE
from uqhole.data.tables.frames import are_texts, as_frame, as_record, is_frame, is_record
from uqhole.data.tables.table import LARGEST, is_table
from uqhole.errors import listed, require

NAME = "The input"
_SEQUENCES = (list, tuple, np.ndarray, pd.Series)


@dataclass(frozen=True)
class Intake:
    """Reads a caller's inputs. ``preparation`` is None after a plain Trainer's fit on a user's batches."""

    description: DataDescription
    preparation: Preparation | None = None
    given_reader: Reader | None = None
    device: torch.device = CPU

    @cached_property
    def reader(self) -> Reader:
        return self.given_reader or (
            self.preparation.reader()
            if self.preparation
            else Reader(default_root(), sequences=False, streaming=Streaming(workers=0))
        )

    @property
    def scaling(self) -> InputScaling | None:
        return self.preparation.scaling if self.preparation else None

    @property
    def encoder(self) -> str | None:
        return self.preparation.encoder if self.preparation else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.description.shape)

    def tree(self, inputs: Any) -> Inputs:
        """Read an input of several tensors as the training batches had them."""
        if isinstance(inputs, Mapping) and isinstance(self.description.shape, Mapping):
            inputs = {
                name: part
                for name, part in inputs.items()
                if name in self.description.shape or name not in LABEL_KEYS
            }
        x = mapped(lambda part: torch.as_tensor(as_array(part)), inputs)
        check_inputs(x, self.description)
        return in_order(x, self.description.shape)

    def takes_as_texts(self, inputs: Any) -> bool:
        """Say whether these are one text or several, for a model whose only input that is.

        The names of tables are no texts, and a series with named values is one row.
        """
        columns, texts = self.reader.columns, _as_list(inputs)
        return bool(
            columns
            and columns.inputs == columns.text_names[:1]
            and are_texts(texts)
            and not all(is_table(Path(str(text)[-100:])) for text in texts)
            and not (isinstance(texts, pd.Series) and columns.inputs[0] in map(fold, texts.index))
        )

    def frame(self, inputs: Any) -> Any:
        """Make a pandas frame of any rows with named columns, and leave anything else as it is."""
        if (columns := self.reader.columns) and self.takes_as_texts(inputs):
            return as_rows(_as_list(inputs)).set_axis([columns.titles[columns.inputs[0]]], axis=1)
        if is_record(inputs) and (self.reader.columns or not is_data(inputs)):
            record = as_record(inputs)
            used = self.reader.columns.inputs if self.reader.columns else list(map(fold, record))
            # A list in a field that the model does not use says nothing about the number of rows.
            lengths = {len(v) for k, v in record.items() if fold(k) in used and _is_column(v)}
            require(len(lengths) < 2, f"{NAME} has columns of different lengths: {listed(sorted(lengths))}.")
            if not lengths:
                return pd.DataFrame([record])
            return pd.DataFrame({k: v for k, v in record.items() if not _is_column(v) or len(v) in lengths})
        has_rows = isinstance(inputs, pd.Series | list) and is_data(inputs)
        return as_frame(inputs) if has_rows or is_frame(inputs) else inputs

    def read(self, inputs: Any) -> Examples:
        examples = self._examples(self.frame(inputs))
        if not self.scaling:
            return replace(examples, inputs=self._unscaled(Subset.whole(examples).inputs).inputs)
        if self.encoder:
            how = self.reader.image_size, self.reader.interpolation, self.device
            examples = replace(
                examples, inputs=torch.from_numpy(features_of(self.encoder, examples.inputs, *how))
            )
        self.scaling.check(examples.inputs, inputs if isinstance(inputs, str | Path) else NAME)
        return examples

    @cached_property
    def _plain_columns(self) -> dict[str, dict[str, int] | None]:
        """Give a table's inputs in the model's order, if all are numbers or categories, with no gap codes.

        A column of categories has the code of each word as training spelt it.
        """
        own = self.reader.columns
        if not own or own.dates or own.durations or own.texts or not own.titles or self.reader.style.missing:
            return {}
        found: dict[str, Any] = {own.titles[name]: None for name in own.numeric}
        for name, words in own.categories.items():
            each = enumerate(zip(words, own.spellings.get(name, ()), strict=False))
            found[own.titles[name]] = {
                cell: code for code, (word, cell) in each if isinstance(cell, str) and word not in ("", RARE)
            }
        return found

    def _plain_rows(self, inputs: Any) -> Examples | None:
        """Read a frame of those very columns and words without the reader's work on each column."""
        if not (isinstance(inputs, pd.DataFrame) and len(inputs) and (columns := self._plain_columns)):
            return None
        places = {title: place for place, title in enumerate(inputs.columns.tolist())}
        if inputs.shape[1] != len(columns) or places.keys() != columns.keys():
            return None
        kinds, numeric = inputs.dtypes.tolist(), [places[t] for t, codes in columns.items() if codes is None]
        if not all(isinstance(kinds[place], np.dtype) and kinds[place].kind in "iuf" for place in numeric):
            return None
        numbers = inputs if len(numeric) == len(columns) else inputs.take(numeric, axis=1)
        values = [numbers.to_numpy(np.float64)[:, numeric if numbers is inputs else slice(None)]]
        for title, codes in columns.items():
            if codes is not None:
                cells = inputs[title].tolist()
                values.append(np.array([codes.get(c, np.inf) if type(c) is str else np.inf for c in cells]))
        raw = np.ascontiguousarray(np.column_stack(values))
        return None if (abs(raw) > LARGEST).any() else Examples(torch.from_numpy(raw), None)

    def _examples(self, inputs: Any) -> Examples:
        if (rows := self._plain_rows(inputs)) is not None:
            return rows
        if self.scaling and (self.encoder or self.scaling.pixels) and (pictures := self._pictures(inputs)):
            return images.read_each(pictures, self.reader.side, self.reader.interpolation)
        if not isinstance(inputs, str | Path):
            inputs = self._as_trained(inputs)
            if not self.scaling:
                return self._unscaled(inputs)
        return self.reader.read(as_source(inputs, NAME, self.reader.target), "test", "predict")

    def _pictures(self, inputs: Any) -> list[Path | Image.Image]:
        """List opened images, their paths, or the pixels of images that are not of the model's size."""
        given = list(inputs) if isinstance(inputs, list | tuple) and not is_data(inputs) else [inputs]
        if isinstance(inputs, list | tuple) and all(isinstance(item, str | Path) for item in given):
            for path in (paths := [Path(item).expanduser() for item in given]):
                require(path.is_file(), f"There is no image at {path}. Check the path.")
            return list(paths)
        found = [item if isinstance(item, Image.Image) else self._as_image(item) for item in given]
        return found if None not in found else []  # type: ignore[return-value]

    def _as_image(self, value: Any) -> Image.Image | None:
        assert self.scaling
        if not isinstance(value, np.ndarray | torch.Tensor) or (pixels := as_array(value)).dtype != np.uint8:
            return None
        own = tuple(self.scaling.raw_shape)
        if pixels.ndim not in (2, 3) or pixels.shape[-2:] == own[1:] or pixels.shape == (*own[1:], own[0]):
            return None
        if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
            # Channels first; or, for a model of grey images, a batch of them.
            if len(pixels) != 3 or own[0] == 1:
                return None
            pixels = pixels.transpose(1, 2, 0)
        return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)

    def _as_trained(self, inputs: Any) -> Any:
        """Make a frame for a model that knows its columns, or else an array. One row gains a batch axis."""
        columns = self.reader.columns
        if isinstance(inputs, tuple | Mapping) and is_data(inputs):
            return inputs if self.scaling else inputs["x"] if isinstance(inputs, Mapping) else inputs[0]
        if columns:
            return inputs if isinstance(inputs, pd.DataFrame) else by_position(inputs, columns.order)
        values, own = as_array(inputs), tuple(self.scaling.raw_shape) if self.scaling else self.shape
        if values.dtype.hasobject:
            values = np.array(np.where(pd.isna(values), np.nan, values).tolist())
        is_image = self.scaling and len(own) == 3 and values.shape in ((*own[1:], own[0]), own[1:])
        return values[None] if values.shape == own or is_image else values

    def _unscaled(self, inputs: Any) -> Examples:
        values = as_array(inputs)
        require(
            values.dtype.kind in "biuf" and values.shape[1:] == self.shape and np.isfinite(values).all(),
            f"{NAME} is {values.dtype} of shape {list(values.shape)}, but the model takes finite numbers of "
            f"shape [examples, {', '.join(map(str, self.shape))}], prepared as its training batches were.",
        )
        return Examples(torch.from_numpy(values.copy()), None)


def _as_list(inputs: Any) -> Any:
    return [inputs] if isinstance(inputs, str) else list(inputs) if isinstance(inputs, tuple) else inputs


def _is_column(value: Any) -> bool:
    return isinstance(value, _SEQUENCES) and getattr(value, "ndim", 1) > 0


def by_position(inputs: Any, titles: list[Any]) -> pd.DataFrame:
    """Give these titles to the columns of an array or of lists."""
    require(titles, "This checkpoint does not record the columns' order. Give a DataFrame or records.")
    values = np.atleast_2d(
        np.array(inputs, dtype=object) if isinstance(inputs, list | tuple) else as_array(inputs)
    )
    require(
        values.shape[1:] == (len(titles),),
        f"{NAME} has the shape {list(values.shape)}, but the model takes {len(titles)} columns: "
        f"{listed(titles)}.",
    )
    return pd.DataFrame(values, columns=titles)
