"""The ways of sampling that only stored models still have. Each lasts until its model is fitted again."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.core.sampled import Sampled
from uqhole.core.seeds import generator
from uqhole.metrics.uncertainty import in_float64
from uqhole.posteriors.buffers import load_any_shape
from uqhole.posteriors.mend import Mend, SeveralMends, centre_of
from uqhole.posteriors.prior import Prior, paired_noise

DEPTH = 2
LEAD = 1e-3  # in probability, which survives rounding to float32
BISECTIONS = 20


def restore_old_sampling(method: Any, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Make a method sample as it did when this state was stored. It is a hook for ``load_state_dict``."""
    if f"{prefix}posterior.units" in state:
        method.posterior, method.on_features = ReluMend(method).to(method.device), method.on == "features"
    if f"{prefix}posterior.bent" in state or f"{prefix}posterior.0.bent" in state:
        posterior = method.posterior
        posterior.keeps_prediction, is_one_of_several = False, isinstance(posterior, SeveralMends)
        for mend in (part for part in posterior.modules() if isinstance(part, Mend)):
            vars(mend)["sampled_around"] = partial(_bent_samples, mend, is_one_of_several)
    if f"{prefix}log_class_weights" in state:
        method.sample = partial(_with_class_weights, method)
    if f"{prefix}whitening" in state and f"{prefix}path_coordinates" not in state:
        method._deviations = partial(_paired_deviations, method)


def forget_old_sampling(method: Any) -> None:
    """Undo that for a ``FittedMethod`` that is about to be fitted. A mend is made anew anyway."""
    vars(method).pop("_deviations", None)
    if method._buffers.pop("log_class_weights", None) is not None:
        del method.sample


def _with_class_weights(method: Any, x: Tensor) -> Tensor:
    """Add the class weights to the logits, where format 1 had them when it set its conformal limits."""
    return type(method).sample(method, x) + method.log_class_weights


def _paired_deviations(method: Any, x: Tensor, coordinates: Tensor) -> Tensor:
    """Give every input the same draws, as an ``InfiniteNetwork`` of format 1 did."""
    return paired_noise(method.samples, method.outputs, generator(method.seed, "infinite")).to(x.device)[
        :, None
    ]


class ReluMend(nn.Module):
    """Samples as a ``ResidualGP`` of format 1 did, under the kernel of a ReLU network."""

    points: Tensor
    explained: Tensor  # the variance that the data removes at z is ‖k(z, points) · explained‖²
    units: Tensor  # what z is divided by, and what the kernel is multiplied by
    is_fitted, keeps_prediction = True, False

    def __init__(self, method: Any) -> None:
        super().__init__()
        about = method.description
        self.prior, self.has_classes = Prior.of(about.task, method.scale), method.likelihood.has_classes
        noise = paired_noise(method.samples, about.outputs, generator(method.seed, "residual"))
        self.noise = nn.functional.pad(noise, (0, method.outputs - about.outputs))
        self.register_buffer("units", torch.ones(2))
        self.register_load_state_dict_pre_hook(load_any_shape)

    def calibrate(self, held_out: Any) -> None:
        """Leave it as it is, since held-out rows set nothing in it."""

    def sampled_around(self, features: Tensor, model: Tensor) -> Sampled:
        wide = in_float64(features.flatten(1).to(self.units) / self.units[0])
        # The variance is a small difference of the kernel's values, which TF32 would erase.
        explained = self.prior.kernel(wide, in_float64(self.points), DEPTH) @ in_float64(self.explained)
        left = (self.prior.variance(wide, DEPTH) - explained.square().sum(1)).clamp(min=0).to(self.units)
        moves = (self.units[1] * left).sqrt()[:, None] * self.noise.to(left)[:, None]
        centre = centre_of(model, self.has_classes)
        centre = centre.log_softmax(-1) if self.has_classes and len(model) == 1 else centre
        return Sampled(centre.to(moves) + moves)


def _bent_samples(mend: Mend, is_one_of_several: bool, features: Tensor, model: Tensor) -> Sampled:
    """Raise the logit of the model's class until its mean probability leads, as format 2's methods did."""
    logits = Mend.sampled_around(mend, features, model).samples
    votes = centre_of(model, True) if is_one_of_several else in_float64(model).softmax(-1).mean(0)
    is_leader = torch.arange(logits.shape[-1], device=logits.device) == votes.to(logits).argmax(1)[:, None]
    if torch.compiler.is_exporting():  # a program cannot pick rows
        return Sampled(logits + is_leader * _least_raise(logits, is_leader))
    raised = torch.zeros_like(logits[0, :, :1])
    if (behind := ~_leads(logits, is_leader)[:, 0]).any():
        raised[behind] = _least_raise(logits[:, behind], is_leader[behind])
    return Sampled(logits + is_leader * raised)


def _leads(logits: Tensor, is_leader: Tensor) -> Tensor:
    mean = logits.softmax(-1).mean(0)
    return (mean * is_leader).sum(-1, keepdim=True) > (1 + LEAD) * (mean * ~is_leader).amax(-1, keepdim=True)


def _least_raise(logits: Tensor, is_leader: Tensor) -> Tensor:
    """Find the raise [rows, 1] by bisection, from what would put the class first in every sample."""
    high = (logits.amax(-1) - (logits * is_leader).sum(-1)).amax(0)[:, None] + 1
    low = torch.zeros_like(high)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        enough = _leads(logits + is_leader * middle, is_leader)
        low, high = low.where(enough, middle), middle.where(enough, high)
    return high * ~_leads(logits, is_leader)
