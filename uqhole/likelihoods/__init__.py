"""One task a file."""

from uqhole.likelihoods.base import Likelihood
from uqhole.likelihoods.categorical import Categorical
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.likelihoods.several import Labels, Quantities

LIKELIHOODS: dict[str, type[Likelihood]] = {
    "classification": Categorical,
    "regression": Gaussian,
    "labels": Labels,
    "quantities": Quantities,
}
"""By a description's ``kind``."""
