"""Any scikit-learn classifier or regressor as a method."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from sklearn import ensemble
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from torch import Tensor

from uqhole.config.naming import from_plain
from uqhole.config.plugins import import_class
from uqhole.config.trust import belongs_to
from uqhole.description import DataDescription
from uqhole.errors import UserError, listed, require
from uqhole.methods.capabilities import Capabilities
from uqhole.methods.class_weights import ClassWeight
from uqhole.methods.fitted import FittedMethod
from uqhole.nn.likelihoods import Gaussian
from uqhole.seeds import derive_seed
from uqhole.storage.estimators import dump_estimators, load_estimators

BAGGED = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.BaggingClassifier,
    ensemble.BaggingRegressor,
)
SMALLEST_PROBABILITY = 1e-7  # a tree's 0 would make one wrong answer's NLL infinite
NOISE_EXAMPLES = 2000
NOISE_LEVELS = np.geomspace(1e-3, 3, 60)


class Estimator(FittedMethod):
    """A scikit-learn model. A bagged one's samples are its members; any other is refitted on resamples.

    Args:
        estimator: A classifier or regressor, which is copied and not itself fitted. By default a random
            forest, whose options a dictionary sets.
        members: How many times a model that is not bagged is fitted, each to a bootstrap resample.
        shape: The shape of one input. By default read from the data.
        classes: The number of classes. By default read from the data.
        task: By default the estimator's.
        class_weight: How much each class counts in the prediction: ``balanced``, or a number a class.
    """

    capabilities = Capabilities(takes_steps=False, weights="refused", exports=False)
    untyped_options = ("estimator",)

    def __init__(
        self,
        estimator: BaseEstimator | dict[str, Any] | None = None,
        members: int = 10,
        shape: Sequence[int] | None = None,
        classes: int | None = None,
        task: Literal["classification", "regression"] | None = None,
        class_weight: ClassWeight = None,
    ) -> None:
        estimator = _instance(estimator)
        if isinstance(estimator, BaseEstimator):
            task = task or ("regression" if is_regressor(estimator) else "classification")
        super().__init__(shape, classes, task)
        self.estimator, self.members, self.class_weight = estimator, members, class_weight
        self.models: list[Any] = []

    def build(self, description: DataDescription, seed: int = 0) -> None:
        regression = description.task == "regression"
        forest = ensemble.RandomForestRegressor if regression else ensemble.RandomForestClassifier
        self.template: Any = self.estimator
        if self.estimator is None or isinstance(self.estimator, dict):
            unknown = set(self.estimator or ()) - set(forest().get_params())
            require(
                not unknown, f"model.estimator is a random forest, which has no option {listed(unknown)}."
            )
            self.template = forest(**self.estimator or {})
        name, kind = type(self.template).__name__, "regressor" if regression else "classifier"
        require(
            isinstance(self.template, BaseEstimator)
            and (is_regressor if regression else is_classifier)(self.template),
            f"The task is {description.task}, but model.estimator, {name}, is no scikit-learn {kind}. "
            "Choose one that is, or set the task.",
        )
        require(self.members > 0, f"model.members must be at least 1, not {self.members}.")
        super().build(description, seed)

    def fit(self, x: Tensor, y: Tensor) -> None:
        if not self.is_built:  # outside a Trainer, where nothing is standardised
            regression = self._given.task == "regression" or (not self._given.task and y.is_floating_point())
            outputs = 1 if regression else self._given.classes or int(y.max()) + 1
            self.build(DataDescription(tuple(x.shape[1:]), outputs, len(x), (0, 1) if regression else None))
        inputs, targets = _table(x), y.cpu().numpy()
        self.weigh_classes(lambda: y)
        self.models, drawn = self._fitted(inputs, targets)
        if isinstance(self.likelihood, Gaussian):
            self.likelihood.set_noise(torch.tensor(self._noise(inputs, targets, drawn)))

    def sample(self, x: Tensor) -> Tensor:
        require(self.models, "This Estimator is not trained. Fit it, or give a ckpt_path.")
        return torch.from_numpy(self._outputs(self.models, _table(x))).to(x.device, x.dtype)

    def _fitted(self, x: np.ndarray, y: np.ndarray) -> tuple[list[Any], list[np.ndarray]]:
        """The fitted models, and the rows that each sample was trained on."""
        if isinstance(self.template, BAGGED):
            model = self._fit_copy(x, y, 0)
            return [model], model.estimators_samples_
        # Within each class, so that every member knows them all.
        groups = [np.flatnonzero(y == c) for c in np.unique(y)] if is_classifier(self.template) else [len(y)]
        drawn = []
        for k in range(self.members):
            random = np.random.default_rng(derive_seed(self.seed, "resample", k))
            parts = [random.choice(rows, rows if isinstance(rows, int) else len(rows)) for rows in groups]
            drawn.append(random.permutation(np.concatenate(parts)))
        return [self._fit_copy(x[rows], y[rows], k) for k, rows in enumerate(drawn)], drawn

    def _fit_copy(self, x: np.ndarray, y: np.ndarray, index: int) -> Any:
        model = clone(self.template)
        unset = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
        model.set_params(**dict.fromkeys(unset, derive_seed(self.seed, "estimator", index) % 2**31))
        try:
            return model.fit(x, y)
        except (ValueError, TypeError) as error:
            raise UserError(f"model.estimator cannot be fitted: {' '.join(str(error).split())}") from error

    def _outputs(self, models: list[Any], x: np.ndarray) -> np.ndarray:
        """Log probabilities or predictions, as [samples, examples, outputs]."""
        outputs = []
        for model in models:
            bagged = isinstance(model, BAGGED)
            members = model.estimators_ if bagged else [model]
            features = getattr(model, "estimators_features_", [slice(None)] * len(members))
            for member, columns in zip(members, features, strict=True):
                if self.description.task == "regression":
                    outputs.append(member.predict(x[:, columns]).reshape(-1, 1))
                    continue
                probabilities = np.zeros((len(x), self.outputs))
                # A bagged model's members know the classes by their places among its own.
                known = model.classes_[member.classes_.astype(int)] if bagged else model.classes_
                probabilities[:, known] = _probabilities(member, x[:, columns])
                outputs.append(np.log(probabilities.clip(SMALLEST_PROBABILITY)))
        return np.stack(outputs)

    def _noise(self, x: np.ndarray, y: np.ndarray, drawn: list[np.ndarray]) -> float:
        """The level at which each example is likeliest under the mixture of the members that never saw it."""
        rows = np.random.default_rng(derive_seed(self.seed, "noise")).permutation(len(y))
        tried, models = rows[:NOISE_EXAMPLES], self.models
        unseen = np.stack([~np.isin(tried, own) for own in drawn])
        if not unseen.any():  # nothing was resampled, as in extra trees
            tried, rest = np.split(rows, [min(max(len(y) // 5, 1), NOISE_EXAMPLES)])
            models, unseen = self._fitted(x[rest], y[rest])[0], np.ones((len(drawn), len(tried)), bool)
        errors = np.where(unseen, self._outputs(models, x[tried])[..., 0] - y[tried], np.inf)[
            :, unseen.any(0)
        ]
        levels = NOISE_LEVELS * (y.std() or 1)
        fits = [np.logaddexp.reduce(-0.5 * (errors / s) ** 2).mean() - np.log(s) for s in levels]
        return float(levels[np.argmax(fits)])

    def get_extra_state(self) -> Tensor:
        return dump_estimators(self.models)

    def set_extra_state(self, state: Tensor) -> None:
        self.models = load_estimators(state, partial(belongs_to, self.template))


def _instance(estimator: Any) -> Any:
    """A class, an import path or a config's entry, as the estimator that it names."""
    if isinstance(estimator, dict) and "class_path" in estimator:
        arguments = estimator.get("init_args", {})
        inner = {k: _instance(v) for k, v in arguments.items() if k.endswith("estimator") and v}
        return from_plain(estimator | {"init_args": arguments | inner})
    found = import_class(estimator) if isinstance(estimator, str) else estimator
    return found() if callable(found) else found


def _table(x: Tensor) -> np.ndarray:
    return x.detach().flatten(1).cpu().to(torch.promote_types(x.dtype, torch.float32)).numpy()


def _probabilities(classifier: Any, x: np.ndarray) -> np.ndarray:
    """A classifier that has none, such as an SVM, votes."""
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(x)
    return classifier.predict(x)[:, None] == classifier.classes_
