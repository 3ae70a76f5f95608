"""Reading a network that has an output for each pixel or each token, and the labels that go with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uqhole.adapters.base import SMALLEST_PROBABILITY
from uqhole.adapters.chunks import Chunk
from uqhole.adapters.outputs import OutputFormat, is_vector, named_tensors
from uqhole.backbones.features import FeatureLayer, LayerCall, channels_first, head_of
from uqhole.core.description import Task
from uqhole.core.grids import resized
from uqhole.core.inputs import Inputs, main_tensor
from uqhole.data.examples import Examples
from uqhole.errors import listed, require

USUAL_NAMES = ("out", "logits", "prediction", "predicted_depth", "mask", "masks")


@dataclass(frozen=True)
class DenseFormat:
    """How to read what such a network returns.

    Attributes:
        elements: ``pixels``, which may be those of a volume or a signal, or ``tokens``.
        name: That of the tensor which is the prediction.
        axis: Where that has its outputs: 1, −1, or None if it has one and no axis for it.
        upsamples: Whether the outputs are interpolated to the input's size, as Hugging Face's are meant to
            be.
        ignored: The label of an element that has none. A negative class is always such a label.
        marks: The ids that open and close every text and have no label, which count as padding.
    """

    elements: str
    name: str
    axis: int | None
    task: Task = "classification"
    classes: list[Any] | None = None
    are_probabilities: bool = False
    upsamples: bool = False
    ignored: float | None = None
    marks: tuple[int, ...] = ()

    def with_marks(self, x: Inputs, mask: Tensor | None, labels: Tensor | None) -> "DenseFormat":
        """Find the marks in a batch. Nothing trained their outputs, which would swamp a short text's."""
        ids = main_tensor(x).cpu()
        if ids.is_floating_point() or labels is None or labels.shape[1:] != ids.shape[1:] or len(ids) < 3:
            return self
        real = torch.ones_like(ids) if mask is None else mask.long().cpu()
        ends = (ids.gather(1, end[:, None]).unique() for end in (real.argmax(1), real.cumsum(1).argmax(1)))
        labelled = ids[: len(labels)][labels.cpu() >= 0]
        return replace(self, marks=tuple(int(own) for own in ends if len(own) == 1 and own not in labelled))

    def counted(self, x: Inputs, mask: Tensor | None) -> Tensor | None:
        """Take the marks out of a mask that is false at padding."""
        if not self.marks:
            return mask
        ids = main_tensor(x)
        is_word = (ids[..., None] != ids.new_tensor(self.marks)).all(-1)
        return is_word if mask is None else is_word & mask

    def raw(self, result: Any) -> Tensor:
        """Return the prediction among the results, as [batch, outputs, *grid]."""
        outputs = named_tensors(result)[self.name]
        return outputs[:, None] if self.axis is None else outputs.movedim(self.axis, 1)

    def outputs(self, result: Any, x: Inputs) -> Tensor:
        """Return the logits or the quantities, as [batch, outputs, *grid]."""
        outputs = self.raw(result).float()
        outputs = resized(outputs, main_tensor(x).shape[2:]) if self.upsamples else outputs
        if self.classes and outputs.shape[1] == 1:
            outputs = torch.cat([1 - outputs if self.are_probabilities else 0 * outputs, outputs], 1)
        return outputs.clamp(min=SMALLEST_PROBABILITY).log() if self.are_probabilities else outputs

    def last_layer(self, result: Any, calls: list[LayerCall]) -> FeatureLayer:
        head = head_of(
            self.raw(result), calls, "Give `features`: a module, or a function to [batch, width, ...]."
        )
        return FeatureLayer(head.name, takes_outputs=False)

    def features(self, found: Tensor, outputs: Tensor, module: nn.Module | None) -> Tensor:
        """Arrange features as [batch, width, *grid]."""
        found = found.movedim(-1, 1) if self.axis == -1 else channels_first(found, module)
        require(
            found.dim() == outputs.dim() and len(found) == len(outputs),
            f"The features have the shape {list(found.shape)}, and the outputs {list(outputs.shape)}. Give "
            "as `features` a module or a function with a vector for each place.",
        )
        return found

    def labels(self, given: Any, grid: Sequence[int]) -> Tensor:
        """Code one example's labels as class indices, with −1 for none; or as quantities, with NaN."""
        labels, count = _tensor(given), len(self.classes or ())
        axis = -1 if self.axis == -1 else 0
        if labels.dim() == len(grid) + 1 and 1 < count == labels.shape[axis]:
            labels = labels.movedim(axis, 0).float()
            require(
                (labels.sum(0) < 1.01).all(),
                "Some elements have several classes each, and a model predicts one. Mend one network a "
                "class.",
            )
            labels = labels.argmax(0).where(labels.sum(0) > 0, -1)
        labels = labels[0] if labels.dim() == len(grid) + 1 and len(labels) == 1 else labels
        require(
            labels.shape == tuple(grid),
            f"An example's labels have the shape {list(labels.shape)}, and its outputs {list(grid)}. "
            "Give one label for each element.",
        )
        is_ignored = (
            torch.zeros_like(labels, dtype=torch.bool) if self.ignored is None else labels == self.ignored
        )
        if not count:
            return labels.double().masked_fill(is_ignored, torch.nan)
        indices = labels.long()
        wrong = labels[~is_ignored & ((indices >= count) | (indices != labels))]
        require(
            not len(wrong),
            f"A label is {listed(wrong[:1].tolist())}, but the network's classes are numbered from 0 to "
            f"{count - 1}. Renumber the labels; or if that one means unlabelled, give it to mend as "
            "ignore_label.",
        )
        return indices.masked_fill(is_ignored, -1).clamp(min=-1)


