"""What stands between a caller's rows and a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from uqhole.adapters.chunks import Chunk, Reading
from uqhole.adapters.intake import Intake
from uqhole.data.preparation import Preparation
from uqhole.errors import UserError, require

SMALLEST_PROBABILITY = 1e-7
FEWEST_ROWS = 10


class ReferenceRows(NamedTuple):
    """Some of the user's rows, on which a mend checks itself.

    Attributes:
        read: Reads a slice of the rows as ``predict`` would.
        prediction: Their class places or quantities, from a plain call of the user's model.
        can_be_cut: Whether a row can be read alone, as a graph's node cannot.
        rounding: The share of a value by which the model's arithmetic may vary.
    """

    read: Callable[[slice], Iterable[Chunk]]
    prediction: Tensor
    can_be_cut: bool = True
    rounding: float = 1e-5


class Adapter(ABC):
    """Reads a caller's inputs into chunks. Round a user's own model, their ``x`` is ``Observed``."""

    name: str
    classes: list[Any] | None
    several: list[str] | None = None
    """The names of its targets, if it has several."""
    has_labels = False
    """Whether those are labels, and its outputs their logits."""
    takes_indices = False
    """Whether labels that are numbers are indices into the ``classes``."""
    has_own_threads = False
    """Whether the user's model runs on other threads than PyTorch's."""
    elements = ""
    """``pixels`` or ``tokens``, if each of those has an output."""
    preparation: Preparation | None = None
    intake: Intake | None = None
    """What reads tables and files for it. A user's network takes its inputs as they are."""

    @property
    def task(self) -> str:
        return "classification" if self.classes or self.has_labels else "regression"

    @abstractmethod
    def read(self, inputs: Any) -> Reading: ...

    @abstractmethod
    def state(self) -> dict[str, Any] | None:
        """Return any user's model as plain values, or enough to recognise it."""

    def element_labels(self, given: Any, chunk: Chunk, row: int) -> Tensor:
        """Code the labels of a chunk's row as class indices, with −1 for none; or as quantities, with NaN."""
        raise NotImplementedError

    def as_frame(self, inputs: Any) -> Any:
        return inputs

    def reference_rows(self, x: Any) -> ReferenceRows | None:
        """Choose some of the training inputs for a mend to check itself on, if there is a user's model."""
        return None


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each library has its own types
        said = " ".join(str(error).split())[:400]
        raise UserError(f"The {name} cannot take these inputs: {type(error).__name__}: {said}") from error


def require_given(model: Any, name: str) -> None:
    require(
        model is not None,
        f"This folder does not hold the {name} that was mended. Only Python can give it again: "
        "uqhole.load(folder, trained=model).",
    )


def require_features(features: Any, was_function: bool) -> None:
    require(
        callable(features) == was_function,
        "This model was mended with a function as `features`. Give it again: uqhole.load(folder, "
        "features=...)."
        if was_function
        else "This model finds its own features. Leave `features` out.",
    )


def are_same(found: Tensor, stored: Tensor, tolerance: float) -> bool:
    """Say whether two outputs agree, to this share of the largest."""
    limit = tolerance * float(stored.nan_to_num().abs().max())
    return found.shape == stored.shape and torch.allclose(found, stored, 0, limit, equal_nan=True)


def require_same(found: Tensor | None, stored: Tensor | None, name: str, tolerance: float) -> None:
    """Refuse a model whose outputs on made-up inputs are not the stored ones."""
    require(
        stored is None or (found is not None and are_same(found, stored, tolerance)),
        f"`trained` is not the {name} that was mended: its outputs differ. Give that one, or mend this one.",
    )
