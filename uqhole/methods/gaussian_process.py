"""A Gaussian process on the inputs, in closed form and with nothing to tune."""

from typing import Any

from torch import Tensor

from uqhole.core.batch import TrainingSet
from uqhole.core.sampled import Sampled
from uqhole.errors import require
from uqhole.likelihoods.base import ClassWeight
from uqhole.methods.base.fitted import FittedMethod
from uqhole.methods.base.loaders import TensorSet
from uqhole.model.capabilities import Capabilities
from uqhole.posteriors.readout import process_sampler


class GaussianProcess(FittedMethod):
    """Fits a Gaussian process, with a kernel's length, noise and column weights from the data.

    It reads that set twice, a batch at a time, and its cost is linear in the rows beyond a few thousand.

    Args:
        samples: The number of functions that are drawn from the posterior.
        inducing: The most points that span the kernel. Every training row counts, whatever this is.
            By default 2,000; or with many classes 30 for each, up to 4,500.
        keep_rows: Take training rows for those points, which is exact up to ``inducing`` rows. The model then
            holds them. By default each point is a mean of three rows that are no near copies.
        class_weight: How much each class counts in the prediction: ``balanced``, or a number a class.
    """

    capabilities = Capabilities(finds_noise=True)
    is_random = False

    def __init__(
        self,
        samples: int = 100,
        inducing: int | None = None,
        keep_rows: bool = False,
        class_weight: ClassWeight = None,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.samples, self.inducing, self.keep_rows = samples, inducing, keep_rows
        self.class_weight = class_weight

    def create(self) -> None:
        options = self.inducing, self.samples, self.keep_rows, self.seed
        self.posterior = process_sampler(self.description, *options)

    @property
    def needs_validation(self) -> bool:
        """Validation rows weigh the two parts of its novelty against each other."""
        return True

    def count_parameters(self) -> int:
        """Count the most inducing points, which is a size that no training size changes."""
        return self.posterior.options.inducing

    def fit(self, x: Tensor, y: Tensor) -> None:
        self.fit_batches(TensorSet(x, y, self.description))

    def fit_batches(self, training: TrainingSet) -> None:
        self.posterior.fit(training.in_order())
        self.likelihood.set_noise(self.posterior.noise_std)

    def sample(self, x: Tensor) -> Tensor:
        return self.sampled(x).samples

    def sampled(self, x: Tensor) -> Sampled:
        require(self.posterior.is_fitted, "This GaussianProcess is not trained. Fit it, or give a ckpt_path.")
        sampled = self.posterior.sampled(x)
        return sampled.like(x) if x.is_mps else sampled

    def gaps(self, x: Tensor) -> Tensor | None:
        return self.posterior.gaps(x)

    def baseline(self, x: Tensor) -> Tensor:
        return self.sample(x).mean(0)
