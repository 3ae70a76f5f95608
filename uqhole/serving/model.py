"""A trained model with all that it needs to predict."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from uqhole.batch import CHUNK
from uqhole.data.examples import Examples
from uqhole.data.lazy import Streaming
from uqhole.data.preprocessing import InputScaling, TargetCoding, resizing_of
from uqhole.data.readers.columns import Columns
from uqhole.data.readers.style import Style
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
from uqhole.storage.scores import flagged, probabilities_last, score_columns

# Sampling switches modules' modes, and PyTorch has one random generator and one cache of drawn weights.
_sampling = threading.RLock()


class Model:
    """What ``uqhole.load`` returns. It predicts on the CPU, writes nothing, and is safe to share by threads.

    Attributes:
        method: The LightningModule.
        classes: The classes in the outputs' order, or None in regression.
        threshold: The epistemic uncertainty above which a row is flagged, if validation data set one.
    """

    def __init__(self, stored: Checkpoint, overrides: dict[str, Any]) -> None:
        record = stored.record
        with _sampling:
            self.method = Method.restored(stored, overrides)
            self._sampler = SteadySampler(self.method)
        description, preprocessing = self.method.description, stored.preprocessing
        self._intake = _intake(description.shape, preprocessing, record.get("config", {}).get("data", {}))
        numbered = None if description.target_scale else list(range(description.outputs))
        self.classes = TargetCoding(**preprocessing["targets"]).classes if preprocessing else numbered
        self.threshold: float | None = record.get("threshold")
        self._posthoc = PostHoc(**record["posthoc"]) if record.get("posthoc") else None

    def __repr__(self) -> str:
        task, size = (
            f"{len(self.classes)} classes" if self.classes else "regression",
            self.method.description.size,
        )
        return f"Model({type(self.method).__name__}, {task}, {size:,} training examples)"

    def predict(self, inputs: Any) -> pd.DataFrame:
        """A row of ``scores.csv``'s columns for each input, with ``p_CLASS`` for each class.

        ``inputs`` is a DataFrame, whose index is kept, a record or a list of them, an array, or a path.
        """
        index = inputs.index if isinstance(inputs, pd.DataFrame) else None
        if hasattr(inputs, "__len__") and not isinstance(inputs, str) and not len(inputs):
            blank = torch.zeros(1, *self.method.description.shape)
            return self._table([self._scores(self._sampled(blank))], Examples(blank, None), None)[:0]
        examples = self._intake.read(inputs)
        return self._table([self._scores(samples) for samples in self._samples(examples)], examples, index)

    def sample(self, inputs: Any) -> Tensor:
        """[samples, examples, outputs]: logits, or predictions in the target's units."""
        samples = torch.cat(list(self._samples(self._intake.read(inputs))), dim=1)
        return self.method.likelihood.export(samples).detach()[..., : self.method.outputs]

    def export(self, path: str | Path) -> Path:
        """Write a ``torch.export`` program from numeric inputs to the prediction and the uncertainties."""
        with _sampling:
            return write_program(Path(path).expanduser(), self._sampler, self._intake, self.classes)

    def _samples(self, examples: Examples) -> Iterator[Tensor]:
        scaling = self._intake.scaling
        return (self._sampled(scaling(part) if scaling else part) for part in examples.inputs.split(CHUNK))

    @torch.no_grad()
    def _sampled(self, x: Tensor) -> Tensor:
        with _sampling:
            return self._sampler(x.to(self.method.dtype))

    @torch.no_grad()
    def _scores(self, samples: Tensor) -> Scores:
        likelihood = self.method.likelihood
        scores = likelihood.scores(samples, None)
        return scores | (self._posthoc.scores(likelihood.export(samples), None) if self._posthoc else {})

    def _table(self, parts: list[Scores], examples: Examples, index: pd.Index | None) -> pd.DataFrame:
        scores = (
            parts[0] if len(parts) == 1 else {k: torch.cat([part[k] for part in parts]) for k in parts[0]}
        )
        columns: dict[str, Any] = {} if examples.labels is None else {"label": examples.labels}
        columns |= score_columns(scores, self.classes)
        columns["flagged"] = flagged(columns["epistemic"], self.threshold, examples.has_new_category)
        if examples.files is not None:
            columns["file"] = examples.files
        return pd.DataFrame(probabilities_last(columns), index=index)


def _intake(shape: tuple[int, ...], preprocessing: dict[str, Any] | None, data: dict[str, Any]) -> Intake:
    options = data.get("init_args", {})
    encoder = options.get("encoder")
    side, interpolation = resizing_of(preprocessing or {}, options.get("image_size"), encoder)
    reader = Reader(default_root(), style=Style.of(options), image_size=side, interpolation=interpolation)
    reader.sequences, reader.streaming = bool(options.get("sequences")), Streaming(workers=0)
    if not preprocessing:
        return Intake(tuple(shape), reader)
    reader.sequences = len(preprocessing["scaling"]["raw_shape"]) == 2
    if table := preprocessing["table"]:
        reader.columns, reader.target = Columns(**table["columns"]), table["target"]
    return Intake(tuple(shape), reader, InputScaling(**preprocessing["scaling"]), encoder)


def load(path: str | Path, **overrides: Any) -> Model:
    """The model of a run's folder or checkpoint, of a check's folder, or of a plain Trainer's checkpoint.

    Keywords give the method's arguments that a checkpoint cannot hold, such as a lambda for ``backbone``.
    """
    path = Path(path).expanduser()
    if (path / "answer.json").is_file():
        require((path / "model").is_dir(), f"The check in {path} recommends no model. Its report says why.")
        path = path / "model"
    require(
        not (path / "cells").is_dir(),
        f"{path} holds a sweep. Load one of its cells, kept with --keep_checkpoints; results.csv names them.",
    )
    return Model(Checkpoint.read(path / CHECKPOINT if path.is_dir() else path, run_only=False), overrides)
