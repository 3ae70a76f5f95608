"""Lifting the results in a folder of an earlier release."""

from typing import Any

import pandas as pd

_NEWER_CHECKS = ("promise", "informative")


def lift_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    regresses = any(name.endswith("/rmse") for name in metrics) or metrics.get("outputs") == 1
    return (
        metrics if "task" in metrics else metrics | {"task": "regression" if regresses else "classification"}
    )


def lift_diagnosis(diagnosis: dict[str, Any]) -> dict[str, Any]:
    """Fill in what a variant lacks, as undecided or empty."""
    why = "These results are older than this check. Run their command again to get it."
    variants = {}
    for name, entry in diagnosis["variants"].items():
        absent = [check for check in _NEWER_CHECKS if check not in entry]
        variants[name] = (
            {"overconfidence": None, "collapsed": [], "remedies": [], **dict.fromkeys(absent, "undecided")}
            | entry
            | {
                "models": [{"label": f"{m['parameters']:,} parameters"} | m for m in entry["models"]],
                "findings": entry["findings"] | dict.fromkeys(absent, why),
                "offending": entry["offending"] | {check: [] for check in absent},
            }
        )
    return diagnosis | {"variants": variants}


def lift_comparison(table: pd.DataFrame, variants: dict[str, Any]) -> pd.DataFrame:
    if "promise" in table:
        return table
    table = table.drop(columns=list(table.filter(like="retention_")))  # it was taken seed by seed
    retentions = [variants[name]["retention"] for name in table["variant"]]
    return table.assign(**dict.fromkeys(_NEWER_CHECKS, "undecided"), retention=retentions)


def lift_answer(answer: dict[str, Any]) -> dict[str, Any]:
    return {
        "imports": [],
        "points": {"Answer": answer["answer"]},
        "split": "random",
        "coverage": None,
        "yardstick_name": "default forest",
    } | answer
