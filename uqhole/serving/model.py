"""A trained model with all that it needs to predict."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.batch import CHUNK
from uqhole.config.trust import Trust
from uqhole.data.examples import Examples
from uqhole.data.lazy import Streaming
from uqhole.data.preprocessing import InputScaling, TargetCoding
from uqhole.data.readers.columns import Columns
from uqhole.data.readers.style import Style
from uqhole.data.reasons import reasons
from uqhole.data.sources import Reader, default_root
from uqhole.errors import require
from uqhole.methods.base import Method
from uqhole.metrics.posthoc import PostHoc
from uqhole.metrics.uncertainty import Scores
from uqhole.serving.draws import SteadySampler
from uqhole.serving.export import write_program
from uqhole.serving.inputs import Intake
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.runs import CHECKPOINT
from uqhole.storage.scores import flag_columns, probabilities_last, score_columns

# Sampling switches modules' modes, and PyTorch has one random generator and one cache of drawn weights.
_sampling = threading.RLock()


class Model:
    """What ``uqhole.load`` returns. It predicts on the CPU, writes nothing, and is safe to share by threads.

    Attributes:
        method: The LightningModule.
        classes: The classes in the outputs' order, or None in regression.
        threshold: The epistemic uncertainty above which a row is flagged, if validation data set one.
    """

    def __init__(self, stored: Checkpoint, overrides: dict[str, Any], trust: Trust = None) -> None:
        record = stored.record
        with _sampling:
            self.method = Method.restored(stored, overrides, trust)
            self._sampler = SteadySampler(self.method)
        description, preprocessing = self.method.description, stored.preprocessing
        self._intake = _intake(description.shape, preprocessing, record.get("config", {}).get("data", {}))
        numbered = None if description.target_scale else list(range(description.outputs))
        self.classes = TargetCoding(**preprocessing["targets"]).classes if preprocessing else numbered
        self.threshold: float | None = self.method.threshold
        scaling = self._intake.scaling
        self._ranges = scaling.ranges if scaling else self.method.extremes.ranges
        self._posthoc = PostHoc(**record["posthoc"]) if record.get("posthoc") else None

    def __repr__(self) -> str:
        task, size = (
            f"{len(self.classes)} classes" if self.classes else "regression",
            self.method.description.size,
        )
        return f"Model({type(self.method).__name__}, {task}, {size:,} training examples)"

    def predict(self, inputs: Any) -> pd.DataFrame:
        """A row of ``scores.csv``'s columns for each input, with ``p_CLASS`` for each class.

        ``inputs`` is a frame of pandas, polars or Arrow, a record or a list of them, an array, an image or a
        list of them, or a path. The index is a pandas frame's own, and otherwise each row's place.
        """
        inputs = self._intake.frame(inputs)
        if hasattr(inputs, "__len__") and not isinstance(inputs, str) and not len(inputs):
            blank = torch.zeros(1, *self.method.description.shape)
            return self._table([self._scores(self._sampled(blank))], np.array([""]), Examples(blank, None))[
                :0
            ]
        examples, parts, outside = self._intake.read(inputs), [], []
        for place, raw in enumerate(examples.inputs.split(CHUNK)):
            outside.append(self._reasons(raw, examples, first=CHUNK * place))
            parts.append(self._scores(self._samples(raw)))
        table = self._table(parts, np.concatenate(outside), examples)
        if isinstance(inputs, pd.DataFrame):
            table.index = inputs.index
        elif examples.origin is not None:
            table.index = pd.Index(examples.origin.numpy())
        return table

    def sample(self, inputs: Any) -> Tensor:
        """[samples, examples, outputs]: logits, or predictions in the target's units."""
        samples = torch.cat(list(map(self._samples, self._intake.read(inputs).inputs.split(CHUNK))), dim=1)
        return self.method.likelihood.export(samples).detach()[..., : self.method.outputs]

    def export(self, path: str | Path) -> Path:
        """Write a ``torch.export`` program from numeric inputs to the prediction and the uncertainties."""
        with _sampling:
            return write_program(
                Path(path).expanduser(), self._sampler, self._intake, self.classes, self._ranges
            )

    def _samples(self, raw: Tensor) -> Tensor:
        return self._sampled(self._intake.scaling(raw) if self._intake.scaling else raw)

    def _reasons(self, raw: Tensor, examples: Examples, first: int) -> np.ndarray:
        """For the examples' rows from the ``first`` on."""
        if not self._ranges:
            return np.full(len(raw), "", object)
        scaling, columns = self._intake.scaling, self._intake.reader.columns
        unknown = {
            row: examples.unknown[first + row] for row in range(len(raw)) if first + row in examples.unknown
        }
        return reasons(scaling.with_gaps(raw) if scaling else raw, self._ranges, columns, unknown)

    @torch.no_grad()
    def _sampled(self, x: Tensor) -> Tensor:
        with _sampling:
            return self._sampler(x.to(self.method.dtype))

    @torch.no_grad()
    def _scores(self, samples: Tensor) -> Scores:
        likelihood = self.method.likelihood
        scores = likelihood.scores(samples, None)
        if not self._posthoc:
            return scores
        return scores | self._posthoc.scores(likelihood.export(samples), None, scores["prediction"])

    def _table(self, parts: list[Scores], outside: np.ndarray, examples: Examples) -> pd.DataFrame:
        scores = (
            parts[0] if len(parts) == 1 else {k: torch.cat([part[k] for part in parts]) for k in parts[0]}
        )
        columns: dict[str, Any] = {} if examples.labels is None else {"label": examples.labels}
        columns |= score_columns(scores, self.classes)
        columns |= flag_columns(scores, self.threshold, outside)
        if examples.files is not None:
            columns["file"] = examples.files
        return pd.DataFrame(probabilities_last(columns))


def _intake(shape: tuple[int, ...], preprocessing: dict[str, Any] | None, data: dict[str, Any]) -> Intake:
    options = data.get("init_args", {})
    encoder = options.get("encoder")
    side, interpolation = preprocessing["resizing"] if preprocessing else (32, "bilinear")
    reader = Reader(default_root(), style=Style.of(options), image_size=side, interpolation=interpolation)
    reader.sequences, reader.streaming = bool(options.get("sequences")), Streaming(workers=0)
    if not preprocessing:
        return Intake(tuple(shape), reader)
    reader.sequences = len(preprocessing["scaling"]["raw_shape"]) == 2
    if table := preprocessing["table"]:
        reader.columns, reader.target = Columns(**table["columns"]), table["target"]
    return Intake(tuple(shape), reader, InputScaling.stored(preprocessing["scaling"]), encoder)


def load(path: str | Path, *, trust: Trust = None, **overrides: Any) -> Model:
    """The model of a run's folder or checkpoint, of a check's folder, or of a plain Trainer's checkpoint.

    It imports none of your modules that is not running already, unless ``trust`` names it or its package.
    Other keywords give the method's arguments that no checkpoint holds, such as a lambda for ``backbone``.
    """
    path = Path(path).expanduser()
    if (path / "answer.json").is_file():
        require((path / "model").is_dir(), f"The check in {path} recommends no model. Its report says why.")
        path = path / "model"
    require(
        not (path / "cells").is_dir(),
        f"{path} holds a sweep. Load one of its cells, kept with --keep_checkpoints; results.csv names them.",
    )
    return Model(
        Checkpoint.read(path / CHECKPOINT if path.is_dir() else path, run_only=False), overrides, trust
    )
