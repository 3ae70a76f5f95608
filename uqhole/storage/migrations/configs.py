"""Lifting the configs of earlier releases, and the import paths by which they named classes."""

from typing import Any

from uqhole.storage.files import YAML_MARK

_ONE_CALL_METHODS = ("LangevinEnsemble", "InfiniteNetwork", "Estimator")
_RENAMED_SURROGATES = {"Ensemble": "EnsembleSurrogate", "GaussianProcess": "GPSurrogate"}
_MOVED = ("contract", "decisions", "experiment", "hole", "learning", "nn", "report", "serving")


def lift_class_path(path: str) -> str:
    """Return today's import path of a public class, which may be named by a module that has since moved."""
    if path.startswith("uqhole.bo."):
        module, _, name = path.removeprefix("uqhole.").rpartition(".")
        return f"uqhole.studies.{module}.{_RENAMED_SURROGATES.get(name, name)}"
    has_moved = path.startswith(tuple(f"uqhole.{package}." for package in _MOVED))
    return f"uqhole.{path.rpartition('.')[2]}" if has_moved else path


def lift_class_paths(options: Any) -> Any:
    """Lift every ``class_path`` in nested options."""
    if not isinstance(options, dict):
        return options
    lifted = {name: lift_class_paths(value) for name, value in options.items()}
    if isinstance(path := options.get("class_path"), str):
        lifted["class_path"] = lift_class_path(path)
    return lifted


def lift_config(options: dict[str, Any], text: str) -> dict[str, Any]:
    """Lift the ``options`` of a YAML file with this ``text``, if it is a run's ``config.yaml``."""
    is_run = all(isinstance(options.get(section), dict) for section in ("model", "data"))
    return lift_run_config(options) if is_run and text.split("\n")[0].strip() == f"{YAML_MARK} 1" else options


def lift_run_config(config: dict[str, Any]) -> dict[str, Any]:
    """Make a config of format 1 train on the same rows, and name no option that its method ignored."""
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
