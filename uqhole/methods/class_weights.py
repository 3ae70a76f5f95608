"""How much each class counts in a prediction."""

import math
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from uqhole.description import DataDescription
from uqhole.errors import require

ClassWeight: TypeAlias = Literal["balanced"] | list[float] | None


def check_class_weight(chosen: ClassWeight, data: DataDescription) -> None:
    if chosen is None:
        return
    require(data.task == "classification", "model.class_weight is for classes, not regression. Remove it.")
    require(
        chosen == "balanced"
        or (
            isinstance(chosen, list | tuple)
            and len(chosen) == data.outputs
            and all(0 < weight < math.inf for weight in chosen)
        ),
        f"model.class_weight must be 'balanced', or a positive number for each of the {data.outputs} classes "
        f"in their sorted order, not {chosen!r}.",
    )


def class_weights(chosen: ClassWeight, labels: Tensor, classes: int) -> Tensor:
    """[classes]. ``balanced`` gives a class with n of the N examples N / (classes · n)."""
    if chosen != "balanced":
        return torch.tensor(chosen or [1.0] * classes, dtype=torch.float32)
    return len(labels) / (classes * labels.cpu().bincount(minlength=classes).clamp(min=1))
