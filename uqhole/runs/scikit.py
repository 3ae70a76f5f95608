"""Any method behind scikit-learn's interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from uqhole.config.parser import DEFAULT_EPOCHS
from uqhole.config.plugins import options_of
from uqhole.core.description import Task
from uqhole.core.text import fold
from uqhole.data.labels import positions
from uqhole.data.module import DataModule
from uqhole.data.readers.in_memory import as_rows
from uqhole.data.tables.table import UNNAMED
from uqhole.errors import UserError, require, suggestion
from uqhole.methods.base.predictor import Predictor
from uqhole.metrics.uncertainty import Scores
from uqhole.model.plan import PostHocPlan
from uqhole.runs.fitting import fit_model
from uqhole.runs.options import class_and_options, fresh

_SET_HERE = ("dataset", "source", "target", "task", "test", "test_size", "predict", "val_size", "batch_size")


class InvalidInput(UserError, ValueError):
    """A user's mistake, as the ValueError that scikit-learn's tools expect."""


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise InvalidInput(str(error)) from error


def _is_free_title(name: str, taken: set[str]) -> bool:
    """Tell whether the target can have this name in a table. A column with no real name is an index."""
    return fold(name) not in taken and not UNNAMED.fullmatch(fold(name))


class _Wrapper(BaseEstimator):
    task: ClassVar[Task]

    def __init__(
        self,
        method: Any = "GaussianProcess",
        *,
        max_epochs: int = DEFAULT_EPOCHS,
        batch_size: int = 128,
        val_size: int | float | None = None,
        conformal_coverage: float | None = None,
        data: dict[str, Any] | None = None,
        accelerator: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.method, self.max_epochs, self.batch_size, self.val_size = (
            method,
            max_epochs,
            batch_size,
            val_size,
        )
        self.conformal_coverage, self.data = conformal_coverage, data
        self.accelerator, self.random_state = accelerator, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = tags.input_tags.sparse = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Clone it with a method that is not fitted, in the place of a deep copy of one that may be."""
        if not isinstance(self.method, Predictor):
            return super().__sklearn_clone__()
        return type(self)(**self.get_params(deep=False) | {"method": fresh(self.method, {})})  # type: ignore[arg-type]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if deep and isinstance(self.method, Predictor):
            kind, given = class_and_options(self.method)
            params |= {f"method__{name}": value for name, value in (options_of(kind) | given).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        inner = {
            key.removeprefix("method__"): params.pop(key)
            for key in list(params)
            if key.startswith("method__")
        }
        super().set_params(**params)
        if inner:
            with _as_value_errors():
                self.method = fresh(self.method, inner)
        return self

    def _fit(self, x: Any, y: np.ndarray) -> Self:
        check_consistent_length(x, y)
        seed = self.random_state
        seed = int(seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31))
        options, known = (
            dict(self.data or {}),
            [name for name in options_of(DataModule) if name not in _SET_HERE],
        )
        with _as_value_errors():
            for name in options:
                require(name in known, f"data cannot set {name!r} here.{suggestion(name, known)}")
            if isinstance(x, pd.DataFrame):
                titles = set(map(fold, x.columns))
                names = [*self._names, *("y" + "_" * n for n in range(len(titles) + 1))]
                options["target"] = next(name for name in names if _is_free_title(name, titles))
                if y.ndim > 1:
                    options["target"] = self._names or [f"target_{place}" for place in range(y.shape[1])]
            sizes: dict[str, Any] = {"val_size": self.val_size, "batch_size": self.batch_size, "test_size": 0}
            data = DataModule((x, y), task=self.task, **sizes, **options)
            posthoc = PostHocPlan(conformal_coverage=self.conformal_coverage)
            self.model_ = fit_model(
                fresh(self.method, {}), data, seed, self.max_epochs, self.accelerator, posthoc
            )
        return self

    def _inputs(self, x: Any, reset: bool) -> Any:
        """Validate inputs as scikit-learn does. A frame stays as it is, and is matched by name."""
        with _as_value_errors():
            x = as_rows(x if reset else self.model_.adapter.as_frame(x))
        if isinstance(x, pd.DataFrame):
            if reset or not hasattr(self, "feature_names_in_"):
                validate_data(self, x, reset=reset, skip_check_array=True)
            return x
        options: dict[str, Any] = {
            "allow_nd": True,
            "ensure_all_finite": "allow-nan",
            "ensure_min_samples": 2 if reset else 1,
        }
        if (
            np.asarray(x).dtype.kind in "OU"
            and np.ndim(x) == 2
            and any(isinstance(v, str) for v in np.ravel(np.array(x, object)))
        ):
            x = pd.DataFrame(np.array(x, object)).infer_objects()  # rows of a table, with text among them
        else:
            x = check_array(x, estimator=self, **options)
        return validate_data(self, x, reset=reset, skip_check_array=True)

    def _labels(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        names = [y.name] if isinstance(getattr(y, "name", None), str) else getattr(y, "columns", ())
        self._names = [str(name) for name in names]
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        return y if y.ndim == 2 and y.shape[1] > 1 else column_or_1d(y, warn=True)

    def _scores(self, x: Any) -> Scores:
        check_is_fitted(self, "model_")
        x = self._inputs(x, reset=False)
        with _as_value_errors():
            return self.model_.scores(x)


class Classifier(ClassifierMixin, _Wrapper):
    """A method as a scikit-learn classifier. It takes arrays, sparse matrices, texts and any table.

    Args:
        method: A method, its class or its name. It is copied, and not itself fitted.
        max_epochs: For a method that takes gradient steps.
        batch_size: The same.
        val_size: The rows that are held out to calibrate on: a count, or a fraction. By default a tenth.
        conformal_coverage: Give ``model_`` conformal sets or intervals with this coverage, such as 0.9.
        data: Further options of ``DataModule``, such as ``{"categorical": ["zip"]}``.
        accelerator: Where to fit, as Lightning names it. It predicts on the CPU.
        random_state: Draws the validation rows, the weights and the batches.

    Attributes:
        model_: The fitted ``Model``, whose ``predict`` adds the uncertainties and the flag.
    """

    task = "classification"

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._inputs(X, reset=True), self._labels(y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if y.ndim > 1 and not np.isin(y, (0, 1)).all():
            raise InvalidInput("Several labels must each be 0 or 1.")
        if len(self.classes_) < 2:
            raise InvalidInput("y has one class, and at least two are needed.")
        return self._fit(x, y)

    def _class_indices(self) -> np.ndarray:
        """Find the model's classes among ``classes_``. The model sorts text without regard to case."""
        return positions(np.asarray(self.model_.classes), self.classes_.tolist())

    def predict(self, X: Any) -> np.ndarray:
        predicted = self._scores(X)["prediction"].numpy()
        return self.classes_[self._class_indices()[predicted] if predicted.ndim == 1 else predicted]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return [rows, classes] in the order of ``classes_``; or for several labels, each one's chance."""
        if "each_probabilities" in (scores := self._scores(X)):
            return scores["each_probabilities"][..., 1].numpy()
        found = scores["probabilities"].numpy()
        probabilities = np.zeros((len(found), len(self.classes_)))
        probabilities[:, self._class_indices()] = found
        return probabilities


class Regressor(RegressorMixin, _Wrapper):
    """A method as a scikit-learn regressor. It takes the same data and options as ``Classifier``."""

    task = "regression"

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._inputs(X, reset=True), self._labels(y)
        try:
            y = y.astype(float)
        except ValueError as error:
            raise InvalidInput(f"y must hold numbers ({error}). For classes, use Classifier.") from None
        return self._fit(x, y)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict, and with ``return_std`` add the standard deviation of a new measurement, noise included.

        That is what scikit-learn's Gaussian process returns when its kernel has a ``WhiteKernel``.
        """
        scores = self._scores(X)
        narrowing = self.model_.sampler.scoring.calibration.get("narrowing", 1.0)
        std = (variance := scores.get("each_total", scores["total"])).sqrt() * variance.new_tensor(narrowing)
        return (scores["prediction"].numpy(), std.numpy()) if return_std else scores["prediction"].numpy()
