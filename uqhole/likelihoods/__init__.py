"""The likelihoods, by a description's ``kind``."""

from uqhole.likelihoods.base import TaskLikelihood
from uqhole.likelihoods.categorical import Categorical
from uqhole.likelihoods.fields import Fields
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.likelihoods.masks import Masks, Tags
from uqhole.likelihoods.several import SeveralLabels, SeveralQuantities

LIKELIHOODS: dict[str, type[TaskLikelihood]] = {
    "classification": Categorical,
    "regression": Gaussian,
    "labels": SeveralLabels,
    "quantities": SeveralQuantities,
    "masks": Masks,
    "tags": Tags,
    "fields": Fields,
}