def _tensor(values: Any) -> Tensor:
    return values.detach().cpu() if isinstance(values, Tensor) else torch.tensor(np.asarray(values))


def first_labels(own: Tensor | None, y: Any) -> Tensor | None:
    """Return the labels of the first examples, if each has several: a batch's ``own``, or else ``y``'s."""
    if y is not None:
        first = next(iter(y), None) if isinstance(y, list | tuple) or getattr(y, "ndim", 0) > 1 else None
        is_numeric = isinstance(first, Tensor) or np.asarray(first).dtype.kind in "biuf"
        own = _tensor(first)[None] if is_numeric else None
    return own if own is not None and own.dim() > 1 else None


def is_dense(result: Any, rows: int | None, labels: Tensor | None) -> bool:
    """Say whether a result has an output for each element, and either no other or labels that are maps."""
    tensors = named_tensors(result).values()
    are_maps = labels is not None and sum(side > 1 for side in labels.shape[1:]) > 1
    has_vectors = any(is_vector(part, rows) for part in tensors)
    return any(_is_map(part, rows) for part in tensors) and (are_maps or not has_vectors)


def _is_map(part: Tensor, rows: int | None) -> bool:
    return 3 <= part.dim() <= 5 and len(part) == rows and not is_vector(part, rows)


def _layout(outputs: Tensor, x: Tensor) -> tuple[str, int | None]:
    """Tell the kind of elements, and the outputs' axis, by the input's shape."""
    shapes = f"The outputs have the shape {list(outputs.shape)} for inputs of {list(x.shape)}"
    is_sequence = x.dim() == 2 or (
        x.dim() == 3 and outputs.shape[1] == x.shape[1] != outputs.shape[2] != x.shape[2]
    )
    if outputs.dim() == 3 and is_sequence and x.shape[1] in outputs.shape[1:]:
        return "tokens", -1 if outputs.shape[1] == x.shape[1] else 1
    if outputs.dim() == x.dim() - 1 and outputs.shape[1] * x.shape[3] == outputs.shape[2] * x.shape[2]:
        return "pixels", None
    is_last = x.dim() > 3 and outputs.shape[1:-1] == x.shape[2:] != outputs.shape[2:]
    require(
        outputs.dim() == x.dim(),
        f"{shapes}, which is not one for each example, pixel or token. Return [batch, outputs], "
        "[batch, classes, height, width] or [batch, tokens, classes].",
    )
    return "pixels", -1 if is_last else 1


