"""What ``Model.evaluate`` reports: a run's metrics, the simple baselines, and the verdicts on one model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from uqhole.data.readers.in_memory import is_data
from uqhole.errors import listed, require
from uqhole.metrics.calibration import expected_calibration_error
from uqhole.metrics.flat import RESERVED_NAMES
from uqhole.metrics.uncertainty import Scores
from uqhole.metrics.verdicts.checks import Grid
from uqhole.model.decisions.columns import deferral_metrics, is_flagged
from uqhole.model.scoring import Scorer

OF_ONE_MODEL = ("ood", "errors", "informative")
MOST_VALUES = 50_000_000


class Neighbours:
    """Holds training vectors, for the distance to the nearest. No copy or pickle takes them along.

    Beyond ``MOST_VALUES`` it keeps every second row, then every fourth, and so on.
    """

    def __init__(self, parts: Iterable[Tensor] = ()) -> None:
        self.parts: list[Tensor] = []
        seen, every = 0, 1
        for vectors in parts:
            self.parts.append(vectors[-seen % every :: every].float())
            seen += len(vectors)
            if seen // every * vectors.shape[1] > MOST_VALUES:
                self.parts, every = [torch.cat(self.parts)[::2].clone()], 2 * every

    def scores(self, vectors: Tensor) -> Scores:
        found = [torch.cdist(vectors.double(), part.double()).amin(1) for part in self.parts if len(part)]
        return {"nearest": torch.stack(found).amin(0)} if found else {}

    def __reduce__(self) -> Any:
        return Neighbours, ()


def ood_by_name(ood: Any) -> dict[str, Any]:
    """Name the OOD sets, which may be one set, a list or a dictionary."""
    if not isinstance(ood, Mapping):
        several = isinstance(ood, list | tuple) and not is_data(ood)
        sets = list(ood) if several else [] if ood is None else [ood]
        names = ["ood"] if len(sets) == 1 else [f"ood_{n + 1}" for n in range(len(sets))]
        ood = {
            Path(s).stem if isinstance(s, str | Path) else name: s
            for name, s in zip(names, sets, strict=True)
        }
        require(len(ood) == len(sets), "Two OOD files have one name. Give a dictionary by name.")
    odd = [name for name in map(str, ood) if name in RESERVED_NAMES[:3] or not name or "/" in name]
    require(not odd, f"An OOD set cannot be called {listed(odd)}. Rename it.")
    return {str(name): inputs for name, inputs in ood.items()}


def summary(scorer: Scorer) -> dict[str, Any]:
    """Sum up a served model's test: a run's metrics, the shares that are flagged, and the verdicts."""
    sets, metrics = scorer.sets(), dict(scorer.metrics())
    description, calibration = scorer.sampler.description, scorer.sampler.calibration
    for name, scores in sets.items():
        flagged = is_flagged(scores, calibration.threshold)
        metrics[f"{name if name == 'test' else f'ood/{name}'}/flagged"] = float(flagged.mean())
    metrics |= deferral_metrics(sets["test"], calibration.threshold, calibration.posthoc)
    if "own_nll" in (test := sets["test"]):
        metrics["test/own_nll"] = float(test["own_nll"].mean())
        error = expected_calibration_error(test["own_confidence"], test["own_correct"])
        metrics["test/own_ece"] = float(error)
    facts = {"task": description.task, "outputs": description.outputs, "train_size": description.size}
    metrics = facts | {"test_size": len(test["total"])} | metrics  # type: ignore[assignment]
    checks = Grid.of(pd.DataFrame([metrics | {"parameters": 0, "seed": 0}])).checks()
    return metrics | {"verdicts": {name: checks[name].verdict for name in OF_ONE_MODEL}}
