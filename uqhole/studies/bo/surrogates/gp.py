"""A Gaussian process, from BoTorch."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor

from uqhole.errors import notify
from uqhole.studies.bo.extra import needs_botorch
from uqhole.studies.bo.predictive import Predictive
from uqhole.studies.bo.surrogates.base import Surrogate

with needs_botorch("The gp surrogate"):
    from botorch.models import SingleTaskGP
    from botorch.optim.fit import fit_gpytorch_mll_scipy
    from botorch.sampling.pathwise import draw_matheron_paths
    from gpytorch.constraints import GreaterThan
    from gpytorch.kernels import RBFKernel, ScaleKernel
    from gpytorch.likelihoods import GaussianLikelihood
    from gpytorch.mlls import ExactMarginalLogLikelihood
    from gpytorch.priors import LogNormalPrior, NormalPrior
    from linear_operator.utils.cholesky import psd_safe_cholesky

# A warm start can stay in an optimum that new data has outdated, so a fresh one follows this much growth.
GROWTH = 1.3
# On the log posterior per point. A warm start needs no more: the next step carries on from it.
WARM_TOLERANCE = {"ftol": 1e-5}


def new_model(x: Tensor, y: Tensor, ard: bool = False) -> SingleTaskGP:
    """Make the scaled RBF model of Foldager et al. (2023), with a constant mean and learnt noise."""
    kernel = RBFKernel(x.shape[1] if ard else None, lengthscale_prior=LogNormalPrior(0.0, 1.0))
    model = SingleTaskGP(
        x,
        y[:, None],
        likelihood=GaussianLikelihood(noise_constraint=GreaterThan(1e-4)),
        covar_module=ScaleKernel(kernel, outputscale_prior=NormalPrior(1.0, 2.0)),
        outcome_transform=None,
    )
    kernel.lengthscale, model.likelihood.noise = math.sqrt(x.shape[1]), 0.1
    return model


class GPSurrogate(Surrogate):
    """A Gaussian process with hyperparameters at their posterior's mode. A failed fit leaves them.

    Args:
        ard: Give each input a lengthscale of its own.
        warm_start: Start a fit from the last one's hyperparameters, until the data has grown by 30%.
    """

    model: Any

    def __init__(self, ard: bool = False, warm_start: bool = True) -> None:
        self.ard, self.warm_start = ard, warm_start
        self.fresh_size = 0

    def fit(self, x: Tensor, y: Tensor) -> None:
        warm = self.warm_start and len(y) < GROWTH * self.fresh_size
        with warnings.catch_warnings(action="ignore"):  # of jitter, and of inputs outside the unit cube
            if warm:
                self.model.train().set_train_data(x, y, strict=False)
            else:
                self.model, self.fresh_size = new_model(x, y, self.ard), len(y)
            fitted = self._optimise(WARM_TOLERANCE if warm else None)
        if not fitted:
            notify("A GP fit failed, so it kept the hyperparameters that it started from.")
        self.model.eval()

    def _optimise(self, tolerance: dict[str, float] | None) -> bool:
        before = {name: value.clone() for name, value in self.model.named_parameters()}
        try:
            objective = ExactMarginalLogLikelihood(self.model.likelihood, self.model)
            fitted = math.isfinite(fit_gpytorch_mll_scipy(objective, options=tolerance).fval)
        except (RuntimeError, ValueError):
            fitted = False
        if not fitted:
            with torch.no_grad():
                for name, value in self.model.named_parameters():
                    value.copy_(before[name])
        return fitted

    @torch.no_grad()
    def predict(self, x: Tensor) -> Predictive:
        # The marginals alone: the model's `posterior` builds the covariance of the whole pool.
        model, (seen,), noise = self.model, self.model.train_inputs, self.model.likelihood.noise
        kernel, level = model.covar_module, model.mean_module.constant
        root = psd_safe_cholesky(kernel.forward(seen, seen) + noise * torch.eye(len(seen)))
        columns = torch.cat([(model.train_targets - level)[:, None], kernel.forward(seen, x)], dim=1)
        whitened = torch.linalg.solve_triangular(root, columns, upper=False)
        targets, covariances = whitened[:, 0], whitened[:, 1:]
        variance = (kernel.outputscale - covariances.square().sum(0)).clamp(min=0)
        return Predictive(level + targets @ covariances, variance.sqrt(), float(noise.sqrt()))

    @torch.no_grad()
    def draw(self, x: Tensor) -> Tensor:
        # Jointly, by the pathwise form of Wilson et al. (2020), which factorises no pool-sized matrix.
        return draw_matheron_paths(self.model, torch.Size([1]))(x)[0]
