"""Scoring predictions that another tool made."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.audit.predictions import Predictions
from uqhole.data.module import RESERVED_NAMES
from uqhole.errors import listed, notify, require
from uqhole.metrics.scoreboard import metrics_of
from uqhole.metrics.summaries import mean_uncertainties, summarise_classification
from uqhole.storage import runs as results
from uqhole.storage.files import FORMAT
from uqhole.storage.scores import score_columns, score_rows


def by_name(ood: Any) -> dict[str, Any]:
    """One OOD set, a list, or a dictionary by name. A file is named by its stem."""
    if isinstance(ood, Mapping) and not {"logits", "probs"} & set(ood):
        return {str(name).replace("/", "_"): source for name, source in ood.items()}
    sources = [ood] if isinstance(ood, str | Path | Mapping) or hasattr(ood, "shape") else list(ood)
    names = [
        Path(source).stem if isinstance(source, str | Path) else f"ood_{n}" if len(sources) > 1 else "ood"
        for n, source in enumerate(sources, start=1)
    ]
    require(len(set(names)) == len(names), f"Two of the OOD files {listed(names)} have one name. Rename one.")
    return dict(zip(names, sources, strict=True))


@dataclass(frozen=True)
class Audit:
    rows: pd.DataFrame
    metrics: dict[str, Any]

    @classmethod
    def of(cls, source: Any, ood: Mapping[str, Any]) -> "Audit":
        started = time.perf_counter()
        test = Predictions.read(source, labelled=True)
        path = test.path
        samples, _, classes = test.values.shape
        sets, have_logits = {"test": test.scores()}, {"test": test.are_logits}
        for name, other in ood.items():
            require(name not in RESERVED_NAMES[:3], f"An OOD set cannot be called {name!r}. Rename it.")
            predictions = Predictions.read(other, labelled=False, name=f"The OOD set {name}")
            require(
                predictions.values.shape[::2] == (samples, classes),
                f"{predictions.path} has the shape {list(predictions.values.shape)}, "
                f"but must have the {samples} samples "
                f"and {classes} classes of {path}: epistemic uncertainty depends on both.",
            )
            sets[name], have_logits[name] = predictions.scores(), predictions.are_logits

        metrics = metrics_of(sets, mean_uncertainties if test.labels is None else summarise_classification)
        for name in ood:  # energy needs logits, and contrast needs the inputs
            undefined = ["auroc_input_sd"] + ["auroc_energy"] * (not (test.are_logits and have_logits[name]))
            metrics |= {f"ood/{name}/{key}": math.nan for key in undefined}
        rows = pd.concat(
            score_rows(
                name,
                np.arange(len(scores["total"])),
                test.labels if name == "test" else None,
                score_columns(scores, range(classes)),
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
        facts = {
            "format": FORMAT,
            "method": "audit",
            "task": "classification",
            "outputs": classes,
            "samples": samples,
        }
        return cls(
            rows,
            facts | {"test_seconds": time.perf_counter() - started} | results.library_versions() | metrics,
        )

    def write(self, folder: Path) -> None:
        results.write_results(folder, self.rows, {}, self.metrics)