def find_dense_format(
    result: Any, x: Inputs, labels: Tensor | None, declared: OutputFormat, task: Task | None, ignored: Any
) -> DenseFormat:
    """Find how to read the ``result`` of a few inputs, with any ``labels`` of the first examples."""
    main = main_tensor(x)
    maps = {name: part for name, part in named_tensors(result).items() if _is_map(part, len(main))}
    largest = max(part.shape[2:].numel() for part in maps.values())  # as the others are deep supervision's
    names = [name for name in USUAL_NAMES if name in maps][:1]
    is_listed = not isinstance(result, Mapping) or len(maps) == 1
    names = names or [name for name in maps if not is_listed or maps[name].shape[2:].numel() == largest]
    require(
        len(names) == 1,
        f"The network has the outputs {listed(names)}, and nothing shows which is its prediction. Return "
        "that alone, or in a dictionary under `out`.",
    )
    elements, axis = _layout(maps[names[0]], main)
    found = DenseFormat(elements, names[0], axis, ignored=ignored)
    outputs = found.raw(result).float()
    width, grid = outputs.shape[1], outputs.shape[2:]
    has_fractions = labels is not None and labels.is_floating_point() and bool((labels.frac() != 0).any())
    are_binary = labels is not None and bool(
        ((labels == 0) | (labels == 1) | (labels < 0) | (labels == (ignored or 0))).all()
    )
    task = task or ("regression" if has_fractions else "classification" if width > 1 or are_binary else None)
    require(
        task,
        "Nothing shows whether the network's one output is a logit or a quantity. Give "
        "task='classification', with labels of 0 and 1, or task='regression'.",
    )
    is_other_size = elements == "pixels" and grid != main.shape[2:]
    upsamples = is_other_size and (labels is None or labels.shape[-len(grid) :] != grid)
    found = replace(found, task=task, upsamples=upsamples)  # type: ignore[arg-type]
    if task == "regression":
        require(
            width == 1,
            f"The network has {width} outputs for each element, and its labels are quantities. mend takes "
            "one quantity. If they are classes, give them as whole numbers.",
        )
        return found
    are_shares = bool(((outputs >= 0) & (outputs <= 1)).all())
    sums_to_one = width == 1 or bool((outputs.sum(1) - 1).abs().max() < 0.02)
    require(
        not are_shares
        or sums_to_one
        or outputs.max() - outputs.min() < 0.5,  # as an unsure network's logits may
        "The network's outputs lie between 0 and 1 but do not sum to 1, as after a sigmoid for each class. "
        "Return logits, for one class at each element.",
    )
    names = declared.classes if declared.classes and len(declared.classes) == max(width, 2) else []
    return replace(
        found, classes=names or list(range(max(width, 2))), are_probabilities=are_shares and sums_to_one
    )


class ElementLabels:
    """Takes each example's labels from ``y``; or else from a folder's masks, or from a loader's batches."""

    def __init__(self, y: Any, examples: Examples, coded: Callable[[Any, Chunk, int], Tensor]) -> None:
        require(not isinstance(y, str), "Give the masks as a list or an array, or a folder that has both.")
        self.given, self.coded, self.taken = examples.labels if y is None else y, coded, 0

    def take(self, chunk: Chunk, needed: bool = True) -> list[Tensor] | None:
        first, self.taken = self.taken, self.taken + len(chunk.raw)
        own = chunk.labels if self.given is None else self.given[first : self.taken]
        require(
            own is not None or not needed,
            "These examples have no labels. Give them as y, in a loader, or in masks/ beside images/.",
        )
        if own is None:
            return None
        require(
            len(own) == len(chunk.raw),
            f"There are labels for {first + len(own):,} examples, and more examples than that.",
        )
        return [self.coded(labels, chunk, row) for row, labels in enumerate(own)]

    def require_all_taken(self) -> None:
        count = self.taken if self.given is None else len(self.given)
        require(count == self.taken, f"There are labels for {count:,} examples, and {self.taken:,} examples.")
