"""Sums up a BO study's runs as the content of ``findings.json``."""

import math
from typing import Any

import pandas as pd

from uqhole.metrics.calibration import LEVELS
from uqhole.studies.bo import resampling

CONDITION = ["acquisition", "recalibrate", "scale"]
PAIR = ["problem", "dim", "seed"]
AVERAGED = (
    "instant_regret",
    "total_regret",
    "calibration_error",
    "sharpness",
    "elpd",
    "noisy_instant_regret",
    "noisy_total_regret",
    "picked_regret",
)
COMPARED = ("instant_regret", "total_regret", "calibration_error", "elpd")


def _baseline(runs: pd.DataFrame) -> dict[str, Any]:
    """Choose the condition that the others are set against: the nearest to no intervention."""
    return {
        "acquisition": runs["acquisition"].iloc[0],
        "recalibrate": bool(runs["recalibrate"].all()),
        "scale": min(runs["scale"].tolist(), key=lambda c: abs(math.log(c))),
    }


def where(runs: pd.DataFrame, values: dict[str, Any]) -> pd.DataFrame:
    return runs[(runs[list(values)] == pd.Series(values)).all(axis=1)]


def _partners(runs: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Find for each run the other that has its problem and seed, or NaN."""
    return runs[PAIR].merge(others, how="left", on=PAIR).set_axis(runs.index)


def _row(runs: pd.DataFrame, family: pd.DataFrame, setting: dict[str, Any], baseline: dict[str, Any]) -> Any:
    units = runs["unit"]
    changed = [name for name in CONDITION if setting[name] != baseline[name]]
    words = {"acquisition": setting["acquisition"], "recalibrate": "recalibrated"}
    words["scale"] = f"c={setting['scale']:g}"
    row: dict[str, Any] = setting | {
        "label": ", ".join([setting["surrogate"], *(words[name] for name in changed)])
    }
    row |= {"runs": len(runs), "expected_error": runs["expected_error"].mean()}
    row |= {name: resampling.mean(runs[name], units) for name in AVERAGED}
    random = _partners(runs, where(family, setting | {"surrogate": "random"}))
    row["share_of_random"] = resampling.ratio(runs["instant_regret"], random["instant_regret"], units)
    # Each intervention is undone alone, and the run is set against its twin.
    row["effects"] = {}
    for name in changed:
        twins = _partners(runs, where(family, setting | {name: baseline[name]}))
        row["effects"][name] = {key: resampling.mean(runs[key] - twins[key], units) for key in COMPARED}
    return row


def _correlations(runs: pd.DataFrame) -> list[dict[str, Any]]:
    """Correlate instant regret with the calibration error at the last step, and before any search."""
    columns = ["instant_regret", "calibration_error", "initial_calibration_error"]
    runs = runs.dropna(subset=columns)
    own_means = runs.groupby(["problem", "dim", "surrogate"])[columns].transform("mean")
    scopes = [
        ("pooled", None, runs),
        *(("surrogate", name, rows) for name, rows in runs.groupby("surrogate", sort=False)),
        ("problem and surrogate", None, runs[columns] - own_means),
    ]
    return [
        {"within": scope, "surrogate": name, "runs": len(rows)}
        | {key: resampling.correlation(rows[columns[0]], rows[key], runs["unit"]) for key in columns[1:]}
        for scope, name, rows in scopes
        if len(rows)
    ]


def _curves(runs: pd.DataFrame, curves: pd.DataFrame) -> dict[str, resampling.Bootstrapped]:
    return {
        str(name): resampling.mean(curves.loc[rows.index], rows["unit"])
        for name, rows in runs[runs.index.isin(curves.index)].groupby("surrogate", sort=False)
    }


def _family(runs: pd.DataFrame, regret: pd.DataFrame, calibration: pd.DataFrame) -> dict[str, Any]:
    problems = runs.groupby(["problem", "dim"]).ngroup()
    several = problems.nunique() > 1
    runs = runs.assign(unit=problems if several else runs["seed"])
    baseline = _baseline(runs)
    plain, keys = where(runs, baseline), ["surrogate", *CONDITION]
    settings = runs[keys].drop_duplicates().to_dict("records")
    return {
        "problems": problems.nunique(),
        "seeds": runs["seed"].nunique(),
        "resampled": "problems" if several else "seeds",
        "baseline": baseline,
        "table": [_row(where(runs, setting), runs, setting, baseline) for setting in settings],
        "correlations": _correlations(plain),
        "regret_curves": _curves(plain, regret),
        "calibration_curves": _curves(plain, calibration),
    }


def find(results: pd.DataFrame, regret: pd.DataFrame, calibration: pd.DataFrame) -> dict[str, Any]:
    """Sum up runs, with their ``regret`` [runs, steps] and last ``calibration`` curves [runs, levels]."""
    done = results[results["status"] == "done"]
    return {
        "levels": LEVELS.tolist(),
        "families": {
            str(name): _family(runs, regret, calibration) for name, runs in done.groupby("family", sort=False)
        },
    }
