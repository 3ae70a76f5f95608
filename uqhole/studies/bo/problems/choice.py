"""Builds the problems that a study file names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uqhole.errors import require, suggestion
from uqhole.runs.jobs.axes import check_axis, check_keys
from uqhole.studies.bo.entries import as_entry, check_whole
from uqhole.studies.bo.problems.base import Problem
from uqhole.studies.bo.problems.functions import MULTIMODAL, MultimodalProblem, SigOptProblem, UserFunction
from uqhole.studies.bo.problems.sigopt import FUNCTIONS
from uqhole.studies.bo.problems.tables import UserTable
from uqhole.studies.bo.problems.tuning import TuningTask

DIMS: dict[str, Sequence[int]] = {name: function.dims for name, function in FUNCTIONS.items()} | MULTIMODAL


def read_problems(entry: Any) -> list[Problem]:
    """Read an entry as one problem, or as one for each of a list of dimensions."""
    options = as_entry(entry, "A problem")
    if "table" in options:
        check_keys(options, ("table", "target", "maximise", "ignore", "log", "name"), "A table problem")
        path = Path(str(options["table"]))
        require("target" in options, f"Name the column of {path} to minimise, as in `target: loss`.")
        ignore, log = (_names(options.get(key, [])) for key in ("ignore", "log"))
        name = str(options.get("name", path.stem))
        return [UserTable(name, path, str(options["target"]), ignore, log, _sign(options))]
    if "function" in options:
        check_keys(options, ("function", "bounds", "maximise", "name"), "A function problem")
        function = str(options["function"])
        name = str(options.get("name", function.rpartition(".")[2]))
        return [UserFunction(name, function, options.get("bounds"), _sign(options))]
    require("name" in options, f"A problem needs a name, a table or a function, but has {options!r:.80}.")
    name = str(options.pop("name"))
    if name.casefold() == "mnist":
        check_keys(options, ("rows", "images", "validation"), "The problem mnist")
        for key, value in options.items():
            check_whole(value, 2, f"mnist's {key}")
        return [TuningTask(**options)]
    return _built_in(name, options)


def _built_in(name: str, options: dict[str, Any]) -> list[Problem]:
    name = {known.casefold(): known for known in DIMS}.get(name.casefold(), name)
    require(
        name in DIMS,
        f"There is no problem {name!r}.{suggestion(name, [*DIMS, 'mnist'])} "
        f"Choose from mnist, {', '.join(sorted(DIMS))}; or give a table or a function.",
    )
    check_keys(options, ("name", "dim"), f"The problem {name}")
    allowed = DIMS[name]
    dims = options.get("dim", allowed[0] if len(allowed) == 1 else None)
    dims = dims if isinstance(dims, list) else [dims]
    check_axis(dims, f"{name}'s dim")
    require(
        all(type(dim) is int and dim in allowed for dim in dims),
        f"{name} needs a dim from {list(allowed)}, as in {{name: {name}, dim: {allowed[-1]}}}.",
    )
    return [(SigOptProblem if name in FUNCTIONS else MultimodalProblem)(name, dim) for dim in dims]


def _names(value: Any) -> list[str]:
    return [str(name) for name in (value if isinstance(value, list) else [value])]


def _sign(options: dict[str, Any]) -> int:
    maximise = options.get("maximise", False)
    require(isinstance(maximise, bool), f"maximise must be true or false, not {maximise!r}.")
    return -1 if maximise else 1
