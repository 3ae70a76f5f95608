"""Lifting what earlier releases stored to today's format. Each model keeps the predictions that it had."""

import math
from copy import copy
from typing import Any

import pandas as pd
import torch

from uqhole.errors import notify
from uqhole.storage.files import FORMAT, YAML_MARK

METHOD, RUN, ADAPTER = "uqhole_method", "uqhole", "uqhole_trained"
"""A checkpoint's own keys, which ``checkpoints.py`` describes."""

_CALIBRATION = "uqhole_calibration"
_ONE_CALL_METHODS = ("LangevinEnsemble", "InfiniteNetwork", "Estimator")
_POSTERIOR = ("points", "explained", "units")
_STYLE = ("decimal", "encoding", "columns", "day_first", "case_sensitive")
_NEWER_CHECKS = ("promise", "informative")
_FIRST_YEAR = 1976  # two-digit years were read as those within 50 years of the day


def lift_checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    """Bring a checkpoint of any release to today's layout."""
    record = content.get(RUN, content.get(METHOD))
    if not record or record["format"] == FORMAT:
        return content
    return _from_format_2(_from_format_1(content, record) if record["format"] == 1 else content)


def _from_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """Gather in one record what a run, a plain Trainer and ``Model.save`` each kept in its own place."""
    run, found, state = content.get(RUN), content[_CALIBRATION], content["state_dict"]
    old = run or content[METHOD]
    entry = run["config"]["model"] if run else old
    # A plain Trainer stores a DataModule's state under its class name.
    states = (
        s for s in content.values() if isinstance(s, dict) and s.keys() >= {"scaling", "targets", "table"}
    )
    preparation = run["preprocessing"] if run else next((lift_preprocessing(s, {}) for s in states), None)
    dtypes = {value.dtype for value in state.values() if isinstance(value, torch.Tensor)}
    dtypes = {state["stand_in"].dtype} if "stand_in" in state else dtypes
    record = {
        "format": FORMAT,
        "class_path": entry["class_path"],
        "init_args": entry.get("init_args", {}),
        "description": old["description"],
        "seed": run["config"]["seed_everything"] if run else old["seed"],
        "float64": torch.float64 in dtypes and torch.float32 not in dtypes,
        "calibration": {
            "threshold": found.get("served_threshold") or found["threshold"],
            "test_threshold": found["threshold"],
            "reference": found.get("references", {}).get("served"),
            "posthoc": old.get("posthoc"),
        },
        "likelihood": found["likelihood"],
        "ranges": found["ranges"],
        "preparation": preparation,
    }
    lifted = content | {METHOD: record, "state_dict": _without_stand_ins(state)}
    if run:
        lifted[RUN] = {"format": FORMAT, "config": run["config"], "training": run["training"]}
    return lifted


def _without_stand_ins(state: dict[str, Any]) -> dict[str, Any]:
    lifted = copy(state)  # with the versions that PyTorch keeps on it
    for key in (key for key in state if key.rpartition(".")[2] == "stand_in"):
        del lifted[key]
    return lifted


