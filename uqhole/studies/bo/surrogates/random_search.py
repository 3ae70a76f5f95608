"""Random search, the baseline that the other surrogates are set against."""

import torch
from torch import Tensor

from uqhole.studies.bo.predictive import Predictive
from uqhole.studies.bo.surrogates.base import Surrogate


class RandomSearch(Surrogate):
    """Rates all points alike, so that chance picks among them. Its calibration is not scored."""

    def fit(self, x: Tensor, y: Tensor) -> None:
        pass

    def predict(self, x: Tensor) -> Predictive:
        return Predictive(torch.zeros(len(x), dtype=x.dtype), torch.ones(len(x), dtype=x.dtype))
