"""``uqhole fit``, ``validate``, ``test`` and ``predict``."""

import math
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from uqhole.experiment.launch import launch
from uqhole.experiment.run import Command
from uqhole.experiment.settings import from_flags
from uqhole.experiment.trainer import is_first_process


def _tables(metrics: dict[str, Any]) -> list[Table]:
    """The labelled set's metrics, and the OOD sets' side by side."""
    groups: dict[bool, dict[str, dict[str, float]]] = {}
    for key, value in metrics.items():
        if key.startswith(("val/", "test/", "ood/")):
            where, _, metric = key.rpartition("/")
            groups.setdefault(key.startswith("ood/"), {}).setdefault(where, {})[metric] = value
    tables = []
    for sets in groups.values():
        table = Table("metric", box=box.SIMPLE_HEAD)
        for name in sets:
            table.add_column(name, justify="right", overflow="fold")
        for metric in next(iter(sets.values())):
            values = (column[metric] for column in sets.values())
            table.add_row(metric, *("undefined" if math.isnan(value) else f"{value:.4f}" for value in values))
        tables.append(table)
    return tables


def main(command: Command, flags: list[str]) -> int:
    folder, metrics = launch(command, *from_flags(flags))
    if is_first_process():
        console = Console(markup=False, highlight=False, emoji=False)
        console.print(
            f"\n{metrics['method']}: {metrics['samples']} samples, "
            f"{metrics['parameters']:,} parameters a network, {metrics['train_size']:,} training examples",
            soft_wrap=True,
        )
        for table in _tables(metrics):
            console.print(table)
        console.print(f"Results are in {folder}", soft_wrap=True)
    return 0
