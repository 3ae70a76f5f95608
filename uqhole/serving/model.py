"""A trained model with all that it needs to predict."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.batch import CHUNK
from uqhole.config.trust import Trust
from uqhole.contract.predictor import Predictor
from uqhole.data.examples import Examples
from uqhole.data.preparation import Preparation
from uqhole.data.reasons import reasons
from uqhole.errors import require
from uqhole.inputs import Inputs, in_chunks, joined, magnitudes, placed
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.uncertainty import Scores
from uqhole.seeds import CPU
from uqhole.serving.draws import SteadySampler
from uqhole.serving.export import write_program
from uqhole.serving.inputs import Intake
from uqhole.serving.saving import write_model
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.runs import CHECKPOINT
from uqhole.storage.scores import flag_columns, probabilities_last

# Sampling switches modules' modes, and PyTorch has one random generator and one cache of drawn weights.
_sampling = threading.RLock()


class Model:
    """A trained method with its preprocessing. It predicts on the CPU, and is safe to share by threads.

    Attributes:
        method: The LightningModule.
        classes: The classes in the outputs' order, or None in regression.
        threshold: The epistemic uncertainty above which a row is flagged, if validation data set one.
    """

    def __init__(
        self, method: Predictor, preparation: Preparation | None = None, posthoc: PostHoc | None = None
    ) -> None:
        self.method, self._preparation, self._posthoc = method.eval(), preparation, posthoc
        with _sampling:
            self._sampler = SteadySampler(method)
        self._intake = Intake(method.description, preparation)
        numbered = list(range(method.description.outputs)) if method.likelihood.has_classes else None
        self.classes = preparation.targets.classes if preparation else numbered
        self.threshold: float | None = method.threshold
        self._ranges = preparation.scaling.ranges if preparation else method.extremes.ranges

    def __repr__(self) -> str:
        about = self.method.description
        task = f"{len(self.classes)} classes" if self.classes else about.task
        return f"Model({type(self.method).__name__}, {task}, {about.size:,} training examples)"

    def predict(self, inputs: Any) -> pd.DataFrame:
        """A row of ``scores.csv``'s columns for each input, with ``p_CLASS`` for each class.

        ``inputs`` is a frame of pandas, polars or Arrow, a record or a list of them, an array, an image or a
        list of them, or a path. The index is a pandas frame's own, and otherwise each row's place.
        """
        if self.method.description.dtypes is None:
            inputs = self._intake.frame(inputs)
            if hasattr(inputs, "__len__") and not isinstance(inputs, str) and not len(inputs):
                blank = self._scores(torch.zeros(2, 1, self.method.outputs))
                return self._table([blank], np.array([""]), Examples(torch.zeros(1), None))[:0]
        (examples, chunks), parts, outside = self._read(inputs), [], []
        for place, raw in enumerate(chunks):
            outside.append(self._reasons(magnitudes(raw), examples, first=CHUNK * place))
            parts.append(self._scores(self._samples(raw)))
        table = self._table(parts, np.concatenate(outside), examples)
        if isinstance(inputs, pd.DataFrame):
            table.index = inputs.index
        elif examples.origin is not None:
            table.index = pd.Index(examples.origin.numpy())
        return table

    def sample(self, inputs: Any) -> Tensor:
        """[samples, examples, outputs]: logits, or predictions in the target's units."""
        samples = torch.cat(list(map(self._samples, self._read(inputs)[1])), dim=1)
        return self.method.likelihood.export(samples).detach()[..., : self.method.outputs]

    def scores(self, inputs: Any) -> Scores:
        """The numbers behind ``predict``, as float64 tensors. A class is its place among ``classes``."""
        return joined([self._scores(self._samples(raw)) for raw in self._read(inputs)[1]])

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write a folder that ``uqhole.load`` opens. It holds no pickle."""
        return write_model(
            Path(folder).expanduser(), self.method, self._preparation, self._posthoc, overwrite
        )

    def export(self, path: str | Path) -> Path:
        """Write a ``torch.export`` program from numeric inputs to the prediction and the uncertainties."""
        with _sampling:
            return write_program(
                Path(path).expanduser(), self._sampler, self._intake, self.classes, self._ranges
            )

    def _read(self, inputs: Any) -> tuple[Examples, Iterable[Inputs]]:
        """With their raw inputs, in chunks."""
        if self.method.description.dtypes is None:
            examples = self._intake.read(inputs)
            return examples, examples.inputs.split(CHUNK)
        tree = self._intake.tree(inputs)
        return Examples(magnitudes(tree), None), in_chunks(tree, CHUNK)

    @torch.no_grad()
    def _samples(self, raw: Inputs) -> Tensor:
        method, scaling = self.method, self._intake.scaling
        x = scaling.for_method(raw, method.takes_raw) if scaling else raw
        with _sampling:
            return self._sampler(placed(x, CPU, method.dtype))  # type: ignore[arg-type]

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
        columns |= self.method.likelihood.columns(scores, self.classes)
        columns |= flag_columns(scores, self.threshold, outside)
        if examples.files is not None:
            columns["file"] = examples.files
        return pd.DataFrame(probabilities_last(columns))


def load(path: str | Path, *, trust: Trust = None, **overrides: Any) -> Model:
    """The model in a folder that a run, a check or ``Model.save`` wrote, or in any checkpoint.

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
    stored = Checkpoint.read(path / CHECKPOINT if path.is_dir() else path, run_only=False)
    with _sampling:
        method = Predictor.restored(stored, overrides, trust)
    preparation = Preparation.stored(state) if (state := stored.preprocessing) else None
    return Model(method, preparation, PostHoc(**stored.posthoc) if stored.posthoc else None)
