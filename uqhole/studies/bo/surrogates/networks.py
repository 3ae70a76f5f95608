"""Trains the neural surrogates' stacked MLPs on the full batch, and carries them from step to step."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from uqhole.backbones.members import StackedMLP
from uqhole.backbones.mlp import MLP
from uqhole.errors import require
from uqhole.studies.bo.entries import check_whole, is_number
from uqhole.studies.bo.predictive import Predictive
from uqhole.studies.bo.surrogates.base import Surrogate, fold_of

CHUNK = 500  # points at a time, so that the activations stay in the cache


class NeuralSurrogate(Surrogate):
    """Holds ``copies`` independent models in one stack: one for the search, or one for each fold."""

    def __init__(self, hidden: Sequence[int], rate: float, epochs: int, epochs_per_point: int | None) -> None:
        require(isinstance(hidden, list | tuple), f"hidden must be a list of widths, not {hidden!r}.")
        for width in hidden:
            check_whole(width, 1, "Each hidden width")
        require(is_number(rate) and rate > 0, f"rate must be positive, not {rate!r}.")
        check_whole(epochs, 1, "epochs")
        check_whole(1 if epochs_per_point is None else epochs_per_point, 1, "epochs_per_point")
        self.hidden, self.rate, self.epochs, self.epochs_per_point = hidden, rate, epochs, epochs_per_point
        self.size = 0

    @abstractmethod
    def _create(self, dim: int, copies: int) -> torch.optim.Optimizer:
        """Make fresh networks, and return their optimiser."""

    @abstractmethod
    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        """Sum the copies' losses, each on its own x [copies, points, dim] and y [copies, points]."""

    @abstractmethod
    def _settle(self, x: Tensor, y: Tensor) -> Tensor:
        """Fix what predictions need, once training has ended, and return each copy's noise [copies]."""

    @abstractmethod
    def _sample(self, x: Tensor) -> Tensor:
        """Return function values [samples, copies, points] at x [points, dim]."""

    def _stack(self, dim: int, count: int) -> StackedMLP:
        return StackedMLP([MLP(shape=(dim,), outputs=1, hidden=self.hidden) for _ in range(count)])

    def _adam(self, parameters: Iterable[nn.Parameter], weight_decay: float = 0) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self.rate, weight_decay=weight_decay, fused=True)

    def _train(self, x: Tensor, y: Tensor) -> None:
        copies, size, dim = x.shape
        if self.size and self.epochs_per_point:
            epochs = min(self.epochs_per_point * max(size - self.size, 1), self.epochs)
        else:
            self.optimiser, epochs = self._create(dim, copies), self.epochs
        self.size = size
        x, y = x.float(), y.float()
        for _ in range(epochs):
            self.optimiser.zero_grad()
            self._loss(x, y).backward()
            self.optimiser.step()
        with torch.no_grad():
            self.noise_std = self._settle(x, y).double()

    @torch.no_grad()
    def _values(self, x: Tensor) -> Tensor:
        return torch.cat([self._sample(chunk) for chunk in x.float().split(CHUNK)], dim=-1).double()

    def fit(self, x: Tensor, y: Tensor) -> None:
        self._train(x[None], y[None])

    def predict(self, x: Tensor) -> Predictive:
        values = self._values(x)[:, 0]
        mean = values.mean(0)
        return Predictive(mean, values.sub_(mean).square_().mean(0).sqrt(), self.noise_std[0])

    def draw(self, x: Tensor) -> Tensor:
        values = self._values(x)[:, 0]
        return values[torch.randint(len(values), ())]

    def held_out(self, x: Tensor, y: Tensor, folds: int) -> Predictive:
        fold, points = fold_of(len(y), folds), torch.arange(len(y))
        # Stacked folds need one size, so a fold with a point more to train on leaves out its newest.
        others = [points[fold != k] for k in range(folds)]
        rows = torch.stack([each[: len(others[0])] for each in others])
        self._train(x[rows], y[rows])
        std, mean = torch.std_mean(self._values(x)[:, fold, points], 0, correction=0)
        return Predictive(mean, std, self.noise_std[fold])
