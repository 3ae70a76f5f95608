"""The shuffled control: the OOD AUROC that one network with noise would get.

Each input keeps its mean logits, but takes the deviations of a random other input, from the test and OOD
sets pooled. What the samples knew of that very input is then gone.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from uqhole.core.seeds import generator
from uqhole.metrics.ranking import placements, standard_error
from uqhole.metrics.uncertainty import in_float64, mutual_information

SHUFFLED_ROWS = 20_000  # in all, so that a small set, whose shuffles differ most, gets the most
SHUFFLES = (4, 32)
CHUNK_VALUES = 250_000
LOWEST_LOGIT = -30.0  # in place of a probability of 0, which has no deviation to hand on


def shuffle_gain(familiar: Tensor, unfamiliar: Tensor, labels: int = 1) -> tuple[Tensor, Tensor]:
    """Compute the AUROC less the shuffled one, and its error, from logits [examples, samples, classes].

    Several ``labels`` have all their first logits, and then all their second ones.
    """
    logits = torch.cat([familiar, unfamiliar])
    count, inside = len(logits), len(familiar)
    parts = torch.arange(count).split(CHUNK_VALUES // logits[0].numel() + 1)

    def placed(samples_of: Callable[..., Tensor]) -> Tensor:
        each = (samples_of(rows).transpose(0, 1).unflatten(-1, (-1, labels)).mT for rows in parts)
        scores = torch.cat([mutual_information(samples).sum(1) for samples in each])
        return torch.cat(placements(*scores.tensor_split([inside])))

    logits = in_float64(logits)
    real = placed(lambda rows: logits[rows])
    logits.sub_(logits.amax(-1, keepdim=True)).nan_to_num_(neginf=LOWEST_LOGIT)
    mean = logits.mean(1, keepdim=True)  # centring over the classes would add what the softmax drops
    deviations, random = logits.sub_(mean), generator("shuffle")
    shuffles = min(max(SHUFFLED_ROWS // count, SHUFFLES[0]), SHUFFLES[1])
    control = torch.zeros_like(real)
    for _ in range(shuffles):
        ring = torch.randperm(count, generator=random)
        donors = torch.empty_like(ring).index_copy_(0, ring, ring.roll(1))  # so that none keeps its own
        control += placed(lambda rows, donors=donors: mean[rows] + deviations[donors[rows]]) / shuffles
    gains = (real - control).tensor_split([inside])
    return gains[1].mean(), standard_error(*gains)
