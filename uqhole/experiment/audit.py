"""Scoring predictions that another tool made."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from uqhole.data.arrays import as_labels, read_npz
from uqhole.data.module import RESERVED_NAMES
from uqhole.errors import listed, notify, require
from uqhole.experiment import results
from uqhole.experiment.evaluation import metrics_of
from uqhole.metrics.summaries import mean_uncertainties, summarise_classification
from uqhole.metrics.uncertainty import Scores, classification_scores
from uqhole.runs.files import FORMAT

CHUNK_VALUES = 4_000_000
SUM_TOLERANCE = 0.02  # float16, or a few printed digits


@dataclass(frozen=True)
class Predictions:
    """One file's logits or probabilities, [samples, examples, classes], and its labels if it has any."""

    path: Path
    values: np.ndarray
    are_logits: bool
    labels: np.ndarray | None

    @classmethod
    def read(cls, path: Path, labelled: bool) -> "Predictions":
        require(path.is_file(), f"There is no file {path}. Check the path.")
        arrays, names = read_npz(path, ["logits", "probs", "labels"])
        kinds = [kind for kind in ("logits", "probs") if kind in arrays]
        require(
            len(kinds) == 1,
            f"{path} has the arrays {listed(names)}. It needs exactly one of `logits` and `probs`, "
            "because its name says which the numbers are.",
        )
        values, what = arrays[kinds[0]], f"{path}: `{kinds[0]}`"
        require(
            values.ndim == 3 and values.size and values.shape[2] > 1 and values.dtype.kind in "fiu",
            f"{what} is {values.dtype} of shape {list(values.shape)}, but must be numbers of shape "
            "[samples, examples, classes], with at least two classes. For one sample, save array[None].",
        )
        _check_values(values, kinds == ["logits"], what)
        labels = _checked_labels(arrays["labels"], values, path) if labelled and "labels" in arrays else None
        return cls(path, values, kinds == ["logits"], labels)

    def scores(self) -> Scores:
        samples, examples, classes = self.values.shape
        step = max(CHUNK_VALUES // (samples * classes), 1)
        parts = []
        for start in range(0, examples, step):
            values = torch.from_numpy(self.values[:, start : start + step].astype(np.float64))
            labels = None if self.labels is None else torch.from_numpy(self.labels[start : start + step])
            parts.append(classification_scores(values if self.are_logits else values.log(), labels))
        scores = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        if "nll" in scores and (impossible := scores["nll"] >= 1e300).any():
            notify(f"{self.path} gives a true label a probability of 0, so its NLL is infinite. Save logits.")
            scores["nll"][impossible] = math.inf
        return scores


def _check_values(values: np.ndarray, are_logits: bool, what: str) -> None:
    def refuse(bad: np.ndarray, problem: str) -> None:
        sample, example = np.unravel_index(bad.argmax(), bad.shape)
        require(not bad.any(), f"{what}, at sample {sample}, example {example}, {problem}")

    refuse(~np.isfinite(values.max(-1)), "has NaN or an infinity. Compute it again.")
    improper = (values.min(-1) < 0) | (abs(values.sum(-1, dtype=np.float64) - 1) > SUM_TOLERANCE)
    if not are_logits:
        refuse(
            improper,
            "is not a distribution over the last axis. If the numbers are logits, name them `logits`.",
        )
    elif not improper.any():
        notify(f"{what} sums to 1 like probabilities, but is read as logits. If it is not, name it `probs`.")


def _checked_labels(labels: np.ndarray, values: np.ndarray, path: Path) -> np.ndarray:
    what = f"{path} has predictions of shape {list(values.shape)} = [samples, examples, classes]; `labels`"
    labels = as_labels(labels, values.shape[1], what)
    require(
        labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < values.shape[2],
        f"{path}: `labels` must be class indices from 0 to {values.shape[2] - 1}, "
        f"but has {listed(np.unique(labels))}.",
    )
    return labels


def by_stem(paths: list[Path]) -> dict[str, Path]:
    named = {path.stem: path for path in paths}
    require(len(named) == len(paths), f"Two of the OOD files {listed(paths)} have one name. Rename one.")
    return named


@dataclass(frozen=True)
class Audit:
    rows: pd.DataFrame
    metrics: dict[str, Any]

    @classmethod
    def of(cls, path: Path, ood: Mapping[str, Path]) -> "Audit":
        started = time.perf_counter()
        test = Predictions.read(path, labelled=True)
        samples, _, classes = test.values.shape
        sets, have_logits = {"test": test.scores()}, {"test": test.are_logits}
        for name, other in ood.items():
            require(name not in RESERVED_NAMES[:3], f"An OOD set cannot be called {name!r}. Rename {other}.")
            predictions = Predictions.read(other, labelled=False)
            require(
                predictions.values.shape[::2] == (samples, classes),
                f"{other} has the shape {list(predictions.values.shape)}, "
                f"but must have the {samples} samples "
                f"and {classes} classes of {path}: epistemic uncertainty depends on both.",
            )
            sets[name], have_logits[name] = predictions.scores(), predictions.are_logits

        metrics = metrics_of(sets, mean_uncertainties if test.labels is None else summarise_classification)
        for name in ood:  # energy needs logits, and contrast needs the inputs
            undefined = ["auroc_input_sd"] + ["auroc_energy"] * (not (test.are_logits and have_logits[name]))
            metrics |= {f"ood/{name}/{key}": math.nan for key in undefined}
        rows = pd.concat(
            results.score_rows(
                name,
                scores,
                np.arange(len(scores["total"])),
                test.labels if name == "test" else None,
                scores["prediction"].numpy(),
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
                "aurc",
                "gap",
                "auroc",
                "aupr",
                "fpr95",
            )
            metrics |= {key: math.nan for key in metrics if key.rpartition("/")[2] in needs_two}
        facts = {"format": FORMAT, "method": "audit", "outputs": classes, "samples": samples}
        return cls(
            rows,
            facts | {"test_seconds": time.perf_counter() - started} | results.library_versions() | metrics,
        )

    def write(self, folder: Path) -> None:
        results.write_results(folder, self.rows, {}, self.metrics)
