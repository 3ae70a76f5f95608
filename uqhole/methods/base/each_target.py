"""A method that is fitted in one call takes several targets as one copy of itself for each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uqhole.core.batch import Batch, BatchPlan, Pairs, TrainingSet
from uqhole.core.description import DataDescription
from uqhole.core.inputs import Inputs
from uqhole.methods.base.building import BuiltModule


@dataclass
class OneTarget(TrainingSet):
    whole: TrainingSet
    place: int

    def __post_init__(self) -> None:
        self.has_ranges, self.table = True, self.whole.table  # the whole method keeps any ranges

    def describe(self) -> DataDescription:
        return self.whole.describe().of_target(self.place)

    def follow(self, plan: BatchPlan) -> None:
        self.whole.follow(plan)

    def in_order(self) -> Pairs:
        return self

    def __iter__(self) -> Iterator[tuple[Inputs, Tensor]]:
        return ((x, y[:, self.place]) for x, y in self.whole.in_order())

    def given_labels(self) -> np.ndarray:
        return self.whole.given_labels()[:, self.place]


class EachTarget:
    """What such a ``method`` does in the place of its own code. Its copies are in ``per_target``."""

    @staticmethod
    def build(method: Any, description: DataDescription, seed: int = 0) -> None:
        copies = [type(method)(**method.given_arguments) for _ in range(description.outputs)]
        BuiltModule.build(method, description, seed)
        for place, copy in enumerate(copies):
            copy.build(description.of_target(place), seed)
        method.per_target = nn.ModuleList(copies).requires_grad_(False).to(method.device, method.dtype)
        method.rounds, method.network_parameters = 1, copies[0].network_parameters
        method.likelihood.requires_grad_(False)

    @staticmethod
    def fit_batches(method: Any, training: TrainingSet) -> None:
        for x, _ in () if training.has_ranges else training.in_order():
            method.extremes.add(x)
        for place, copy in enumerate(method.per_target):
            copy.to(method.device, method.dtype).fit_to(OneTarget(training, place))
            if copy.likelihood.has_noise:
                levels = torch.zeros(len(copy.likelihood.levels), 1, 1, device=method.device)
                method.likelihood.parts[place].set_noise(
                    copy.likelihood.moments(levels)[1].square().mean().sqrt()
                )

    @staticmethod
    def fit_held_out(method: Any, held_out: Iterable[Batch]) -> None:
        batches = list(held_out)
        for place, copy in enumerate(method.per_target):
            copy.fit_held_out([batch._replace(y=batch.y[:, place]) for batch in batches])

    @staticmethod
    def sample(method: Any, x: Inputs) -> Tensor:
        each = [method.likelihood.narrowed(copy.sample(x)) for copy in method.per_target]
        return torch.stack(each, -1)

    diagnostics: Any = staticmethod(lambda _: {})
    create = fit_until = baseline = get_extra_state = set_extra_state = staticmethod(lambda *_: None)


def or_each_target(name: str, own: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(own)
    def wrapper(method: Any, *arguments: Any, **options: Any) -> Any:
        given = arguments[0] if name == "build" and arguments else options.get("description")
        about = given if name == "build" else getattr(method, "description", None)
        is_split = about and about.targets and not method.takes_several_targets
        return (getattr(EachTarget, name) if is_split else own)(method, *arguments, **options)

    return wrapper


def split_by_target(kind: type) -> None:
    """Have the class's own code give way to ``EachTarget``'s where there are several."""
    for name in (name for name in vars(EachTarget) if name in vars(kind) and not name.startswith("_")):
        setattr(kind, name, or_each_target(name, vars(kind)[name]))
