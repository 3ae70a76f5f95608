"""A trained model with all that it needs to predict."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.adapters.base import Adapter
from uqhole.adapters.method import MethodAdapter
from uqhole.config.plugins import import_class
from uqhole.core.sampled import Sampled
from uqhole.core.seeds import sampling
from uqhole.data.examples import Examples
from uqhole.errors import notify, require
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.likelihoods.tolerance import plain
from uqhole.metrics.summaries import OWN
from uqhole.metrics.uncertainty import Scores
from uqhole.model.base import BaseModel, ScoredRows, is_empty
from uqhole.model.baselines import FeatureBaselines
from uqhole.model.decisions.columns import fit_error_limit, limit_in
from uqhole.model.decisions.deferral import ErrorLimit
from uqhole.model.decisions.drift import Drift, recent_in
from uqhole.model.decisions.misses import MissLimit
from uqhole.model.evaluation import Neighbours, ood_by_name, summary
from uqhole.model.export.writing import export
from uqhole.model.labelled import NO_LABELS, LabelledPass
from uqhole.model.maps import all_maps, figure_of, limit_misses
from uqhole.model.plain import GAUSSIAN_PROCESS, FittedProcess
from uqhole.model.recalibration import recalibrate
from uqhole.model.sampler import Sampler
from uqhole.model.scoring import Scorer, own_scores, scores_of
from uqhole.model.slices import labels_in, slices_of, values_by
from uqhole.storage.checkpoints import Checkpoint, write_tensors
from uqhole.storage.folders import claimed, ledger_of
from uqhole.storage.migrations import ADAPTER, METHOD
from uqhole.storage.runs import CHECKPOINT
from uqhole.storage.scores import label_columns


class Model(BaseModel):
    """Predicts with a trained method and its preprocessing, on the CPU. Threads may share it.

    Attributes:
        classes: The classes in the outputs' order, or None in regression.
    """

    _neighbours, _distances = (
        Neighbours(),
        FeatureBaselines(),
    )  # of the training rows, which only a new mend has

    def __init__(self, sampler: Sampler, adapter: Adapter) -> None:
        super().__init__(sampler, adapter)
        sampler.guard.seal()
        if (posthoc := sampler.calibration.posthoc) and (limit := limit_in(posthoc)) and limit.counts:
            # A limit that was set in training knows its classes only by their places.
            sampler.calibration.posthoc = replace(posthoc, error_limit=asdict(limit.named(self.classes)))

    @cached_property
    def method(self) -> Any:
        """The method's LightningModule; or, for a mended model, the module that holds the posterior."""
        if not isinstance(self.sampler, FittedProcess):
            return self.sampler
        return import_class(GAUSSIAN_PROCESS).restored(Checkpoint.of(self.sampler.checkpoint()), {}, None)

    @property
    def threshold(self) -> float | None:
        """The novelty above which a row is flagged, if validation data set one."""
        return self.sampler.calibration.threshold

    @threshold.setter
    def threshold(self, threshold: float | None) -> None:
        self.sampler.calibration.threshold = threshold

    @property
    def name(self) -> str:
        return self.adapter.name if isinstance(self.adapter, MethodAdapter) else f"mended {self.adapter.name}"

    def __repr__(self) -> str:
        about = self.sampler.description
        task = f"{about.outputs} {about.kind}" if about.targets else about.task
        task = f"{len(self.classes)} classes" if self.classes else task
        task += f" for {about.elements}" if about.elements else ""
        return f"Model({self.name}, {task}, {about.size:,} training examples)"

    def predict(self, inputs: Any) -> pd.DataFrame:
        """Return a row of ``scores.csv``'s columns for each input, with ``p_CLASS`` for each class.

        ``inputs`` is a frame of pandas, polars or Arrow, a record or a list of them, an array, an image or a
        list of them, or a path. The index is a pandas frame's own, and otherwise each row's position.
        With an output for each pixel or token, a row has the example's ``quality``, and ``maps`` has the
        rest.
        """
        is_dense = bool(self.sampler.description.elements)
        if is_empty(inputs := self.adapter.as_frame(inputs)):
            samples = torch.zeros(2, 1, self.sampler.outputs, *[1] * is_dense)
            blank = own_scores(self.sampler, self.sampler.description.blank(1)) | scores_of(
                self.sampler, Sampled(samples, None, torch.ones(1), distance=torch.ones(1)), None
            )
            rows = ScoredRows(Examples(torch.zeros(1), None), blank, np.array([""]))
            return pd.DataFrame(self.columns(rows))[:0]
        rows = self.scored(inputs)
        examples, targets = rows.examples, self.sampler.description.targets
        labels = {} if examples.labels is None or is_dense else label_columns(examples.labels, targets)
        table = pd.DataFrame(labels | self.columns(rows))
        if isinstance(inputs, pd.DataFrame):
            table.index = inputs.index
        elif examples.origin is not None:
            table.index = pd.Index(examples.origin.numpy())
        return table

    def maps(self, inputs: Any) -> dict[str, Any]:
        """Give each pixel or token its ``prediction``, ``probabilities``, ``epistemic`` and ``aleatoric``.

        Each is a tensor [examples, *grid] at the inputs' own size, or a list of tensors if the sizes differ.
        A prediction is an index into ``classes``, or −1 at padding. ``probabilities`` is [examples, classes,
        height, width], or [examples, tokens, classes]. A quantity has the ``lower`` and ``upper`` ends of a
        95% interval in its place. After ``limit_misses`` there is also the mask ``covering``.
        """
        return all_maps(self, inputs)

    def figure(self, inputs: Any) -> Any:
        """Draw an image or a few, with the mask and the uncertainty, as a Matplotlib figure."""
        return figure_of(self, inputs)

    def limit_misses(self, max_missed: float, x: Any, y: Any = None, *, of: Any = None) -> MissLimit:
        """Give ``maps`` a mask ``covering``, which misses at most this share of a class on average.

        That holds for examples like these labelled ones, each of which counts once however many pixels it
        has. Training examples are refused. ``of`` names the class, and of two it is by default the second.
        """
        return limit_misses(self, max_missed, x, y, of)

    def sample(self, inputs: Any) -> Tensor:
        """Draw [samples, examples, outputs]: logits, or predictions in the target's units."""
        require(not self.sampler.description.elements, "This model keeps no samples of its maps. Use maps.")
        samples = torch.cat([self.samples_of(chunk).samples for chunk in self.adapter.read(inputs)[1]], dim=1)
        return self.sampler.scoring.export(samples).detach()[..., : self.sampler.outputs]

    def scores(self, inputs: Any) -> Scores:
        """Return the numbers behind ``predict`` as float64 tensors. A class is an index into ``classes``."""
        scores = self.scored(inputs).scores
        return {
            name.removeprefix(OWN): column
            for name, column in scores.items()
            if name not in ("outside", "labelled", "unexplained", "undated", "distance", "plain", "spread")
        }

    def evaluate(self, x: Any, y: Any = None, *, ood: Any = (), train: Any = None) -> dict[str, Any]:
        """Measure the flat metrics of ``metrics.json`` on labelled rows, with one model's ``verdicts``.

        Args:
            x: Inputs, as for ``predict``.
            y: Their labels, or the name of their column. A loader or a file may hold them instead.
            ood: Unfamiliar inputs: one set, a list, or a dictionary by name.
            train: The training inputs, for the baselines that measure distances from them. A model that
                ``mend`` has just returned remembers them, and a stored one does not.
        """
        scorer, vectors = Scorer(self.sampler, self.draw), self.sampler.vectors
        neighbours, scorer.distances = self._neighbours, self._distances
        if train is not None:
            neighbours = Neighbours(vectors(chunk.x) for chunk in self.adapter.read(train)[1])
            with sampling:
                chunks = self.adapter.read(train)[1]
                scorer.distances = FeatureBaselines.of(self.sampler, ((chunk.x, None) for chunk in chunks))
        scorer.input_scores = lambda batch: neighbours.scores(vectors(batch.x))
        ood = {"ood": ood} if self.intake.takes_as_texts(ood) else ood
        reading = LabelledPass(self)
        reading.add_sets(scorer, {"test": x, **ood_by_name(ood)}, y)
        reading.note_training_rows()
        return summary(scorer)

    def slices(self, x: Any, y: Any = None, *, by: Any = None) -> pd.DataFrame:
        """Measure the ``rows``, ``error``, ``coverage`` and share ``flagged`` in each slice of labelled rows.

        The error is the share of wrong classes, or a quantity's mean absolute error. Several targets give the
        index a first level.

        Args:
            x: Inputs, as for ``predict``.
            y: Their labels, which may have gaps, or the name of their column.
            by: A column of ``x`` or of ``predict``'s result, or a value for each row. Numbers and dates go in
                fifths, categories stay as they are, and gaps have their own slice. By default it is the true
                class, or the predicted quantity.
        """
        reading = LabelledPass(self)
        rows = reading.partly_labelled(x, y)
        require(rows.scores["labelled"].any(), NO_LABELS)
        reading.note_training_rows()
        about = self.sampler.description
        labels = {} if about.elements else labels_in(rows.scores, self.classes, about.targets)
        table = pd.DataFrame(labels | self.columns(rows))
        values = None if by is None else values_by(by, x, table, self.intake)
        return slices_of(table, about.task == "classification", values)

    def limit_error(
        self, max_error: float, x: Any, y: Any = None, *, tolerance: Any = None, per_class: bool = False
    ) -> ErrorLimit:
        """Give ``predict`` a ``defer`` column, so that at most this share of the other answers is wrong.

        That holds with 90% confidence, for rows like these labelled ones; and with ``per_class``, within each
        true class. Training rows are refused, and copies count once. A quantity is wrong if it is off by more
        than the ``tolerance``: an amount, or a share of the true value such as "20%". For several it may be a
        list, or a dictionary by name. An image or a text is wrong if its true quality is under the tolerance.
        Print the result, read its ``by_class``, or draw its ``figure()``.
        """
        about, calibration = self.sampler.description, self.sampler.calibration
        if isinstance(tolerance, Mapping) and set(tolerance) == set(about.targets or ()):
            tolerance = [tolerance[name] for name in about.targets or ()]
        ErrorLimit.check(max_error, tolerance, about, "tolerance")
        require(not per_class or self.sampler.scoring.has_classes, "per_class needs one target with classes.")
        scores, settings = LabelledPass(self).held_out(x, y), (max_error, plain(tolerance), per_class)
        limit = fit_error_limit(scores, self.threshold, about.kind, *settings, self.classes)
        calibration.posthoc = replace(calibration.posthoc or PostHoc(about.kind), error_limit=asdict(limit))
        if not limit.automated:
            notify(str(limit))
        return limit

    @property
    def error_limit(self) -> ErrorLimit | None:
        """The limit that decides ``defer``, if there is one."""
        return limit_in(self.sampler.calibration.posthoc)

    def recalibrate(self, x: Any, y: Any = None, *, conformal_coverage: float | None = None) -> Self:
        """Renew the noise level, intervals, sets, any temperature and any error limit, and return the model.

        They then hold for rows like these, against which ``monitor`` now sets a batch. Predictions, epistemic
        uncertainty and flags stay as they are, so a notice says if the model is biased and must be fitted
        again. No other thread may use the model meanwhile.

        Args:
            x: Recent inputs, as for ``predict``. Training rows are refused, and copies count once.
            y: Their labels, or the name of their column. Rows with a gap are left out.
            conformal_coverage: That of the sets or intervals. By default it is the one that the model has.
        """
        recalibrate(self, x, y, conformal_coverage)
        return self

    @property
    def can_monitor(self) -> bool:
        return super().can_monitor or bool(recent_in(self.sampler.calibration))

    def monitor(self, x: Any, y: Any = None) -> Drift:
        """Say whether a batch is still like the training data, or like the rows that last recalibrated it.

        With labels, also whether the promises hold on the rows whose labels have arrived.
        """
        require(
            self.can_monitor,
            "This model has nothing to set a batch against. Recalibrate it, or fit it with validation rows.",
        )
        reading = LabelledPass(self)
        rows = reading.scored(x, y, "arrived")
        reading.note_training_rows()
        return self.drift(rows)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write a folder that ``uqhole.load`` and every command open. It holds no pickle."""
        folder, content = Path(folder).expanduser(), self.sampler.checkpoint()
        content[METHOD]["preparation"] = self.preparation and self.preparation.state()
        if state := self.adapter.state():
            content[ADAPTER] = state
        with claimed(folder, "model"):
            ledger_of(folder).begin("model")
            require(
                overwrite or not (folder / CHECKPOINT).exists(),
                f"{folder} already holds a model. Choose another folder, or replace it with overwrite=True.",
            )
            write_tensors(folder / CHECKPOINT, content)
        return folder

    def export(self, path: str | Path, example: Any = None) -> Path:
        """Write an ``.onnx`` model or a ``.pt2`` program that gives all of ``predict``'s numbers.

        The file is first checked against ``predict``, on made-up rows and on any ``example``. A
        network that takes ids or several tensors needs an example.
        """
        with sampling:
            return export(Path(path).expanduser(), self, example)
