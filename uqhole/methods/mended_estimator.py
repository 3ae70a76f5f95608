"""A scikit-learn model that is fitted once, with the posterior of ``mend`` round it."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from torch import Tensor

from uqhole.core.batch import Batch
from uqhole.core.inputs import Inputs, mapped, prepared
from uqhole.methods.base.held_out import fit_scale
from uqhole.methods.estimator import Estimator
from uqhole.metrics.uncertainty import log_mean_of
from uqhole.model.capabilities import Capabilities
from uqhole.posteriors.process import ProcessOptions
from uqhole.posteriors.readout import ProcessSampler


class MendedEstimator(Estimator):
    """Every predicted class or quantity is the estimator's own, and its uncertainty is a Gaussian process's.

    Args:
        estimator: A classifier or regressor, which is copied. By default scikit-learn's gradient boosting,
            whose options a dictionary sets.
        samples: The number of functions that are drawn from the posterior.
        inducing: The most points that span the kernel.
    """

    capabilities = Capabilities(exports=False, finds_noise=True)
    usual = HistGradientBoostingClassifier, HistGradientBoostingRegressor

    def __init__(
        self,
        estimator: BaseEstimator | dict[str, Any] | None = None,
        samples: int = 100,
        inducing: int = 1000,
        members: int = 1,
        **shared: Any,
    ) -> None:
        super().__init__(estimator, members, **shared)
        self.samples, self.inducing = samples, inducing

    def create(self) -> None:
        options = ProcessOptions.of(self.description, self.inducing, self.samples, self.keep_rows, self.seed)
        self.posterior = ProcessSampler(options.for_mending(on_features=False))

    def fit(self, x: Inputs, y: Tensor) -> None:
        left_out = self.posterior.fit([(prepared(x), y)])
        super().fit(x, y)
        rows = left_out.rows.to(y.device)
        self.posterior.set_spread(
            left_out.moments, self.baseline(mapped(lambda part: part[rows.to(part.device)], x))
        )

    def _noise(self, *_: Any) -> float:
        return float(self.posterior.noise_std)

    def fit_held_out(self, held_out: Iterable[Batch]) -> None:
        fit_scale(self.posterior, held_out, lambda x: (prepared(x), self.baseline(x)))

    def baseline(self, x: Inputs) -> Tensor:
        own = super().sample(x)
        return log_mean_of(own) if self.likelihood.has_classes else own.mean(0)

    def sample(self, x: Inputs) -> Tensor:
        own = self.baseline(x)
        return self.posterior.samples_led_by(prepared(x), own).to(own.dtype).to(own.device)
