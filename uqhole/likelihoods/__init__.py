"""One file a task. A likelihood owns its outputs, targets, scores, columns and conformal rule."""

from uqhole.likelihoods.base import Likelihood
from uqhole.likelihoods.categorical import Categorical
from uqhole.likelihoods.gaussian import Gaussian

LIKELIHOODS: dict[str, type[Likelihood]] = {kind.task: kind for kind in (Categorical, Gaussian)}
