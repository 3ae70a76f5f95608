"""A random forest (Breiman, 2001)."""

import numpy as np
import sklearn
import torch
from sklearn.tree import DecisionTreeRegressor
from torch import Tensor

from uqhole.studies.bo.entries import check_whole
from uqhole.studies.bo.predictive import Predictive
from uqhole.studies.bo.surrogates.base import Surrogate


def _as_trees_take(x: Tensor) -> np.ndarray:
    return x.float().contiguous().numpy()


class Forest(Surrogate):
    """A random forest, whose latent spread is the trees' and whose noise is the out-of-bag RMSE.

    The trees are scikit-learn's, grown here because its forest spends most of a small fit on checks.

    Args:
        trees: The number of trees.
        depth: Their greatest depth. By default there is none.
    """

    def __init__(self, trees: int = 100, depth: int | None = None) -> None:
        check_whole(trees, 2, "The forest's trees")
        check_whole(1 if depth is None else depth, 1, "The forest's depth")
        self.size, self.depth = trees, depth

    def fit(self, x: Tensor, y: Tensor) -> None:
        random = np.random.RandomState(int(torch.randint(2**31, ())))
        counts = random.multinomial(len(y), np.full(len(y), 1 / len(y)), self.size)
        inputs = _as_trees_take(x)
        with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
            self.trees = [
                DecisionTreeRegressor(max_depth=self.depth, random_state=random).fit(
                    inputs, y.numpy(), sample_weight=bag, check_input=False
                )
                for bag in counts.astype(float)
            ]
        out_of_bag = self._values(x).where(torch.from_numpy(counts == 0), torch.nan).nanmean(0)
        self.noise_std = float((y - out_of_bag).square().nanmean().sqrt().nan_to_num(1))

    def predict(self, x: Tensor) -> Predictive:
        values = self._values(x)
        mean = values.mean(0)
        return Predictive(mean, values.sub_(mean).square_().mean(0).sqrt(), self.noise_std)

    def draw(self, x: Tensor) -> Tensor:
        return self._values(x)[torch.randint(self.size, ())]

    def _values(self, x: Tensor) -> Tensor:
        inputs = _as_trees_take(x)
        return torch.from_numpy(np.stack([tree.tree_.predict(inputs)[:, 0] for tree in self.trees]))
