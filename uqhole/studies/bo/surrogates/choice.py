"""Builds the surrogate that a study file or an optimiser names."""

import inspect
import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import uqhole
from uqhole.config.naming import from_plain, is_named, to_plain
from uqhole.config.plugins import import_class, options_of, registered
from uqhole.errors import UserError, require, suggestion
from uqhole.runs.jobs.axes import check_keys
from uqhole.studies.bo.entries import as_entry
from uqhole.studies.bo.surrogates.base import Surrogate

BUILT_IN = {
    "gp": "gp.GPSurrogate",
    "forest": "forest.Forest",
    "ensemble": "ensemble.EnsembleSurrogate",
    "bnn": "bnn.BayesianNetwork",
    "random": "random_search.RandomSearch",
}


@dataclass(frozen=True)
class SurrogateChoice:
    """Names a surrogate: ``name`` in the results, and ``class_path`` as a short name or an import."""

    name: str
    class_path: str
    init_args: dict[str, Any]

    @classmethod
    def of(cls, entry: Any) -> "SurrogateChoice":
        """Read a name, a mapping or a method, and check it by building one."""
        if hasattr(entry, "given_arguments") or inspect.isclass(entry):  # a method, or its class
            entry = to_plain(entry, exact=True)
            require(
                is_named(entry),
                "The surrogate holds a lambda or a local class. Define it at the top level of a module.",
            )
        options = as_entry(entry, "A surrogate")
        check_keys(options, ("name", "class_path", "init_args"), "A surrogate")
        path: Any = options.get("class_path", options.get("name"))
        require(isinstance(path, str), "A surrogate needs a name, such as gp, or a class_path.")
        arguments = options.get("init_args") or {}
        require(isinstance(arguments, dict), f"The init_args of {path} must map options to values.")
        try:
            arguments = json.loads(json.dumps(arguments))
        except TypeError as error:
            raise UserError(f"The init_args of {path} must be plain values: {error}.") from error
        name = options.get("name", path if "class_path" not in options else path.rpartition(".")[2])
        choice = cls(str(name), path, arguments)
        choice.build()
        return choice

    @property
    def import_path(self) -> str:
        known = {name: f"uqhole.{name}" for name in uqhole.__all__ if name[0].isupper()}  # type: ignore[attr-defined]
        known |= registered() | {
            name: f"uqhole.studies.bo.surrogates.{path}" for name, path in BUILT_IN.items()
        }
        require(
            "." in self.class_path or self.class_path in known,
            f"There is no surrogate {self.class_path!r}.{suggestion(self.class_path, known)} Choose from "
            f"{', '.join(BUILT_IN)}, name a method such as GaussianProcess, "
            "or give your own class's import path as class_path.",
        )
        return known.get(self.class_path, self.class_path)

    def build(self) -> Surrogate:
        found = import_class(self.import_path)
        is_method = hasattr(found, "capabilities")
        require(
            inspect.isclass(found) and (is_method or issubclass(found, Surrogate)),
            f"{self.class_path} is not a surrogate. Make it a subclass of uqhole.Surrogate, or a method.",
        )
        try:
            return self._of_method(found) if is_method else found(**self.init_args)
        except (TypeError, UserError) as error:
            options = ", ".join(options_of(found)) or "no option"
            raise UserError(
                f"The surrogate {self.name} cannot be built: {str(error).rstrip('.')}. It takes {options}."
            ) from error

    def _of_method(self, method: Any) -> Surrogate:
        from uqhole.studies.bo.surrogates.method import MethodSurrogate  # which imports Lightning

        options = from_plain(self.init_args)
        training = {"max_epochs": options.pop("max_epochs")} if "max_epochs" in options else {}
        if "keep_rows" in options_of(method):  # the model is never stored, so it may as well be exact
            options["keep_rows"] = True
        return MethodSurrogate(partial(method, **options), **training)
