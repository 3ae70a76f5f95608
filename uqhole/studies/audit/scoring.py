"""Scoring predictions that another tool made."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.errors import listed, notify, require
from uqhole.likelihoods.categorical import Categorical
from uqhole.metrics.flat import RESERVED_NAMES, metrics_of
from uqhole.metrics.promise import Means, overconfidence
from uqhole.metrics.summaries import mean_uncertainties, summarise_classification
from uqhole.storage import runs as results
from uqhole.storage.files import FORMAT
from uqhole.storage.scores import score_rows
from uqhole.studies.audit.predictions import Predictions
from uqhole.studies.audit.targets import KINDS, TargetPredictions


def by_name(ood: Any) -> dict[str, Any]:
    """One OOD set, a list, or a dictionary by name. A file is named by its stem."""
    if isinstance(ood, Mapping) and not {"logits", "probs", *KINDS} & set(ood):
        return {str(name).replace("/", "_"): source for name, source in ood.items()}
    sources = [ood] if isinstance(ood, str | Path | Mapping) or hasattr(ood, "shape") else list(ood)
    names = [
        Path(source).stem if isinstance(source, str | Path) else f"ood_{n}" if len(sources) > 1 else "ood"
        for n, source in enumerate(sources, start=1)
    ]
    require(len(set(names)) == len(names), f"Two of the OOD files {listed(names)} have one name. Rename one.")
    return dict(zip(names, sources, strict=True))


def _promise(earlier: Predictions, means: Means, later: Predictions) -> dict[str, float]:
    require(
        later.shape[1:] == earlier.shape[1:],
        f"{later.path} has the shape {list(later.shape)}, but must have the examples and classes of "
        f"{earlier.path}, {list(earlier.shape)}. Predict the same inputs, in the same order.",
    )
    require(
        earlier.labels is None or later.labels is None or np.array_equal(earlier.labels, later.labels),
        f"{earlier.path} and {later.path} have different labels. Predict the same inputs, in the same order.",
    )
    require(means.samples > 1, f"{earlier.path} has a single sample, so it makes no promise to check.")
    ratio, error = overconfidence(means, Means.of(later.panel, Categorical.promise))
    return {"test/overconfidence": ratio, "test/overconfidence_se": error}


def _facts(task: str, shape: tuple[int, ...], started: float) -> dict[str, Any]:
    sizes = dict(zip(("samples", "test_size", "outputs"), shape, strict=True))
    facts = {"format": FORMAT, "method": "audit", "task": task, "test_seconds": time.perf_counter() - started}
    return facts | sizes | results.library_versions()


@dataclass(frozen=True)
class Audit:
    rows: pd.DataFrame
    metrics: dict[str, Any]
    means: Means
    labels: np.ndarray | None

    @classmethod
    def of(cls, source: Any, ood: Mapping[str, Any], later: Any = None) -> "Audit":
        """``later`` has the same model's predictions on the same inputs, after it was given more data."""
        started = time.perf_counter()
        for name in ood:
            require(name not in RESERVED_NAMES[:3], f"An OOD set cannot be called {name!r}. Rename it.")
        if of_targets := TargetPredictions.read(source, "The test set"):
            return cls._of_targets(of_targets, ood, later, started)
        test = Predictions.read(source, labelled=True)
        path = test.path
        samples, _, classes = test.shape
        sets, have_logits = {"test": test.scores}, {"test": test.are_logits}
        panels = {"test": test.panel}
        for name, other in ood.items():
            predictions = Predictions.read(other, labelled=False, name=f"The OOD set {name}")
            require(
                predictions.shape[::2] == (samples, classes),
                f"{predictions.path} has the shape {list(predictions.shape)}, "
                f"but must have the {samples} samples "
                f"and {classes} classes of {path}: epistemic uncertainty depends on both.",
            )
            sets[name], have_logits[name] = predictions.scores, predictions.are_logits
            panels[name] = predictions.panel

        metrics = metrics_of(
            sets, mean_uncertainties if test.labels is None else summarise_classification, panels
        )
        means = Means.of(panels["test"], Categorical.promise)
        if later is not None:
            metrics |= _promise(test, means, Predictions.read(later, labelled=True, name="The later set"))
        for name in ood:  # energy needs logits, and contrast needs the inputs
            undefined = ["auroc_input_sd"] + ["auroc_energy"] * (not (test.are_logits and have_logits[name]))
            metrics |= {f"ood/{name}/{key}": math.nan for key in undefined}
        rows = pd.concat(
            score_rows(
                name,
                np.arange(len(scores["total"])),
                test.labels if name == "test" else None,
                Categorical.columns(scores, range(classes)),
            )
            for name, scores in sets.items()
        )
        if samples == 1:
            notify(
                f"{path} has a single sample, so epistemic uncertainty is undefined. "
                "The baselines still apply."
            )
            rows["epistemic"] = math.nan
            needs_two = (
                "epistemic",
                "epistemic_correct",
                "epistemic_wrong",
                "error_auroc",
                "error_auroc_se",
                "auroc_se",
                "auroc_shuffled",
                "gain_se",
                "aurc",
                "gap",
                "auroc",
                "aupr",
                "fpr95",
            )
            metrics |= {key: math.nan for key in metrics if key.rpartition("/")[2] in needs_two}
        return cls(rows, _facts(Categorical.task, test.shape, started) | metrics, means, test.labels)

    @classmethod
    def _of_targets(
        cls, test: TargetPredictions, ood: Mapping[str, Any], later: Any, started: float
    ) -> "Audit":
        from uqhole.metrics.scoreboard import Scoreboard  # torchmetrics is slow to import

        about = test.description()
        likelihood, board = test.likelihood(about), Scoreboard()

        def like_test(source: Any, name: str, axes: slice) -> TargetPredictions:
            found = TargetPredictions.read(source, name)
            require(
                found and (found.task, found.values.shape[axes]) == (test.task, test.values.shape[axes]),
                f"{found.path if found else name} must hold the same kind of predictions as {test.path}, "
                f"with a shape that matches {list(test.values.shape)}.",
            )
            assert found
            return found

        others = {
            name: like_test(own, f"The OOD set {name}", slice(None, None, 2)) for name, own in ood.items()
        }
        for name, predictions in {"test": test, **others}.items():
            predictions.add_to(board, name, likelihood, about)
        metrics, sets = board.metrics(likelihood.summarise), board.gathered()
        means = Means.of(board.panels["test"], likelihood.promise)
        if later is not None:
            like_test(later, "The later set", slice(1, None)).add_to(
                after := Scoreboard(), "later", likelihood, about
            )
            after.gathered()
            ratio, error = overconfidence(means, Means.of(after.panels["later"], likelihood.promise))
            metrics |= {"test/overconfidence": ratio, "test/overconfidence_se": error}
        assert test.labels is not None
        labels = test.labels if about.targets else test.labels[:, 0]
        labels = labels.astype(int) if test.task == "classification" else labels
        rows = pd.concat(
            score_rows(
                name,
                own["row"].numpy(),
                labels if name == "test" else None,
                likelihood.columns(own, None),
                about.targets,
            )
            for name, own in sets.items()
        )
        return cls(rows, _facts(test.task, test.values.shape, started) | metrics, means, test.labels)

    def write(self, folder: Path) -> None:
        results.write_results(folder, self.rows, {}, self.metrics)
