"""Rows that occur twice, and rows that a model has been trained on. Neither may test it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.core.repeats import repeats_by_chance
from uqhole.data.examples import Examples, Subset
from uqhole.data.subsets import manageable
from uqhole.errors import notify, require


def equal_by_chance(examples: Examples) -> bool:
    """Tell whether equal inputs among the examples are to be expected, and so are no copies."""
    return examples.inputs.dim() == 2 and repeats_by_chance(manageable(Subset.whole(examples)).inputs)


def originals(examples: Subset) -> Subset:
    """Keep the first of each set of copies, in the same order."""
    return examples[torch.from_numpy(np.sort(np.unique(examples.keys.numpy(), return_index=True)[1]))]


def split_by_keys(examples: Subset, keys: Tensor) -> tuple[Subset, Subset]:
    """Split examples into those without and those with one of these keys."""
    return examples.partition(torch.isin(examples.keys, keys))


@dataclass(frozen=True)
class Provenance:
    """What a checkpoint knows of its data.

    Attributes:
        digest: Of the source that it was last trained from, with the options that split it.
        trained: The keys of all the rows that it was ever trained on.
        own_split: Whether it was trained from one source and split only, so that they are still apart.
        dependence: The fields of any ``Dependence`` that its split followed.
    """

    digest: str
    trained: Tensor
    own_split: bool = True
    dependence: dict[str, Any] | None = None

    def without_trained(self, examples: Subset, what: str, source: str) -> Subset:
        unseen = split_by_keys(examples, self.trained)[0]
        if (names := examples.source.names) is not None:  # by which a large source's rows may be on record
            unseen = unseen[~torch.isin(names[unseen.rows], self.trained)]
        require(
            len(unseen) or what != "test" or not len(examples),
            f"{source} or its split has changed, and the model was trained on all of the new test set. "
            "Restore the data, or give new rows as data.test.",
        )
        notify(
            f"{source} or its split has changed since the model was trained. Rows that it was trained on are "
            "left out of the test and validation sets, so their figures do not compare with earlier ones."
        )
        return unseen
