"""A scikit-learn model that is fitted once, with the posterior of ``mend`` round it."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from torch import Tensor

from uqhole.adapters.chunks import Observed
from uqhole.adapters.libraries import LibraryAdapter, adapter_for
from uqhole.core.inputs import Inputs, prepared
from uqhole.core.sampled import Sampled
from uqhole.methods.estimator import Estimator
from uqhole.model.capabilities import Capabilities
from uqhole.model.plain import Mending
from uqhole.posteriors.mend import new_mend


class MendedEstimator(Mending, Estimator):
    """Fits an estimator and keeps its predictions, with a Gaussian process's uncertainty round them.

    Args:
        estimator: A classifier or regressor, which is copied. By default scikit-learn's gradient boosting,
            whose options a dictionary sets.
        samples: The number of functions that are drawn from the posterior.
        inducing: The most points that span the kernel, by default as in ``uqhole.mend``.
    """

    capabilities = Capabilities(exports=False, finds_noise=True)  # but by its ``exported_parts``
    usual = HistGradientBoostingClassifier, HistGradientBoostingRegressor

    def __init__(
        self,
        estimator: BaseEstimator | dict[str, Any] | None = None,
        samples: int = 100,
        inducing: int | None = None,
        members: int = 1,
        **shared: Any,
    ) -> None:
        super().__init__(estimator, members, **shared)
        self.samples, self.inducing = samples, inducing

    def create(self) -> None:
        self.posterior = new_mend(self.description, self.inducing, self.samples, self.keep_rows, self.seed)

    def fit(self, x: Inputs, y: Tensor) -> None:
        super().fit(x, y)
        self.create()
        self.posterior.to(self.device).fit_around([(prepared(x), y)])
        self.likelihood.set_noise(self.posterior.noise_std)

    def _noise(self, *_: Any) -> float:
        return 1.0  # the posterior sets it, with no second fit of the estimator

    def exported_parts(self) -> list[Any]:
        each = self.per_target.copies if self.description.targets else [self]
        return each if all(own.models and not (own.pools or own.withheld) for own in each) else []

    @property
    def library(self) -> LibraryAdapter:
        return adapter_for(self.models[0])

    def observed(self, x: Inputs) -> Observed:
        return x if isinstance(x, Observed) else super().observed(x)  # as an exported graph gives it

    def observe(self, x: Inputs) -> tuple[Tensor, Sampled]:
        seen, (mean, std) = self.observed(x), self.description.target_scale or (0, 1)
        outputs = ((seen.outputs - mean) / std).to(seen.features.dtype).to(seen.features.device)
        return seen.features, Sampled(outputs[None], seen.prediction)

    def baseline(self, x: Inputs) -> Tensor:
        return self.observe(x)[1].samples[0]
