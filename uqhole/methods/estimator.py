"""Any scikit-learn classifier or regressor as a method."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn import ensemble
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor

from uqhole.adapters.base import SMALLEST_PROBABILITY
from uqhole.adapters.chunks import Observed
from uqhole.adapters.frames import Frames, fit_in_some_form, numbers_of
from uqhole.adapters.libraries import adapter_for
from uqhole.adapters.schema import taken
from uqhole.config.naming import from_plain, is_estimator
from uqhole.config.plugins import import_class
from uqhole.config.trust import belongs_to
from uqhole.core.description import DataDescription, Task
from uqhole.core.inputs import Inputs, mapped, prepared
from uqhole.core.seeds import derive_seed
from uqhole.errors import listed, notify, require
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.base import ClassWeight
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.methods.base.fitted import FittedMethod
from uqhole.methods.base.resampling import Resample, resample
from uqhole.metrics.uncertainty import log_mean_of
from uqhole.model.capabilities import Capabilities
from uqhole.storage.estimators import dump_estimators, is_packed, load_estimators
from uqhole.storage.records import records_in

BAGGED = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.BaggingClassifier,
    ensemble.BaggingRegressor,
)
_VERBOSITY = {"verbose", "verbosity", "silent", "logging_level"}
NOISE_EXAMPLES = 2000
NOISE_LEVELS = np.geomspace(1e-3, 3, 60)


class Estimator(FittedMethod):
    """A scikit-learn model. A bagged one's samples are its members; any other is refitted on resamples.

    Args:
        estimator: A classifier or regressor, which is copied and not itself fitted. By default a random
            forest, whose options a dictionary sets.
        members: How many times a model that is not bagged is fitted, each to a resample.
        prepared: Give it the standardised inputs that a network gets, and not the data as it was read.
        shape: The shape of one input. By default read from the data.
        classes: The number of classes. By default read from the data.
        task: By default the estimator's.
        class_weight: How much each class counts in the prediction: ``balanced``, or a number a class.
        keep_rows: Store the fitted models even if they hold training rows or rare texts, as nearest
            neighbours do. Otherwise a checkpoint leaves such models out, and cannot predict.
    """

    capabilities = Capabilities(exports=False)
    untyped_options = ("estimator",)
    is_random = False
    usual: ClassVar[tuple[Any, Any]] = ensemble.RandomForestClassifier, ensemble.RandomForestRegressor

    def __init__(
        self,
        estimator: BaseEstimator | dict[str, Any] | None = None,
        members: int = 10,
        shape: Sequence[int] | None = None,
        classes: int | None = None,
        task: Task | None = None,
        class_weight: ClassWeight = None,
        prepared: bool = False,
        keep_rows: bool = False,
    ) -> None:
        estimator = _instance(estimator)
        task = task or (_task_of(estimator) if is_estimator(estimator) else None)
        super().__init__(shape, classes, task)
        self.estimator, self.members, self.class_weight = estimator, members, class_weight
        self.takes_raw, self.keep_rows = not prepared, keep_rows
        self.keeps_trend = isinstance(estimator, FrozenEstimator) or getattr(estimator, "keeps_trend", False)
        self.withheld = ""  # what the models hold, if that keeps them out of a checkpoint
        self.models: list[Any] = []
        self.pools = False  # whether a mend surrounds the mean of the samples, and not one model
        self.frames: Frames | None = None  # None if it was fitted to prepared inputs and targets
        self.classes: list[Any] | None = None

    def build(self, description: DataDescription, seed: int = 0) -> None:
        regression = not LIKELIHOODS[description.task].has_classes
        usual = self.usual[regression]
        self.template: Any = self.estimator
        if self.estimator is None or isinstance(self.estimator, dict):
            unknown = set(self.estimator or ()) - set(usual().get_params())
            require(
                not unknown, f"model.estimator is a {usual.__name__}, which has no option {listed(unknown)}."
            )
            self.template = usual(**self.estimator or {})
        name, kind = type(self.template).__name__, "regressor" if regression else "classifier"
        require(
            is_estimator(self.template) and _task_of(self.template) == description.task,
            f"The task is {description.task}, but model.estimator, {name}, is no scikit-learn {kind}. "
            "Choose one that is, or set the task.",
        )
        require(self.members > 0, f"model.members must be at least 1, not {self.members}.")
        super().build(description, seed)

    def fit(self, x: Inputs, y: Tensor) -> None:
        assert self.training_data
        targets, parts = y.cpu().numpy(), (self.template, *_parts_of(self.template))
        is_xgboost = any(type(part).__module__.startswith("xgboost") for part in parts)
        is_numbered = self.likelihood.has_classes and is_xgboost  # which takes no other labels
        labels = self.training_data.given_labels() if self.takes_raw and not is_numbered else targets
        if self.likelihood.has_classes:
            known = dict(zip(targets.tolist(), labels.tolist(), strict=True))
            self.classes = [known.get(place) for place in range(self.outputs)]

        def fit_as(frames: Frames) -> list[np.ndarray]:
            self.frames = frames if self.takes_raw else None
            self.models, drawn = self._fitted(x, labels)
            self._samples(self.models[:1], mapped(lambda part: part[:100], x))  # some refuse dates only now
            return drawn

        takes_text = _takes_text(self.template, self.training_data.table)
        frames, drawn = fit_in_some_form(
            fit_as, x if self.takes_raw else prepared(x), self.training_data.table, takes_text
        )
        if frames.form == "numbers" and frames.choices(takes_text)[0].form != "numbers":
            notify(
                f"{type(self.template).__name__} cannot take the data as it is, so gaps are filled with the "
                "median, dates become what recurs in them, and categories become a column each, "
                "after the others."
            )
        self.withheld, self.pools = "", len(self.models) > 1
        if not self.keep_rows:
            self.withheld = records_in(
                self.models, self._rows(x), lambda rows: [own.predict(rows) for own in self.models]
            )
        if isinstance(self.likelihood, Gaussian):
            self.likelihood.set_noise(torch.tensor(self._noise(x, labels, targets, drawn)))

    def sample(self, x: Inputs) -> Tensor:
        require(self.models, "This Estimator is not trained. Fit it, or give a ckpt_path.")
        return torch.from_numpy(self._samples(self.models, x)).to(prepared(x))

    def observed(self, x: Inputs) -> Observed:
        """Read the fitted model as ``mend`` does: the prepared inputs, its outputs and its own prediction.

        Quantities are in the user's units, and a class is its place. Several models are averaged.
        """
        require(self.models, "This Estimator is not trained. Fit it, or give a ckpt_path.")
        has_classes, (mean, std) = self.likelihood.has_classes, self.description.target_scale or (0, 1)
        if self.pools or not has_classes:
            samples = torch.from_numpy(self._samples(self.models, x))
            outputs = log_mean_of(samples) if has_classes else samples.mean(0) * std + mean
            prediction = outputs.argmax(1) if has_classes else outputs[:, 0]
        else:
            library = adapter_for(self.models[0])
            (logits, prediction, *_), places = library(self._rows(x)), self._places(library.classes)
            outputs = logits.new_full((len(logits), self.outputs), math.log(SMALLEST_PROBABILITY))
            outputs[:, places], prediction = logits, torch.tensor(places)[prediction]
        return Observed(prepared(x), outputs, prediction)  # on the CPU, since some devices lack float64

    def _rows(self, x: Inputs) -> Any:
        return self.frames.rows(x) if self.frames else numbers_of(x, reads_raw=False)

    def _codes(self, x: Inputs) -> np.ndarray:
        """Return the codes of the columns of categories, as [rows, columns]."""
        frames = self.frames
        return numbers_of(x, bool(frames and frames.reads_raw))[:, list(frames.seen) if frames else []]

    def _fitted(self, x: Inputs, y: np.ndarray) -> tuple[list[Any], list[np.ndarray]]:
        """Return the fitted models, and the rows that each sample was trained on."""
        template, rows, everything = self.template, self._rows(x), np.arange(len(y))
        if isinstance(template, FrozenEstimator):
            return [template.estimator], [everything[:0]] * len(_members_of(template.estimator))
        if isinstance(template, BAGGED):
            model = self._fit_copy(rows, y, Resample(everything), 0)
            return [model], model.estimators_samples_
        if self.members == 1 or getattr(template, "varies_by_seed", False):
            drawn = [Resample(everything)] * self.members
        else:
            strata = y if self.likelihood.has_classes else np.zeros(len(y))  # so that each knows every class
            weighted = not _parts_of(template) and has_fit_parameter(template, "sample_weight")
            drawn = [resample(strata, self._codes(x), weighted, self.seed, k) for k in range(self.members)]
        return [self._fit_copy(rows, y, own, k) for k, own in enumerate(drawn)], [own.rows for own in drawn]

    def _fit_copy(self, rows: Any, y: np.ndarray, drawn: Resample, index: int) -> Any:
        model = unfitted(self.template)
        unset = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
        model.set_params(**dict.fromkeys(unset, derive_seed(self.seed, "estimator", index) % 2**31))
        for part in (model, *_parts_of(model)):
            _quieten(part)
        options = {} if drawn.weights is None else {"sample_weight": drawn.weights}
        return model.fit(taken(rows, drawn.rows), y[drawn.rows], **options)

    def _samples(self, models: list[Any], x: Inputs) -> np.ndarray:
        """Return log probabilities or standardised predictions, as [samples, examples, outputs]."""
        rows, samples = self._rows(x), []
        for model in models:
            bagged, members = isinstance(model, BAGGED), _members_of(model)
            own = np.asarray(rows) if bagged else rows  # as its members were fitted
            for place, library in enumerate(map(adapter_for, members)):
                seen = (
                    own[:, model.estimators_features_[place]]
                    if bagged and hasattr(model, "estimators_features_")
                    else own
                )
                if not self.likelihood.has_classes:
                    mean, std = self.likelihood.scale if self.frames else (0, 1)
                    samples.append((library.outputs(seen).numpy() - mean) / std)
                    continue
                # A bagged model's members know the classes by their places among its own.
                known = model.classes_[np.array(library.classes, int)].tolist() if bagged else library.classes
                probabilities = np.zeros((len(rows), self.outputs))
                probabilities[:, self._places(known)] = library.probabilities(seen)
                samples.append(np.log(probabilities.clip(SMALLEST_PROBABILITY)))
        return np.stack(samples)

    def _places(self, classes: Any) -> list[int]:
        if self.classes is None:
            return classes
        places = {str(label): place for place, label in enumerate(self.classes)}
        places |= {label: place for place, label in enumerate(self.classes)}
        strange = [label for label in classes if label not in places]
        require(not strange, f"model.estimator has the classes {listed(strange)}, which the data does not.")
        return [places[label] for label in classes]

    def _noise(self, x: Inputs, labels: np.ndarray, y: np.ndarray, drawn: list[np.ndarray]) -> float:
        """Find the level at which each example is likeliest under the members that never saw it."""
        order = np.random.default_rng(derive_seed(self.seed, "noise")).permutation(len(y))
        tried, models = order[:NOISE_EXAMPLES], self.models
        unseen = np.stack([~np.isin(tried, own) for own in drawn])
        if not unseen.any():  # nothing was resampled, as in extra trees
            tried = order[: min(max(len(y) // 5, 1), NOISE_EXAMPLES)]
            firsts = [row for codes in self._codes(x).T for row in np.unique(codes, return_index=True)[1]]
            rest = np.union1d(order[len(tried) :], firsts).astype(int)
            models = self._fitted(mapped(lambda part: part[rest], x), labels[rest])[0]
            unseen = np.ones((len(drawn), len(tried)), bool)
        means = self._samples(models, mapped(lambda part: part[tried], x))[..., 0]
        errors = np.where(unseen, means - y[tried], np.inf)[:, unseen.any(0)]
        levels = NOISE_LEVELS * (y.std() or 1)
        fits = [np.logaddexp.reduce(-0.5 * (errors / s) ** 2).mean() - np.log(s) for s in levels]
        return float(levels[np.argmax(fits)])

    def get_extra_state(self) -> dict[str, Any]:
        if self.withheld:
            notify(
                f"model.estimator holds {self.withheld}, so it is left out of the checkpoint, which cannot "
                "predict. To store it, set model.keep_rows."
            )
            return {"models": None}
        return {
            "models": torch.frombuffer(bytearray(dump_estimators(self.models)), dtype=torch.uint8),
            "frames": self.frames and asdict(self.frames),
            "classes": self.classes,
            "pools": self.pools,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if state["models"] is None:  # a run restores its own checkpoint, and still has the models then
            require(
                self.models,
                "This checkpoint leaves out model.estimator, which held training data. To store that, fit "
                "again with model.keep_rows set.",
            )
            return
        self.withheld = ""
        self.models = load_estimators(
            state["models"].cpu().numpy().tobytes(), partial(belongs_to, self.template)
        )
        self.frames, self.classes = state["frames"] and Frames(**state["frames"]), state["classes"]
        self.pools = state["pools"]


def leaves_out_estimator(state_dict: dict[str, Any]) -> bool:
    """Say whether a method's stored state lacks an estimator that was withheld, and so cannot predict."""
    return any(isinstance(state, dict) and state.get("models", ()) is None for state in state_dict.values())


