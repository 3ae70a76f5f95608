"""Every example's scores, set by set, and the flat metrics that follow from them."""

from collections import Counter
from collections.abc import Callable

from torch import Tensor, nn

from uqhole.errors import require
from uqhole.metrics.stateful import ExampleScores
from uqhole.metrics.summaries import summarise_detection, summarise_posthoc
from uqhole.metrics.uncertainty import Scores

MOST_CLASSES = 100
"""Beyond this, class probabilities are not kept: they would outweigh all the other scores."""


def to_keep(scores: Scores) -> Scores:
    return {k: v for k, v in scores.items() if not k.endswith("probabilities") or v.shape[1] <= MOST_CLASSES}


def metrics_of(sets: dict[str, Scores], summarise: Callable[[Scores], dict[str, Tensor]]) -> dict[str, float]:
    """The flat keys of ``metrics.json``. Beside a test set, any other is an OOD set."""
    metrics: dict[str, float] = {}
    for name, scores in sets.items():
        if name != "test" and "test" in sets:
            name, summary = f"ood/{name}", summarise_detection(sets["test"], scores)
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
        self.seen: Counter[str] = Counter()
        self._gathered: dict[str, Scores] | None = None

    def clear(self) -> None:
        del self.tables[:]
        self.seen.clear()
        self._gathered = None

    def add(self, name: str, scores: Scores, rows: Tensor, count: int) -> None:
        """Keep the first ``count`` examples' scores. ``rows`` are their places in the set."""
        self._gathered = None
        scores = to_keep(scores) | {"row": rows}
        if name not in self.seen:
            self.tables.append(ExampleScores(scores).to(rows.device))
        self.seen[name] += len(rows)
        table = self.tables[list(self.seen).index(name)]
        assert isinstance(table, ExampleScores)
        table.update({key: column[:count] for key, column in scores.items()})

    def gathered(self) -> dict[str, Scores]:
        """Each set's scores from all processes, in its own order and on the CPU."""
        if self._gathered is None:
            sets = {
                name: {key: column.cpu() for key, column in table.gathered().items()}  # type: ignore[operator]
                for name, table in zip(self.seen, self.tables, strict=True)
            }
            self.clear()
            for name, scores in sets.items():
                require(
                    "total" not in scores or scores["total"].isfinite().all(),
                    f"The model's outputs on the {name} set are not finite, so its training diverged. "
                    "Lower model.optimizer.lr, or set trainer.gradient_clip_val.",
                )
            self._gathered = sets
        return self._gathered
