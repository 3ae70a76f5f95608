"""Every example's scores, set by set, as an evaluation gathers them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from uqhole.core.processes import from_each
from uqhole.errors import require
from uqhole.metrics.flat import metrics_of, to_keep
from uqhole.metrics.panel import first_in_line, panel_room
from uqhole.metrics.uncertainty import Scores


class ScoreRows:
    """Collects a set's columns, batch by batch. Its ``row`` column has each example's index in the set."""

    def __init__(self) -> None:
        self.parts: list[Scores] = []

    def append(self, scores: Scores) -> None:
        self.parts.append({name: column.detach() for name, column in scores.items()})

    def table(self) -> Scores:
        return {name: torch.cat([part[name] for part in self.parts]) for name in self.parts[0]}

    def gathered(self) -> Scores:
        table = self.table()
        kept = self._kept(table)
        return {name: column[kept.to(column.device)] for name, column in table.items()}

    def _kept(self, table: Scores) -> Tensor:
        return table["row"].argsort()


class SamplePanel(ScoreRows):
    """Keeps a bounded ``row`` [examples], and ``samples`` [examples, samples, outputs]."""

    def update(self, samples: Tensor, rows: Tensor) -> None:
        self.append({"row": rows, "samples": samples.transpose(0, 1)})
        if sum(len(part["row"]) for part in self.parts) > 1.5 * panel_room(samples.transpose(0, 1)):
            self.parts = [self.gathered()]

    def _kept(self, table: Scores) -> Tensor:
        return first_in_line(table["row"], panel_room(table["samples"]))


class Scoreboard:
    """Holds a table and a panel for each set. The first scores after ``gathered`` begin a new evaluation."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._scores: dict[str, ScoreRows] = defaultdict(ScoreRows)
        self._samples: dict[str, SamplePanel] = defaultdict(SamplePanel)
        self.panels: dict[str, Scores] = {}
        self._metrics: dict[str, float] = {}
        self.seen: Counter[str] = Counter()
        self._gathered: dict[str, Scores] | None = None

    def add(self, name: str, scores: Scores, rows: Tensor, count: int, samples: Tensor | None = None) -> None:
        """Keep the first ``count`` examples' scores, and a panel of any samples, by their ``rows``."""
        self._gathered = None
        self.seen[name] += len(rows)
        columns = to_keep(scores) | {"row": rows}
        self._scores[name].append({key: column[:count] for key, column in columns.items()})
        if samples is not None:
            self._samples[name].update(samples[:, :count], rows[:count])

    def gathered(self) -> dict[str, Scores]:
        """Return each set's scores in its own order and on the CPU, from all processes that are sharing."""
        if self._gathered is None:
            sets, panels = _joined(self._scores, ScoreRows), _joined(self._samples, SamplePanel)
            self.clear()
            self.panels = panels
            for name, scores in sets.items():
                require(
                    scores["total"].isfinite().all(),
                    f"The model's outputs on the {name} set are not finite, so its training diverged. "
                    "Lower model.optimizer.lr, or set trainer.gradient_clip_val.",
                )
            if (panel := panels.get("test")) and panel["samples"].shape[
                1
            ] == 1:  # the promise of any closed form
                panel["epistemic"] = sets["test"]["epistemic"][
                    torch.searchsorted(sets["test"]["row"], panel["row"])
                ]
            self._gathered = sets
        return self._gathered

    def metrics(self, summarise: Callable[[Scores], dict[str, Tensor]]) -> dict[str, float]:
        sets = self.gathered()
        self._metrics = self._metrics or metrics_of(sets, summarise, self.panels)
        return self._metrics


def _joined(tables: Mapping[str, ScoreRows], kind: type[ScoreRows]) -> dict[str, Scores]:
    local = {name: {k: column.cpu() for k, column in table.table().items()} for name, table in tables.items()}
    whole: dict[str, ScoreRows] = defaultdict(kind)
    for sets in from_each(local):
        for name, scores in sets.items():
            whole[name].append(scores)
    return {name: table.gathered() for name, table in whole.items()}
