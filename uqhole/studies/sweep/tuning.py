"""Chooses each variant's options among those under a sweep's ``tune``, on validation data alone."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from uqhole.config.settings import Settings, flatten, merge
from uqhole.errors import notify, require
from uqhole.studies.sweep.cells import Cell
from uqhole.studies.sweep.plan import has_option, plan
from uqhole.studies.sweep.spec import Sweep

# A trial needs only the validation rows' NLL, and may fit no temperature or limit to them.
ON_VALIDATION: Settings = {
    "data.test_on_validation": True,
    "data.ood_noise": None,
    "data.ood_rotation": None,
    "data.ood_corruptions": None,
    "data.ood_shuffle": False,
    "conformal_coverage": None,
    "conformal_per_class": False,
    "temperature_scaling": False,
    "max_error": None,
    "error_tolerance": None,
}


def tunable(sweep: Sweep) -> dict[str, list[str]]:
    """List for each option the variants that have it, and do not set it themselves."""
    found = {
        option: [
            name
            for name, own in sweep.variants.items()
            if option not in own and has_option(merge(sweep.base, own), option)
        ]
        for option in sweep.tune
    }
    for option, names in found.items():
        if not names:
            notify(f"{option} is not tuned, since every variant either sets it or lacks it.")
    return {option: names for option, names in found.items() if names}


def trials(sweep: Sweep, option: str, names: list[str]) -> list[Cell]:
    """Plan one cell for each variant and value, at the grid's last point and with the first seed."""
    grid = {key: values[-1:] for key, values in sweep.grid.items()} | {option: sweep.tune[option]}
    variants = {name: sweep.variants[name] | ON_VALIDATION for name in names}
    return plan(replace(sweep, variants=variants, grid=grid, seeds=sweep.seeds[:1], reference=None))


def tuned(sweep: Sweep, run: Callable[[list[Cell]], pd.DataFrame]) -> tuple[Sweep, pd.DataFrame]:
    """Settle one option after another by the validation NLL. Returns the sweep, and a row for each trial."""
    rows: list[dict[str, Any]] = []
    for option, names in tunable(sweep).items():
        cells, variants = trials(sweep, option, names), dict(sweep.variants)
        losses = run(cells).reindex(columns=["test/nll"])["test/nll"].astype(float).fillna(math.inf)
        for name in names:
            own = [(loss, cell) for loss, cell in zip(losses, cells, strict=True) if cell.variant == name]
            require(
                min(loss for loss, _ in own) < math.inf,
                f"Every trial of {option} failed for {name!r}. To see why, set it in that variant.",
            )
            best = min(own, key=lambda trial: trial[0])[1]
            variants[name] = variants[name] | flatten({option: best.point[option]})
            rows += [
                {
                    "variant": name,
                    "option": option,
                    "value": cell.point[option],
                    "nll": loss,
                    "chosen": cell is best,
                }
                for loss, cell in own
            ]
        sweep = replace(sweep, variants=variants)
    return sweep, pd.DataFrame(rows)