def unfitted(estimator: Any) -> Any:
    """Copy an estimator's options alone. CatBoost's do not survive ``clone``."""
    is_catboost = type(estimator).__module__.startswith("catboost")
    return type(estimator)(**estimator.get_params()) if is_catboost else clone(estimator)


def _task_of(estimator: Any) -> Any:
    kind = (
        get_tags(estimator).estimator_type
        if hasattr(estimator, "__sklearn_tags__")
        else getattr(estimator, "_estimator_type", None)
    )
    return {"classifier": "classification", "regressor": "regression"}.get(str(kind))


def _parts_of(estimator: Any) -> list[Any]:
    return [part for part in estimator.get_params().values() if is_estimator(part) and hasattr(part, "fit")]


def _members_of(model: Any) -> list[Any]:
    return model.estimators_ if isinstance(model, BAGGED) else [model]


def _takes_text(estimator: Any, layout: dict[str, Any] | None) -> bool:
    """Say whether it may read a table for itself, as all do but scikit-learn's own plain models.

    That library's boosting reads categories. It would take times that stand alone for plain numbers.
    """
    if not type(estimator).__module__.startswith("sklearn.") or _parts_of(estimator):
        return True
    columns = (layout or {}).values()
    are_times = [own["type"] in ("date", "duration") and not own["numbering"] for own in columns]
    return "categorical_features" in estimator.get_params() and not all(are_times)


def _quieten(model: Any) -> None:
    """Stop a booster from printing each round or writing a folder, unless the user said otherwise."""
    library, options = type(model).__module__.partition(".")[0], model.get_params()
    if library in ("lightgbm", "catboost") and not options.keys() & _VERBOSITY:
        model.set_params(verbose=-1 if library == "lightgbm" else 0)
    if library == "catboost" and not options.keys() & {"allow_writing_files", "train_dir"}:
        model.set_params(allow_writing_files=False)


def _instance(estimator: Any) -> Any:
    """Make the estimator that a class, an import path or a config's entry names."""
    if isinstance(estimator, dict) and "class_path" in estimator:
        arguments = estimator.get("init_args", {})
        inner = {k: _instance(v) for k, v in arguments.items() if k.endswith("estimator") and v}
        return from_plain(estimator | {"init_args": arguments | inner})
    if is_packed(estimator):
        return from_plain({"class_path": estimator})
    found = import_class(estimator) if isinstance(estimator, str) else estimator
    return found() if callable(found) else found
