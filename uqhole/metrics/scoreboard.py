"""Every example's scores, set by set, and the flat metrics that follow from them."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from uqhole.errors import require
from uqhole.metrics.panel import Panel
from uqhole.metrics.stateful import ExampleScores
from uqhole.metrics.summaries import summarise_detection, summarise_posthoc, summarise_shuffle
from uqhole.metrics.uncertainty import Scores

MOST_CLASSES = 100
"""Beyond this, class probabilities are not kept: they would outweigh all the other scores."""


def to_keep(scores: Scores) -> Scores:
    return {k: v for k, v in scores.items() if not k.endswith("probabilities") or v.shape[1] <= MOST_CLASSES}


def metrics_of(
    sets: dict[str, Scores],
    summarise: Callable[[Scores], dict[str, Tensor]],
    panels: dict[str, Scores] | None = None,
) -> dict[str, float]:
    """The flat keys of ``metrics.json``. Beside a test set, any other is an OOD set.

    With each set's panel, an OOD set gets its shuffled control too.
    """
    metrics: dict[str, float] = {}
    for name, scores in sets.items():
        if name != "test" and "test" in sets:
            summary = summarise_detection(sets["test"], scores)
            if panels:
                logits = (
                    (panels["test"]["samples"], panels[name]["samples"]) if "confidence" in scores else None
                )
                summary |= summarise_shuffle(summary, logits)
            name = f"ood/{name}"
        elif name == "predict":
            continue
        else:
            summary = summarise(scores)
        metrics |= {f"{name}/{key}": v.item() for key, v in (summary | summarise_posthoc(scores)).items()}
    return metrics


class Scoreboard(nn.Module):
    """A torchmetric for each set. The first scores after ``gathered`` begin a new evaluation."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList()
        self._panels = nn.ModuleList()
        self.panels: dict[str, Scores] = {}
        self._metrics: dict[str, float] = {}
        self.seen: Counter[str] = Counter()
        self._gathered: dict[str, Scores] | None = None

    def clear(self) -> None:
        del self.tables[:], self._panels[:]
        self.panels, self._metrics = {}, {}
        self.seen.clear()
        self._gathered = None

    def add(self, name: str, scores: Scores, rows: Tensor, count: int, samples: Tensor | None = None) -> None:
        """Keep the first ``count`` examples' scores, and a panel of any samples, by their ``rows``."""
        self._gathered = None
        if any(column.is_cpu for column in scores.values()):  # those in float64 have left an Apple GPU
            rows = rows.cpu()
        else:
            rows = rows.to(next(iter(scores.values())).device)
        scores = {key: column.to(rows.device) for key, column in to_keep(scores).items()} | {"row": rows}
        if name not in self.seen:
            self.tables.append(ExampleScores(scores).to(rows.device))
            self._panels.extend([] if samples is None else [Panel().to(rows.device)])
        self.seen[name] += len(rows)
        place = list(self.seen).index(name)
        self.tables[place].update({key: column[:count] for key, column in scores.items()})  # type: ignore[operator]
        if samples is not None:
            self._panels[place].update(samples[:, :count].to(rows.device), rows[:count])  # type: ignore[operator]

    def gathered(self) -> dict[str, Scores]:
        """Each set's scores from all processes, in its own order and on the CPU."""
        if self._gathered is None:
            sets, panels = (self._on_cpu(tables) for tables in (self.tables, self._panels))
            self.clear()
            self.panels = panels
            for name, scores in sets.items():
                require(
                    "total" not in scores or scores["total"].isfinite().all(),
                    f"The model's outputs on the {name} set are not finite, so its training diverged. "
                    "Lower model.optimizer.lr, or set trainer.gradient_clip_val.",
                )
            self._gathered = sets
        return self._gathered

    def metrics(self, summarise: Callable[[Scores], dict[str, Tensor]]) -> dict[str, float]:
        sets = self.gathered()
        self._metrics = self._metrics or metrics_of(sets, summarise, self.panels)
        return self._metrics

    def _on_cpu(self, tables: Any) -> dict[str, Scores]:
        return {
            name: {key: column.cpu() for key, column in table.gathered().items()}
            for name, table in zip(self.seen, tables, strict=False)
        }
