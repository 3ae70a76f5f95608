"""A trained model with all that it needs to predict."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from uqhole.adapters.chunks import Chunk, Reading
from uqhole.adapters.intake import Intake
from uqhole.adapters.labels import Labels
from uqhole.core.batch import CHUNK
from uqhole.core.inputs import Inputs, in_chunks, joined, leaves, magnitudes, placed, prepared
from uqhole.core.seeds import CPU, seeded
from uqhole.data.copies import equal_by_chance
from uqhole.data.examples import Examples
from uqhole.data.preparation import Preparation
from uqhole.data.reasons import input_name, reasons
from uqhole.errors import UserError, notify, require
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.methods.base.predictor import Predictor
from uqhole.metrics.flat import to_keep
from uqhole.metrics.scoreboard import Scoreboard
from uqhole.metrics.uncertainty import Scores, baseline_scores, classification_scores
from uqhole.model.decisions.columns import decision_columns, deferral_metrics, fit_error_limit, is_flagged
from uqhole.model.decisions.deferral import ErrorLimit
from uqhole.model.decisions.drift import Drift, assess
from uqhole.model.draws import SteadySampler, sampling
from uqhole.model.evaluation import Neighbours, ood_by_name, summary
from uqhole.model.export import write_program
from uqhole.model.saving import write_model
from uqhole.storage.scores import label_columns, probabilities_last

MOST_TRAINED = 0.2  # of the rows that set an error limit, since some may repeat by chance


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
        with sampling:
            self._sampler = SteadySampler(method)
        self._intake = Intake(method.description, preparation)
        numbered = list(range(method.description.outputs)) if method.likelihood.has_classes else None
        self.classes = preparation.targets.classes if preparation else numbered
        self.threshold: float | None = method.served_threshold or method.threshold
        self._ranges = preparation.scaling.ranges if preparation else method.extremes.ranges
        self._neighbours = Neighbours()
        self._trained_keys: Tensor | None = None

    def __repr__(self) -> str:
        about = self.method.description
        task = (
            f"{len(self.classes)} classes"
            if self.classes
            else f"{about.outputs} {about.kind}"
            if about.targets
            else about.task
        )
        return f"Model({type(self.method).__name__}, {task}, {about.size:,} training examples)"

    def predict(self, inputs: Any) -> pd.DataFrame:
        """A row of ``scores.csv``'s columns for each input, with ``p_CLASS`` for each class.

        ``inputs`` is a frame of pandas, polars or Arrow, a record or a list of them, an array, an image or a
        list of them, or a path. The index is a pandas frame's own, and otherwise each row's place.
        """
        inputs = self._as_frame(inputs)
        if _is_empty(inputs):
            blank = self._scores(torch.zeros(2, 1, self.method.outputs))
            return self._table([blank], np.array([""]), Examples(torch.zeros(1), None))[:0]
        (examples, chunks), parts, outside, first = self._read(inputs), [], [], 0
        for chunk in chunks:
            outside.append(self._reasons(chunk.raw, examples, first))
            parts.append(self._scores(self._samples(chunk), chunk.prediction))
            first += len(chunk.raw)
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
        return joined([self._scores(self._samples(c), c.prediction) for c in self._read(inputs)[1]])

    def evaluate(self, x: Any, y: Any = None, *, ood: Any = (), train: Any = None) -> dict[str, Any]:
        """The flat metrics of ``metrics.json`` on labelled rows, with the ``verdicts`` that one model allows.

        Args:
            x: Inputs, as for ``predict``.
            y: Their labels, or the name of their column. A loader or a file may hold them instead.
            ood: Unfamiliar inputs: one set, a list, or a dictionary by name.
            train: The training inputs, for the baseline ``auroc_nearest``. A model that ``mend`` has just
                returned remembers them, and a stored one does not.
        """
        neighbours = self._neighbours if train is None else Neighbours.of(self._read(train)[1], self._vectors)
        board = Scoreboard()
        ood = {"ood": ood} if self._intake.takes_as_texts(ood) else ood
        for name, inputs in {"test": x, **ood_by_name(ood)}.items():
            inputs = self._as_frame(inputs)
            require(not _is_empty(inputs), f"The {name} set has no rows.")
            for chunk, outside, labels, _ in self._labelled(inputs, y, needs_labels=name == "test"):
                samples = self._samples(chunk)
                scores = self._scores(samples, chunk.prediction, labels) | self._baselines(chunk, labels)
                scores["outside"] = torch.from_numpy(outside != "")
                scores["flagged"] = torch.from_numpy(is_flagged(scores, self.threshold))
                scores |= neighbours.scores(self._vectors(chunk))
                rows = board.seen[name] + torch.arange(len(outside))
                board.add(name, scores, rows, len(rows), self.method.likelihood.export(samples))
        deferral = deferral_metrics(board.gathered()["test"], self.threshold, self._posthoc)
        found = summary(board, self.method.likelihood, self.method.description)
        return found | {f"test/{name}": value for name, value in deferral.items()}

    def limit_error(self, max_error: float, x: Any, y: Any = None, *, tolerance: Any = None) -> ErrorLimit:
        """Give ``predict`` a ``defer`` column, so that at most this share of the other answers is wrong.

        That holds with 90% confidence, for rows like these labelled ones, on which the model must not have
        been trained. A quantity is wrong if it is off by more than the ``tolerance``, which for several may
        be a list, or a dictionary by name. Print the result, or draw its ``figure()``.
        """
        about = self.method.description
        if isinstance(tolerance, Mapping) and set(tolerance) == set(about.targets or ()):
            tolerance = [tolerance[name] for name in about.targets or ()]
        ErrorLimit.check(max_error, tolerance, about.task == "classification", about.outputs, "tolerance")
        tolerance = None if tolerance is None else np.asarray(tolerance, float).tolist()
        scores, task = self._scored(x, y, needs_labels=True)[0], about.kind
        if not isinstance(x, Iterator):
            self._require_unseen(x)
        limit = fit_error_limit(scores, self.threshold, task, max_error, tolerance)
        self._posthoc = replace(self._posthoc or PostHoc(task), error_limit=asdict(limit))
        if not limit.automated:
            notify(str(limit))
        return limit

    def monitor(self, x: Any, y: Any = None) -> Drift:
        """Whether a batch is still like the training data.

        With labels, also whether the promises hold on the rows whose labels have arrived.
        """
        reference = self.method.references.get("served")
        profile = self._preparation.profile if self._preparation else None
        require(
            reference or profile,
            "This model has nothing to set a batch against. Fit or mend it again, with validation rows.",
        )
        scores, counts = self._scored(x, y, needs_labels=None)
        name_of = partial(input_name, columns=self._intake.reader.columns, dimensions=2)
        return assess(scores, self.threshold, reference, self._posthoc, profile, counts, name_of)

    def _scored(self, x: Any, y: Any, needs_labels: bool | None) -> tuple[Scores, Tensor | None]:
        """With the rows' counts under the profile."""
        require(not _is_empty(x := self._as_frame(x)), "The batch has no rows.")
        parts, counts, preparation = [], [], self._preparation
        for chunk, outside, labels, arrived in self._labelled(x, y, needs_labels, takes_new=True):
            is_new = labels < 0 if self.classes and labels is not None else None
            known = labels if is_new is None or labels is None else labels.clamp(min=0)
            scores = self._scores(self._samples(chunk), chunk.prediction, known)
            if is_new is not None:  # a class that training never had is never predicted, and in no set
                scores |= {name: scores[name] & ~is_new for name in ("correct", "covered") if name in scores}
            parts.append(to_keep(scores) | {"outside": torch.from_numpy(outside != ""), "labelled": arrived})
            if preparation and preparation.profile:
                counts.append(preparation.profile.count(preparation.scaling.with_gaps(chunk.raw)))
        return joined(parts), torch.stack(counts).sum(0) if counts else None

    def _require_unseen(self, x: Any) -> None:
        """As far as it can tell: by the hashes that a fit keeps, or by the rows that a new mend remembers."""
        examples, chunks = self._read(self._as_frame(x))
        share = 0.0
        if self._neighbours.parts:
            share = self._neighbours.share_of_copies(list(map(self._vectors, chunks)))
        elif self._trained_keys is not None and not equal_by_chance(examples):
            share = float(torch.isin(examples.keys, self._trained_keys).double().mean())
        require(
            share < MOST_TRAINED,
            f"{share:.0%} of these rows are training rows, on which a model looks better than it is. "
            "Give rows that it was not trained on.",
        )

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write a folder that ``uqhole.load`` opens. It holds no pickle."""
        return write_model(
            Path(folder).expanduser(),
            self.method,
            self._preparation,
            self._posthoc,
            overwrite,
            self._trained_state(),
        )

    def export(self, path: str | Path) -> Path:
        """Write a ``.pt2`` program or an ``.onnx`` model, from numeric inputs to predictions and flags."""
        with sampling:
            return write_program(
                Path(path).expanduser(), self._sampler, self._intake, self.classes, self._ranges
            )

    # What a mended model does in its own way.

    def _trained_state(self) -> dict[str, Any] | None:
        return None

    def _as_frame(self, inputs: Any) -> Any:
        return self._intake.frame(inputs) if self.method.description.dtypes is None else inputs

    def _read(self, inputs: Any) -> Reading:
        method, scaling = self.method, self._intake.scaling
        if method.description.dtypes is None:
            examples = self._intake.read(inputs)
            parts: Iterable[Inputs] = examples.inputs.split(CHUNK)
        else:
            tree = self._intake.tree(inputs)
            examples, parts = Examples(magnitudes(tree), None), in_chunks(tree, CHUNK)

        def chunk(raw: Inputs) -> Chunk:
            x = scaling.for_method(raw, method.takes_raw) if scaling and not scaling.tree else raw
            return Chunk(placed(x, CPU, method.dtype), magnitudes(raw))  # type: ignore[arg-type]

        return examples, map(chunk, parts)

    def _vectors(self, chunk: Chunk) -> Tensor:
        """What the nearest neighbour is measured on."""
        return torch.cat([part.flatten(1) for part in leaves(prepared(chunk.x))], 1)

    @torch.no_grad()
    def _samples(self, chunk: Chunk) -> Tensor:
        with sampling:
            return self._sampler(chunk.x)

    def _labelled(
        self, inputs: Any, y: Any, needs_labels: bool | None, takes_new: bool = False
    ) -> Iterator[tuple[Chunk, np.ndarray, Tensor | None, Tensor]]:
        """Give each chunk, why its rows lie outside the training data, their labels, and which have one.

        If ``needs_labels`` is None, they are taken where the rows have them.
        """
        (examples, chunks), first = self._read(inputs), 0
        several, takes_gaps = self.method.description.targets, needs_labels is None
        read = partial(Labels, inputs, y, examples, self.classes, several, takes_new, takes_gaps)
        if needs_labels is None and y is None:  # labels that nobody asked for need not be readable
            with suppress(UserError):
                needs_labels = read().all is not None
        labels = read() if needs_labels or (needs_labels is None and y is not None) else None
        for chunk in chunks:
            own, arrived = labels.take(chunk) if labels else None, torch.full([len(chunk.raw)], bool(labels))
            if labels and labels.known is not None:
                arrived = labels.known[first : first + len(arrived)]
            yield chunk, self._reasons(chunk.raw, examples, first), own, arrived
            first += len(chunk.raw)
        if labels:
            labels.require_all_taken()

    @torch.no_grad()
    def _baselines(self, chunk: Chunk, labels: Tensor | None) -> Scores:
        """What the model beneath the samples says by itself."""
        with sampling, seeded(self.method.seed, "sample"):
            own = self.method.baseline(chunk.x) if self.classes else None
        if own is None:
            return {}
        alone = classification_scores(own[None], labels)
        return baseline_scores(own) | {
            f"own_{k}": alone[k] for k in ("nll", "confidence", "correct") if k in alone
        }

    def _reasons(self, raw: Tensor, examples: Examples, first: int) -> np.ndarray:
        """For the examples' rows from the ``first`` on."""
        if not self._ranges:
            return np.full(len(raw), "", object)
        scaling, columns = self._intake.scaling, self._intake.reader.columns
        unknown = {
            row: examples.unknown[first + row] for row in range(len(raw)) if first + row in examples.unknown
        }
        return reasons(
            scaling.with_gaps(raw) if scaling and not scaling.tree else raw, self._ranges, columns, unknown
        )

    @torch.no_grad()
    def _scores(
        self, samples: Tensor, prediction: Tensor | None = None, labels: Tensor | None = None
    ) -> Scores:
        likelihood = self.method.likelihood
        if labels is not None:
            likelihood.check_labels(labels, self.method.description)
        scores = likelihood.scores(
            samples, None if labels is None else likelihood.targets(labels, self.method.description)
        )
        if self._posthoc:
            own = scores["prediction"] if prediction is None else prediction
            scores |= self._posthoc.scores(likelihood.export(samples), labels, own)
        return scores if prediction is None else likelihood.with_prediction(scores, prediction)

    def _table(self, parts: list[Scores], outside: np.ndarray, examples: Examples) -> pd.DataFrame:
        scores = (
            parts[0] if len(parts) == 1 else {k: torch.cat([part[k] for part in parts]) for k in parts[0]}
        )
        columns = (
            {} if examples.labels is None else label_columns(examples.labels, self.method.description.targets)
        )
        columns |= self.method.likelihood.columns(scores, self.classes)
        columns |= decision_columns(scores, self.threshold, outside, self._posthoc)
        if examples.files is not None:
            columns["file"] = examples.files
        return pd.DataFrame(probabilities_last(columns))


def _is_empty(inputs: Any) -> bool:
    if sparse.issparse(inputs):
        return not inputs.shape[0]
    return (
        isinstance(inputs, pd.DataFrame | np.ndarray | Tensor | list)
        and getattr(inputs, "ndim", 1) > 0
        and not len(inputs)
    )