def _from_format_1(content: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    model = record["config"]["model"] if RUN in content else record
    if model.get("init_args", {}).get("class_weight"):
        notify(
            "This model was stored by uqhole 0.2, whose class weights also raised the probabilities of the "
            "rare classes. Fit it again for those of your data."
        )
    lifted: dict[str, Any] = content | {
        "state_dict": _lift_state(content["state_dict"]),
        _CALIBRATION: {"threshold": record.get("threshold"), "likelihood": {}, "ranges": None},
    }
    if (best := content.get("callbacks", {}).get("BestWeights")) and best.get("weights"):
        lifted["callbacks"] = content["callbacks"] | {
            "BestWeights": best | {"weights": _lift_state(best["weights"])}
        }
    if RUN in content:
        options = record["config"]["data"].get("init_args", {})
        preprocessing = lift_preprocessing(record["preprocessing"], options)
        record = record | {"config": _lift_run_config(record["config"]), "preprocessing": preprocessing}
        record["posthoc"] = _lift_posthoc(record.get("posthoc"))
    return lifted | {RUN if RUN in content else METHOD: record}


def _lift_state(state: dict[str, Any]) -> dict[str, Any]:
    lifted = copy(state)  # with the versions that PyTorch keeps on it
    for key, value in state.items():
        owner, _, name = key.rpartition(".")
        prefix = owner and f"{owner}."
        if name in _POSTERIOR and all(prefix + other in state for other in _POSTERIOR):
            lifted[f"{prefix}posterior.{name}"] = lifted.pop(key)
        elif name == "leaning":
            lifted[f"{prefix}log_class_weights"] = lifted.pop(key)
        elif (
            name == "_extra_state"
            and getattr(value, "dtype", None) == torch.uint8
            and bytes(value[:2]) == b"PK"
        ):
            lifted[key] = {"models": value, "frames": None, "classes": None, "reads_raw": False}
    return lifted


def _lift_posthoc(posthoc: dict[str, Any] | None) -> dict[str, Any] | None:
    if not posthoc:
        return None
    task = "regression" if posthoc["regression"] else "classification"
    return {name: value for name, value in posthoc.items() if name != "regression"} | {"task": task}


def lift_config(options: dict[str, Any], text: str) -> dict[str, Any]:
    """The ``options`` of a YAML file with this ``text``, if it is a run's ``config.yaml``."""
    is_run = all(isinstance(options.get(section), dict) for section in ("model", "data"))
    return (
        _lift_run_config(options) if is_run and text.split("\n")[0].strip() == f"{YAML_MARK} 1" else options
    )


def _lift_run_config(config: dict[str, Any]) -> dict[str, Any]:
    """So that it trains on the same rows, and names no option that its method ignored."""
    is_grouped = config["data"].get("init_args", {}).get("group")
    changes: dict[str, Any] = {"keep_extremes": True, "split": "group" if is_grouped else "random"}
    if str(config["model"].get("class_path")).endswith(_ONE_CALL_METHODS):
        changes["augment"] = None
    model = config["model"]
    if str(model.get("class_path")).endswith(".Estimator"):
        model = _with_arguments(model, {"prepared": True})
    return config | {"model": model, "data": _with_arguments(config["data"], changes)}


def _with_arguments(entry: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return entry | {"init_args": entry.get("init_args", {}) | changes}


def lift_preprocessing(state: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """A DataModule's state, which had these ``options``."""
    if state.get("format", 1) > 1:
        return state
    table = state["table"] and state["table"] | {"columns": _lift_columns(state["table"]["columns"])}
    categories = list(table["columns"]["categories"].values()) if table else []
    return {
        "format": FORMAT,
        "scaling": {"each": False} | state["scaling"] | {"ranges": _ranges(state["scaling"], categories)},
        "targets": state["targets"],
        "table": table,
        "resizing": state.get("resizing", [224 if options.get("encoder") else 32, "bilinear"]),
        "style": {name: options[name] for name in _STYLE if name in options},
        "encoder": options.get("encoder"),
        # Version 0.1 let copies fall on both sides, and another split would test on rows that it trained on.
        "splits_copies": "provenance" not in state,
        "provenance": state.get("provenance"),
    }


def _lift_columns(columns: dict[str, Any]) -> dict[str, Any]:
    calendar = {"first_year": _FIRST_YEAR, "zone": "UTC"}
    lacking: dict[str, Any] = {"order": [], "header": [], "marks": {}, "coded_target": False, "durations": []}
    lacking |= {"titles": {}, "types": {}, "spellings": {}}
    return (
        lacking
        | columns
        | {
            "dates": {
                name: calendar | {"day_first": first} for name, first in columns.get("dates", {}).items()
            },
            "exact": list(columns["categories"]) if columns.get("exact") else [],
        }
    )


def _ranges(scaling: dict[str, Any], categories: list[list[str]]) -> dict[str, Any] | None:
    """As far as the means and standard deviations tell them. Whether training had gaps is not known."""
    means, stds = scaling["mean"], scaling["std"]
    if scaling["pixels"]:
        return None
    reach = max(8, math.sqrt(2 * len(means)))
    if not any(means) and set(stds) <= {1}:  # it was not standardised
        reach = math.inf
    if len(scaling["raw_shape"]) == 3:  # one range for an image, whose brightest pixels stand far out
        means, stds, reach = [sum(means) / len(means)], [max(stds) + max(means) - min(means)], 10 * reach
    # In a column of mostly zeros, the usual other value is the mean square over the mean.
    sparse = [median == 0 and mean != 0 for median, mean in zip(scaling["fill"] or means, means, strict=True)]
    units = [max(s, (s**2 + m**2) / abs(m)) if z else s for m, s, z in zip(means, stds, sparse, strict=True)]
    return {
        "lower": [mean - reach * unit for mean, unit in zip(means, units, strict=True)],
        "upper": [mean + reach * unit for mean, unit in zip(means, units, strict=True)],
        "low": means,
        "high": means,
        "gaps": [True] * len(means),
        "categories": [[True] * len(values) for values in categories],
        "gap_codes": [values.index("") if "" in values else -1 for values in categories],
    }


def lift_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    regresses = any(name.endswith("/rmse") for name in metrics) or metrics.get("outputs") == 1
    return (
        metrics if "task" in metrics else metrics | {"task": "regression" if regresses else "classification"}
    )


def lift_diagnosis(diagnosis: dict[str, Any]) -> dict[str, Any]:
    """With what an entry lacks as undecided or empty."""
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
