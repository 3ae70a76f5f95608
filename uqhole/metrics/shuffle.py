"""The shuffled control: the OOD AUROC that one network with noise would get.

Each input keeps its mean logits, but takes the deviations of a random other input, from the test and OOD
sets pooled. What the samples knew of that very input is then gone.
"""

import torch
from torch import Tensor

from uqhole.metrics.ranking import placements, standard_error
from uqhole.metrics.uncertainty import in_float64, mutual_information
from uqhole.seeds import generator

SHUFFLED_ROWS = 20_000  # in all, so that a small set, whose shuffles differ most, gets the most
SHUFFLES = (4, 32)
LOWEST_LOGIT = -30.0  # in place of a probability of 0, which has no deviation to hand on


def shuffle_gain(familiar: Tensor, unfamiliar: Tensor) -> tuple[Tensor, Tensor]:
    """The AUROC less the shuffled one, and its standard error, from logits [examples, samples, classes]."""
    logits = in_float64(torch.cat([familiar, unfamiliar])).transpose(0, 1)
    count, inside = logits.shape[1], len(familiar)

    def placed(samples: Tensor) -> Tensor:
        return torch.cat(placements(*mutual_information(samples).tensor_split([inside])))

    real = placed(logits)
    logits = (logits - logits.amax(-1, keepdim=True)).nan_to_num(neginf=LOWEST_LOGIT)
    mean = logits.mean(0)  # centring over the classes would only add a constant, which the softmax drops
    deviations, random = logits - mean, generator("shuffle")
    shuffles = min(max(SHUFFLED_ROWS // count, SHUFFLES[0]), SHUFFLES[1])
    control = torch.zeros_like(real)
    for _ in range(shuffles):
        ring = torch.randperm(count, generator=random)
        donors = torch.empty_like(ring).index_copy_(0, ring, ring.roll(1))  # so that none keeps its own
        control += placed(mean + deviations[:, donors.to(logits.device)]) / shuffles
    gains = (real - control).tensor_split([inside])
    return gains[1].mean(), standard_error(*gains)
