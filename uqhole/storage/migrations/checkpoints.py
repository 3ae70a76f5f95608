"""Lifting a checkpoint of an earlier release."""

from copy import copy
from typing import Any

import torch

from uqhole.errors import notify
from uqhole.storage.files import FORMAT
from uqhole.storage.migrations import ADAPTER, METHOD, RUN
from uqhole.storage.migrations.configs import lift_class_paths, lift_run_config
from uqhole.storage.migrations.estimators import lift_estimator_states, lift_mended_estimator
from uqhole.storage.migrations.preparation import lift_preprocessing

_CALIBRATION = "uqhole_calibration"
_POSTERIOR = ("points", "explained", "units")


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
        "init_args": lift_class_paths(entry.get("init_args", {})),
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
    lift_estimator_states(lifted["state_dict"])
    if content.get(ADAPTER, {}).get("kind") == "estimator":
        lifted[ADAPTER] = lift_mended_estimator(content[ADAPTER])
    if run:
        lifted[RUN] = {
            "format": FORMAT,
            "config": lift_class_paths(run["config"]),
            "training": run["training"],
        }
    if content.get(ADAPTER, {}).get("kind") == "network":
        lifted[ADAPTER] = _lift_network(content[ADAPTER])
    return lifted


def _lift_network(state: dict[str, Any]) -> dict[str, Any]:
    """Split a mended network's one ``layout`` into its inputs, its outputs and its features."""
    old = state["layout"] | {"masks_padding": False}
    classes = (old["names"] or list(range(max(old["width"], 2)))) if old["classifies"] else None
    return state | {
        "inputs": {
            name: old[name] for name in ("shape", "is_tuple", "takes_ids", "columns", "masks_padding")
        },
        "outputs": {
            "width": old["width"],
            "task": "classification" if classes or old["has_labels"] else "regression",
            "are_probabilities": old["squashed"],
            "classes": classes,
            "targets": old["several"],
        },
        "features": old["tap"],
    }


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
        record = record | {"config": lift_run_config(record["config"]), "preprocessing": preprocessing}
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
