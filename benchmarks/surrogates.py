"""The BO surrogates as one would first write them. They run in uqhole's loop, so only the model differs."""

import time
import warnings

import torch
from botorch import fit_gpytorch_mll
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import nn

from uqhole import Predictive, Surrogate
from uqhole.studies.bo.run import search_pool
from uqhole.studies.bo.spec import Study
from uqhole.studies.bo.study import plan
from uqhole.studies.bo.surrogates.gp import GPSurrogate, new_model

PLAIN = {"gp": "PlainGP", "ensemble": "PlainEnsemble"}


class PlainGP(GPSurrogate):
    """The same model, refitted from scratch and queried by BoTorch's usual calls."""

    def fit(self, x, y):
        with warnings.catch_warnings(action="ignore"):
            self.model = new_model(x, y)
            fit_gpytorch_mll(ExactMarginalLogLikelihood(self.model.likelihood, self.model))

    def predict(self, x):
        posterior, noise = self.model.posterior(x), self.model.likelihood.noise
        return Predictive(posterior.mean[:, 0], posterior.variance[:, 0].sqrt(), float(noise.sqrt()))


class PlainEnsemble(Surrogate):
    """Ten fresh networks in turn, under the settings of Foldager et al. (2023)."""

    def fit(self, x, y):
        x, y = x.float(), y.float()[:, None]
        self.networks = [
            nn.Sequential(
                nn.Linear(x.shape[1], 50), nn.ReLU(), nn.Linear(50, 10), nn.ReLU(), nn.Linear(10, 1)
            )
            for _ in range(10)
        ]
        for network in self.networks:
            optimiser = torch.optim.Adam(network.parameters(), 0.01, weight_decay=0.001)
            for _ in range(1500):
                optimiser.zero_grad()
                nn.functional.mse_loss(network(x), y).backward()
                optimiser.step()
        with torch.no_grad():
            self.noise_std = float(torch.stack([n(x) - y for n in self.networks]).square().mean().sqrt())

    def predict(self, x):
        values = torch.stack([network(x.float())[:, 0] for network in self.networks]).double()
        return Predictive(values.mean(0), values.std(0, correction=0), self.noise_std)


def time_run(surrogate: str, seed: int, steps: int) -> tuple[float, float, float]:
    """Seconds, instant regret and total regret of a run, on one thread as in a study's worker."""
    torch.set_num_threads(1)
    study = {"problems": [{"name": "Ackley", "dim": 4}], "surrogates": [surrogate], "seeds": [seed]}
    (run,) = plan(Study.of(study | {"steps": steps}))
    started = time.perf_counter()
    regret = search_pool(run)["regret"]
    return time.perf_counter() - started, regret[-1], sum(regret)
