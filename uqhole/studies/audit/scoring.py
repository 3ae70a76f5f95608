"""Turns another tool's predictions into a run's scores and metrics."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from uqhole.errors import collecting, listed, notify, require
from uqhole.likelihoods.categorical import Categorical
from uqhole.metrics.flat import RESERVED_NAMES, metrics_of, to_keep
from uqhole.metrics.panel import panel_of
from uqhole.metrics.promise import Means, overconfidence
from uqhole.metrics.summaries import mean_uncertainties
from uqhole.metrics.uncertainty import Scores, classification_scores
from uqhole.storage import runs as results
from uqhole.storage.files import FORMAT
from uqhole.storage.scores import score_rows
from uqhole.studies.audit.predictions import KINDS, Predictions, chunks
from uqhole.studies.audit.targets import TargetScorer

_NEED_TWO_SAMPLES = (
    *("epistemic", "epistemic_correct", "epistemic_wrong", "error_auroc", "error_auroc_se", "aurc"),
    *("auroc", "auroc_se", "auroc_shuffled", "gain_se", "gap", "aupr", "fpr95"),
)


def by_name(ood: Any) -> dict[str, Any]:
    """Name the OOD sets, given one, a list or a dictionary. A file is named by its stem."""
    if isinstance(ood, Mapping) and not ood.keys() & KINDS:
        return {str(name).replace("/", "_"): source for name, source in ood.items()}
    sources = [ood] if isinstance(ood, str | Path | Mapping) or hasattr(ood, "shape") else list(ood)
    names = [
        Path(source).stem if isinstance(source, str | Path) else f"ood_{n}" if len(sources) > 1 else "ood"
        for n, source in enumerate(sources, start=1)
    ]
    require(len(set(names)) == len(names), f"Two of the OOD files {listed(names)} have one name. Rename one.")
    return dict(zip(names, sources, strict=True))


def _score_classes(predictions: Predictions, labels: np.ndarray | None = None) -> tuple[Scores, Scores]:
    """Return every example's scores, and a panel of some examples' logits."""
    values, are_logits = predictions.values, predictions.kind == "logits"
    # Filled in place: small results that outlive a chunk would keep its memory from being used again.
    scores: Scores = {}
    for part, chunk in chunks(values):
        wide = torch.from_numpy(chunk.astype(np.float64))
        targets = None if labels is None else torch.from_numpy(labels[part])
        found = to_keep(classification_scores(wide if are_logits else wide.log_(), targets))
        scores = scores or {k: v.new_empty(values.shape[1], *v.shape[1:]) for k, v in found.items()}
        for name, column in found.items():
            scores[name][part] = column
    if "nll" in scores and (impossible := scores["nll"] >= 1e300).any():
        notify(f"{predictions.path} gives a true label a probability of 0, so it has no NLL. Save logits.")
        scores["nll"][impossible] = math.nan
    panel = panel_of(values)
    return scores, panel if are_logits else panel | {"samples": panel["samples"].double().log_()}


def _read_ood(source: Any, name: str, test: Predictions) -> Predictions:
    ood, (samples, _, outputs) = Predictions.read(source, f"The OOD set {name}", False), test.values.shape
    require(
        ood.is_like(test, axis=0),
        f"{ood.path} has `{ood.kind}` of shape {list(ood.values.shape)}, but must have the {samples} "
        f"samples and {outputs} outputs of {test.path}, of the same kind: "
        "epistemic uncertainty depends on both.",
    )
    return ood


def _read_later(source: Any, test: Predictions) -> Predictions:
    later, remedy = Predictions.read(source, "The later set"), "Predict the same inputs, in the same order."
    require(
        later.is_like(test, axis=1),
        f"{later.path} has `{later.kind}` of shape {list(later.values.shape)}, but must have the examples "
        f"and outputs of {test.path}, {list(test.values.shape)}, of the same kind. {remedy}",
    )
    if test.has_classes and test.labels is not None and later.labels is not None:
        require(
            (test.labels == later.labels).all(),
            f"{test.path} and {later.path} have different labels. {remedy}",
        )
    require(test.values.shape[0] > 1, f"{test.path} has a single sample, so it makes no promise to check.")
    return later


@dataclass(frozen=True)
class Audit:
    """Holds the content of an audit's ``scores.csv``, ``metrics.json`` and ``means.npz``."""

    rows: pd.DataFrame
    metrics: dict[str, Any]
    means: Means
    labels: np.ndarray | None

    @classmethod
    def of(cls, source: Any, ood: Mapping[str, Any], later: Any = None) -> "Audit":
        """Score a test set and any OOD sets. ``later`` predicts the test set again, after more data."""
        with collecting([]) as notices:
            audit = cls._scored(source, ood, later)
        audit.metrics["notices"] = notices
        return audit

    @classmethod
    def _scored(cls, source: Any, ood: Mapping[str, Any], later: Any) -> "Audit":
        started = time.perf_counter()
        for name in ood:
            require(name not in RESERVED_NAMES[:3], f"An OOD set cannot be called {name!r}. Rename it.")
        test = Predictions.read(source, "The test set")
        samples, examples, outputs = test.values.shape
        score: Any = _score_classes if test.has_classes else TargetScorer(test)
        if test.has_classes:
            likelihood, labels, classes, targets = Categorical, test.labels, range(outputs), None
        else:
            likelihood, labels, classes, targets = (
                score.likelihood,
                score.labels,
                None,
                score.description.targets,
            )

        sets, panels, undefined = {}, {}, []
        sets["test"], panels["test"] = score(test, labels)
        for name in ood:
            predictions = _read_ood(ood[name], name, test)
            sets[name], panels[name] = score(predictions)
            if test.has_classes:  # contrast needs the inputs
                undefined.append(f"ood/{name}/auroc_input_sd")
            if "probs" in (test.kind, predictions.kind):  # and energy needs logits
                undefined.append(f"ood/{name}/auroc_energy")
        metrics = metrics_of(sets, mean_uncertainties if labels is None else likelihood.summarise, panels)
        means = Means.of(panels["test"], likelihood.promise)
        if later is not None:
            ratio, error = overconfidence(
                means, Means.of(score(_read_later(later, test))[1], likelihood.promise)
            )
            metrics |= {"test/overconfidence": ratio, "test/overconfidence_se": error}

        tables = []
        for name, scores in sets.items():
            index, columns = np.arange(len(scores["total"])), likelihood.columns(scores, classes)
            tables.append(score_rows(name, index, labels if name == "test" else None, columns, targets))
        rows = pd.concat(tables)
        if samples == 1:
            notify(
                f"{test.path} has a single sample, so epistemic uncertainty is undefined. "
                "The baselines still apply."
            )
            rows["epistemic"] = math.nan
            undefined += [key for key in metrics if key.rpartition("/")[2] in _NEED_TWO_SAMPLES]
        task = "regression" if test.kind == "means" else "classification"
        facts = {
            "format": FORMAT,
            "method": "audit",
            "task": task,
            "test_seconds": time.perf_counter() - started,
        }
        facts |= {"samples": samples, "test_size": examples, "outputs": outputs} | results.library_versions()
        return cls(rows, facts | metrics | dict.fromkeys(undefined, math.nan), means, test.labels)

    def write(self, folder: Path) -> None:
        results.write_results(folder, self.rows, {}, self.metrics)
