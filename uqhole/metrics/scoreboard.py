"""Every example's scores, set by set, as an evaluation gathers them."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from uqhole.errors import require
from uqhole.metrics.flat import metrics_of, to_keep
from uqhole.metrics.panel import first_in_line, panel_room
from uqhole.metrics.stateful import ExampleScores, ScoreTable
from uqhole.metrics.uncertainty import Scores


class Panel(ScoreTable):
    """``row`` [examples], and ``samples`` [examples, samples, outputs] as ``samples.npz`` has them."""

    def __init__(self, **options: Any) -> None:
        super().__init__(["row", "samples"], **options)

    def update(self, samples: Tensor, rows: Tensor) -> None:
        self.append({"row": rows, "samples": samples.transpose(0, 1)})
        if sum(map(len, self.metric_state["column_row"])) > 1.5 * panel_room(samples.transpose(0, 1)):
            for name, column in self._thinned().items():
                setattr(self, f"column_{name}", [column])

    def _thinned(self) -> Scores:
        table = self.table()
        kept = first_in_line(table["row"], panel_room(table["samples"]))
        return {name: column[kept.to(column.device)] for name, column in table.items()}

    def compute(self) -> Scores:
        return self._thinned()

    def gathered(self) -> Scores:
        with self.sync_context():
            return self._thinned()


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
                    "total" not in scores or name == "predict" or scores["total"].isfinite().all(),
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
