"""Any scikit-learn classifier or regressor as a method."""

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

from uqhole.adapters.frames import Frames
from uqhole.config.naming import from_plain, is_estimator
from uqhole.config.plugins import import_class
from uqhole.config.trust import belongs_to
from uqhole.core.description import DataDescription, Task
from uqhole.core.inputs import Inputs, WithRaw, prepared
from uqhole.core.seeds import derive_seed
from uqhole.errors import UserError, listed, notify, require
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.base import ClassWeight
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.methods.base.fitted import FittedMethod
from uqhole.methods.base.resampling import Resample, resample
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
SMALLEST_PROBABILITY = 1e-7  # a tree's 0 would make one wrong answer's NLL infinite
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
        self.withheld = ""  # what the models hold, if that keeps them out of a checkpoint
        self.models: list[Any] = []
        self.reads_raw = False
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
        self.reads_raw = self.takes_raw and isinstance(x, WithRaw) and not self.description.text
        rows, targets = self._rows(x), y.cpu().numpy()
        numbers_classes = self.likelihood.has_classes and any(
            type(part).__module__.startswith("xgboost") for part in (self.template, *_parts_of(self.template))
        )  # XGBoost takes no other labels
        labels = self.training_data.given_labels() if self.takes_raw and not numbers_classes else targets
        known = (
            dict(zip(targets.tolist(), labels.tolist(), strict=True)) if self.likelihood.has_classes else {}
        )
        self.classes = [known.get(place) for place in range(self.outputs)] if known else None
        frames = Frames.fit(rows, self.training_data.table if self.reads_raw else None)
        drawn = self._fit_in_some_form(
            rows, labels, frames.choices(_takes_text(self.template)) if self.takes_raw else [None]
        )
        self.withheld = "" if self.keep_rows else self._records(rows)
        if isinstance(self.likelihood, Gaussian):
            self.likelihood.set_noise(torch.tensor(self._noise(rows, labels, targets, drawn)))

    def _records(self, rows: np.ndarray) -> str:
        return records_in(self.models, self._inputs_for(rows), lambda x: [m.predict(x) for m in self.models])

    def _fit_in_some_form(
        self, rows: np.ndarray, labels: np.ndarray, choices: Sequence[Frames | None]
    ) -> list[np.ndarray]:
        """In the first that the estimator takes. Returns the rows that each sample was trained on."""
        errors: list[Exception] = []
        for frames in choices:
            self.frames = frames
            try:
                self.models, drawn = self._fitted(rows, labels)
                self._outputs(self.models[:1], rows[:2])  # some are fitted to dates, and then refuse them
            except Exception as error:  # each library has its own types
                errors.append(error)
                continue
            if errors and frames and frames.form == "numbers":
                notify(
                    f"{type(self.template).__name__} cannot take the data as it is, so gaps are filled with "
                    "the "
                    "median, dates become what recurs in them, and categories become a column each, "
                    "after the others."
                )
            return drawn
        reasons = dict.fromkeys(" ".join(str(error).split())[:400] for error in errors)
        raise UserError(f"model.estimator cannot be fitted: {' Or: '.join(reasons)}") from errors[0]

    def _rows(self, x: Inputs) -> np.ndarray:
        require(
            isinstance(x, WithRaw) or not self.reads_raw,
            "This Estimator takes the data as it was read. Give it to uqhole.load(...).predict, or hand the "
            "Trainer the DataModule itself.",
        )
        values = (x.raw if self.reads_raw else prepared(x)).detach().flatten(1).cpu()
        return (values.float() if values.is_floating_point() and values.itemsize < 4 else values).numpy()

    def sample(self, x: Inputs) -> Tensor:
        require(self.models, "This Estimator is not trained. Fit it, or give a ckpt_path.")
        try:
            outputs = self._outputs(self.models, self._rows(x))
        except ValueError as error:
            raise UserError(
                f"model.estimator cannot take these rows: {' '.join(str(error).split())}"
            ) from error
        return torch.from_numpy(outputs).to(prepared(x).dtype).to(prepared(x).device)

    def _inputs_for(self, rows: np.ndarray) -> Any:
        return self.frames(rows) if self.frames else rows

    def _fitted(self, rows: np.ndarray, y: np.ndarray) -> tuple[list[Any], list[np.ndarray]]:
        """The fitted models, and the rows that each sample was trained on."""
        template, everything = self.template, np.arange(len(y))
        if isinstance(template, FrozenEstimator):
            template.predict(self._inputs_for(rows[:100]))  # whether it takes this form
            return [template.estimator], [everything[:0]] * len(_members_of(template.estimator))
        if isinstance(template, BAGGED) or self.members == 1:
            model = self._fit_copy(rows, y, Resample(everything), 0)
            return [model], getattr(model, "estimators_samples_", [everything]) if isinstance(
                model, BAGGED
            ) else [everything]
        if getattr(template, "varies_by_seed", False):
            return [self._fit_copy(rows, y, Resample(everything), k) for k in range(self.members)], [
                everything
            ] * self.members
        strata = (
            y if self.likelihood.has_classes else np.zeros(len(y))
        )  # so that every member knows each class
        codes = rows[:, list(self.frames.seen) if self.frames else []]
        weighted = not _parts_of(template) and has_fit_parameter(template, "sample_weight")
        drawn = [resample(strata, codes, weighted, self.seed, k) for k in range(self.members)]
        return [self._fit_copy(rows, y, own, k) for k, own in enumerate(drawn)], [own.rows for own in drawn]

    def _fit_copy(self, rows: np.ndarray, y: np.ndarray, drawn: Resample, index: int) -> Any:
        model = unfitted(self.template)
        unset = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
        model.set_params(**dict.fromkeys(unset, derive_seed(self.seed, "estimator", index) % 2**31))
        for part in (model, *_parts_of(model)):
            _quieten(part)
        options = {} if drawn.weights is None else {"sample_weight": drawn.weights}
        return model.fit(self._inputs_for(rows[drawn.rows]), y[drawn.rows], **options)

    def _outputs(self, models: list[Any], rows: np.ndarray) -> np.ndarray:
        """Log probabilities or standardised predictions, as [samples, examples, outputs]."""
        x, outputs = self._inputs_for(rows), []
        for model in models:
            bagged, members = isinstance(model, BAGGED), _members_of(model)
            own = np.asarray(x) if bagged else x  # as its members were fitted
            for member, columns in zip(
                members, getattr(model, "estimators_features_", ()) or [None] * len(members), strict=True
            ):
                seen = own[:, columns] if bagged and columns is not None else own
                if not self.likelihood.has_classes:
                    mean, std = self.likelihood.scale if self.frames else (0, 1)
                    outputs.append((np.reshape(member.predict(seen), (-1, 1)).astype(float) - mean) / std)
                    continue
                # A bagged model's members know the classes by their places among its own.
                known = np.asarray(model.classes_)[member.classes_.astype(int) if bagged else slice(None)]
                probabilities = np.zeros((len(rows), self.outputs))
                probabilities[:, self._places(known)] = _probabilities(member, seen)
                outputs.append(np.log(probabilities.clip(SMALLEST_PROBABILITY)))
        return np.stack(outputs)

    def _places(self, classes: np.ndarray) -> list[int]:
        if self.classes is None:
            return classes.tolist()
        places = {str(label): place for place, label in enumerate(self.classes)}
        places |= {label: place for place, label in enumerate(self.classes)}
        strange = [label for label in classes.tolist() if label not in places]
        require(not strange, f"model.estimator has the classes {listed(strange)}, which the data does not.")
        return [places[label] for label in classes.tolist()]

    def _noise(self, rows: np.ndarray, labels: np.ndarray, y: np.ndarray, drawn: list[np.ndarray]) -> float:
        """The level at which each example is likeliest under the mixture of the members that never saw it."""
        order = np.random.default_rng(derive_seed(self.seed, "noise")).permutation(len(y))
        tried, models = order[:NOISE_EXAMPLES], self.models
        unseen = np.stack([~np.isin(tried, own) for own in drawn])
        if not unseen.any():  # nothing was resampled, as in extra trees
            tried = order[: min(max(len(y) // 5, 1), NOISE_EXAMPLES)]
            codes = rows[:, list(self.frames.seen) if self.frames else []].T
            rest = np.union1d(
                order[len(tried) :], [n for c in codes for n in np.unique(c, return_index=True)[1]]
            ).astype(int)
            models, unseen = (
                self._fitted(rows[rest], labels[rest])[0],
                np.ones((len(drawn), len(tried)), bool),
            )
        errors = np.where(unseen, self._outputs(models, rows[tried])[..., 0] - y[tried], np.inf)
        levels = NOISE_LEVELS * (y.std() or 1)
        errors = errors[:, unseen.any(0)]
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
            "reads_raw": self.reads_raw,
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
        self.reads_raw = state["reads_raw"]


def leaves_out_estimator(state_dict: dict[str, Any]) -> bool:
    """Say whether a method's stored state lacks an estimator that was withheld, and so cannot predict."""
    return any(isinstance(state, dict) and state.get("models", ()) is None for state in state_dict.values())


def unfitted(estimator: Any) -> Any:
    """CatBoost's options do not survive ``clone``, and a deep copy of a fitted one could not be set."""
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


def _takes_text(estimator: Any) -> bool:
    """Whether it may read categories for itself: all do but scikit-learn's own plain models."""
    is_own = type(estimator).__module__.startswith("sklearn.")
    return not is_own or bool(_parts_of(estimator)) or "categorical_features" in estimator.get_params()


def _quieten(model: Any) -> None:
    """Unless the user said otherwise, these would print each round, and CatBoost would write a folder."""
    library, options = type(model).__module__.partition(".")[0], model.get_params()
    if library in ("lightgbm", "catboost") and not options.keys() & _VERBOSITY:
        model.set_params(verbose=-1 if library == "lightgbm" else 0)
    if library == "catboost" and not options.keys() & {"allow_writing_files", "train_dir"}:
        model.set_params(allow_writing_files=False)


def _instance(estimator: Any) -> Any:
    """A class, an import path or a config's entry, as the estimator that it names."""
    if isinstance(estimator, dict) and "class_path" in estimator:
        arguments = estimator.get("init_args", {})
        inner = {k: _instance(v) for k, v in arguments.items() if k.endswith("estimator") and v}
        return from_plain(estimator | {"init_args": arguments | inner})
    if is_packed(estimator):
        return from_plain({"class_path": estimator})
    found = import_class(estimator) if isinstance(estimator, str) else estimator
    return found() if callable(found) else found


def _probabilities(classifier: Any, x: Any) -> np.ndarray:
    """A classifier that has none, such as an SVM, votes."""
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(x)
    return classifier.predict(x)[:, None] == classifier.classes_
