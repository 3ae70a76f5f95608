"""Torchmetrics over the pure functions. They keep a few numbers an example, never the samples."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from uqhole.metrics.summaries import UNCERTAINTIES, summarise_classification, summarise_detection
from uqhole.metrics.uncertainty import Scores, classification_scores


class ScoreTable(Metric):
    """Gathers named columns across batches and processes."""

    full_state_update = False
    is_differentiable = False

    def __init__(self, columns: Iterable[str], **options: Any) -> None:
        super().__init__(**options)
        self.columns = list(columns)
        for name in self.columns:
            self.add_state(f"column_{name}", default=[], dist_reduce_fx="cat")

    def append(self, scores: Scores) -> None:
        for name in self.columns:
            getattr(self, f"column_{name}").append(scores[name].detach())

    def table(self) -> Scores:
        return {name: dim_zero_cat(getattr(self, f"column_{name}")) for name in self.columns}


class UncertaintyMetrics(ScoreTable):
    """Measures accuracy, NLL, Brier score, ECE and the three uncertainties.

    ``update`` takes logits [samples, examples, classes] and labels [examples].
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(["label", "correct", "confidence", "nll", "brier", *UNCERTAINTIES], **options)

    def update(self, logits: Tensor, labels: Tensor) -> None:
        self.append(classification_scores(logits, labels))

    def compute(self) -> dict[str, Tensor]:
        return summarise_classification(self.table())


class OODMetrics(ScoreTable):
    """Measures the gap, AUROC, AUPR and FPR95 of epistemic uncertainty, and the baselines' AUROC.

    ``update`` takes logits [samples, examples, classes], and whether the examples are OOD:
    one flag for all, or one each.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(["ood", "max_softmax", "energy", *UNCERTAINTIES], **options)

    def update(self, logits: Tensor, ood: Tensor | bool) -> None:
        scores = classification_scores(logits)
        total = scores["total"]
        self.append({**scores, "ood": torch.as_tensor(ood).to(total).expand_as(total)})

    def compute(self) -> dict[str, Tensor]:
        table = self.table()
        ood = table["ood"].bool()
        familiar, unfamiliar = (
            {name: column[rows] for name, column in table.items()} for rows in (~ood, ood)
        )
        return summarise_detection(familiar, unfamiliar)
