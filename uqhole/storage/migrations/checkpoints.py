"""Lifting a checkpoint of an earlier release."""

import re
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import torch

from uqhole.errors import notify
from uqhole.storage.files import FORMAT
from uqhole.storage.migrations import ADAPTER, METHOD, RUN
from uqhole.storage.migrations.configs import lift_class_paths, lift_run_config
from uqhole.storage.migrations.estimators import lift_estimator_state, lift_mended_estimator
from uqhole.storage.migrations.preparation import lift_preprocessing

_CALIBRATION = "uqhole_calibration"
_LEVEL = re.compile(r"(.*likelihood\.)parts\.\d+\.(levels\.\d+)")
_SCALARS = ("step", "eta", "mu", "mu_product")  # an optimiser has one of each for a whole parameter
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
        "likelihood": _joined_parts(found["likelihood"]),
        "ranges": found["ranges"],
        "preparation": preparation,
    }
    # The two methods that mend bent a classifier's probabilities, and `mend` itself did not.
    is_bent = not (ADAPTER in content or old["description"].get("target_scale"))
    is_bent &= not entry["class_path"].endswith(".GaussianProcess")
    lifted = _with_states(content, partial(_state_from_format_2, is_bent=is_bent)) | {METHOD: record}
    if levels := sum(key.startswith("likelihood.parts.") for key in state):
        optimisers, targets = content.get("optimizer_states", ()), old["description"]["outputs"]
        if optimisers and "stand_in" not in state and not record["init_args"].get("mends"):
            lifted["optimizer_states"] = [_joined_levels(each, levels, targets) for each in optimisers]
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


def _with_states(content: dict[str, Any], lift: Callable[..., dict[str, Any]]) -> dict[str, Any]:
    """Lift the ``state_dict``, and that of the best weights if a run kept one."""
    lifted = content | {"state_dict": lift(content["state_dict"])}
    if (best := content.get("callbacks", {}).get("BestWeights")) and best.get("weights"):
        lifted["callbacks"] = content["callbacks"] | {
            "BestWeights": best | {"weights": lift(best["weights"])}
        }
    return lifted


def _state_from_format_2(state: dict[str, Any], is_bent: bool) -> dict[str, Any]:
    """Drop the stand-ins, mark each mend that ``is_bent``, lift estimators, and join the noise levels."""
    lifted = copy(state)  # with the versions that PyTorch keeps on it
    for key, value in state.items():
        if key.rpartition(".")[2] == "stand_in":
            del lifted[key]
        elif is_bent and re.search(r"posterior\.(\d+\.)?gain$", key):
            lifted[key.removesuffix("gain") + "bent"] = torch.zeros_like(value)
        elif isinstance(value, dict) and "reads_raw" in value:
            lifted[key] = lift_estimator_state(value)
        elif level := _LEVEL.fullmatch(key):
            name = "".join(level.groups())
            lifted[name] = torch.cat([lifted.get(name, value.new_zeros(0)), lifted.pop(key)[None]])
        if key.endswith("spread") and (prefix := key.removesuffix("spread")) + "amplitude" in state:
            _lift_posterior(lifted, prefix)
    return lifted


def _lift_posterior(state: dict[str, Any], prefix: str) -> None:
    """Multiply out what scaled a Gaussian process's variance, whose numbers are stored as their bits."""
    gain, spread, temperature, amplitude = (
        state[prefix + name].view(torch.float64) for name in ("gain", "spread", "temperature", "amplitude")
    )
    has_classes = state[f"{prefix}coefficients"].shape[1] > 1
    variance = (gain.square() * spread * temperature.square() if has_classes else 1) * amplitude
    state[f"{prefix}prior_variance"] = variance.view(torch.int64)
    state[f"{prefix}kept_variance"] = torch.zeros_like(state.pop(f"{prefix}spread"))


def _joined_parts(calibration: dict[str, Any]) -> dict[str, Any]:
    parts = calibration.get("parts")
    return {name: [part[name] for part in parts] for name in parts[0]} if parts else calibration


def _joined_levels(optimiser: dict[str, Any], levels: int, targets: int) -> dict[str, Any]:
    """Join an optimiser's state for the noise levels, which were its last parameters, target by target."""
    *groups, last = optimiser["param_groups"]
    indices, networks, state = last["params"][-levels:], levels // targets, dict(optimiser["state"])
    for network in range(networks):
        each = [state.pop(index, {}) for index in indices[network::networks]]
        state[indices[network]] = {
            name: value if name in _SCALARS or value is None else torch.stack([part[name] for part in each])
            for name, value in each[0].items()
        }
    kept = last | {"params": last["params"][: networks - levels]}
    return optimiser | {"state": state, "param_groups": [*groups, kept]}


def _from_format_1(content: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    model = record["config"]["model"] if RUN in content else record
    if model.get("init_args", {}).get("class_weight"):
        notify(
            "This model was stored by uqhole 0.2, whose class weights also raised the probabilities of the "
            "rare classes. Fit it again for those of your data."
        )
    lifted = _with_states(content, _state_from_format_1)
    lifted[_CALIBRATION] = {"threshold": record.get("threshold"), "likelihood": {}, "ranges": None}
    if RUN in content:
        options = record["config"]["data"].get("init_args", {})
        preprocessing = lift_preprocessing(record["preprocessing"], options)
        record = record | {"config": lift_run_config(record["config"]), "preprocessing": preprocessing}
        record["posthoc"] = _lift_posthoc(record.get("posthoc"))
    return lifted | {RUN if RUN in content else METHOD: record}


def _state_from_format_1(state: dict[str, Any]) -> dict[str, Any]:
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
