"""One end of the data, kept out of training to serve as real but unfamiliar inputs."""

import numpy as np
import torch
from torch import Tensor

from uqhole.data.examples import Subset
from uqhole.data.subsets import capped, manageable
from uqhole.errors import require

AXIS_EXAMPLES = 1000


def _numbers(inputs: Tensor, categorical: int) -> Tensor:
    flat = inputs.flatten(1)
    return flat[:, : flat.shape[1] - categorical].double()


class Region:
    """The last ``share`` of a pool along its first principal axis, but at most half of any class."""

    name = "held_out_region"

    def __init__(self, pool: Subset, share: float, has_classes: bool) -> None:
        require(0 < share <= 0.5, f"data.ood_region is a share above 0 and up to 0.5, not {share}.")
        widening = 8 // pool.source.inputs.dtype.itemsize
        some = manageable(capped(pool, AXIS_EXAMPLES, "ood_region", stratify=False), widening)
        sample, self.step = _numbers(some.inputs, pool.source.categorical), len(some)
        require(sample.shape[1], "data.ood_region needs numeric inputs.")
        self.centre = sample.nanmean(0).nan_to_num()
        centred = (sample - self.centre).nan_to_num()
        spread = centred.std(0).where(centred.std(0) > 0, 1)
        axis = torch.linalg.svd(centred / spread, full_matrices=False).Vh[0]
        self.axis = axis * axis[axis.abs().argmax()].sign() / spread  # the sign is LAPACK's to choose
        places = self._projections(pool)
        self.edge = np.quantile(places, 1 - share)
        labels = np.asarray(pool.labels)
        self.medians = {c: np.median(places[labels == c]) for c in np.unique(labels)} if has_classes else {}

    def _projections(self, examples: Subset) -> np.ndarray:
        parts = examples.at(torch.arange(len(examples)).split(self.step))
        centred = (_numbers(part, examples.source.categorical) - self.centre for part in parts)
        return torch.cat([part.nan_to_num() @ self.axis for part in centred]).numpy()

    def split(self, examples: Subset) -> tuple[Subset, Subset]:
        """Split examples into those outside the region and those in it."""
        places = self._projections(examples)
        inside = places > self.edge
        for label, median in self.medians.items():
            inside &= (examples.labels != label) | (places > median)
        return examples.partition(inside)
