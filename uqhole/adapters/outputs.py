"""Which of a network's outputs is its prediction, and what that means. What nothing shows is asked for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from uqhole.adapters.base import SMALLEST_PROBABILITY
from uqhole.backbones.backbone import logits_of
from uqhole.backbones.features import LayerCall, are_close
from uqhole.core.description import Task
from uqhole.errors import listed, notify, require
from uqhole.metrics.uncertainty import in_float64

MEANS = ("mean", "mu", "loc")
PREDICTIONS = ("logits", *MEANS, "prediction")
VARIANCES: dict[str, Callable[[Tensor], Tensor]] = {
    "variance": lambda values: values,
    "std": lambda values: values * values.abs(),
    "log_variance": torch.exp,
    "log_std": lambda values: (2 * values).exp(),
}
"""The forms in which a network gives its noise, each with the way to a variance."""
SYNONYMS = {"var": "variance", "sigma": "std", "log_var": "log_variance", "logvar": "log_variance"}


@dataclass(frozen=True)
class OutputFormat:
    """How to read what a network returns.

    Attributes:
        index, width: Which of its tensors is the prediction, and how many columns that has.
        targets: The columns' names, if each is a quantity or a label of its own.
        takes_indices: Whether whole numbers as labels are indices into the ``classes``.
        variance: Which tensor gives the noise, and in which of the ``VARIANCES``.
        is_packed: Whether one tensor holds the means and then the noise, and counts as two.
    """

    index: int = 0
    width: int = 0
    task: Task | None = None
    are_probabilities: bool = False
    classes: list[Any] | None = None
    targets: list[str] | None = None
    takes_indices: bool = False
    variance: tuple[int, str] | None = None
    is_packed: bool = False

    def named(self, classes: list[Any] | None, columns: Any) -> "OutputFormat":
        """Take the user's names for the classes, or those of the labels' columns for unnamed targets."""
        if classes is not None:
            return replace(self, classes=named_classes(self.classes, classes), takes_indices=False)
        is_unnamed = columns is not None and self.targets == [str(index) for index in range(len(columns))]
        return replace(self, targets=list(map(str, columns))) if is_unnamed else self

    def parts(self, result: Any) -> list[Tensor]:
        """Return the prediction and any variance from a network's result, each [rows, width]."""
        tensors = list(named_tensors(result).values())
        if self.is_packed:
            tensors = list(tensors[0].reshape(-1, 2 * self.width).chunk(2, 1))
        found = [tensors[self.index]]
        if self.variance:
            found.append(VARIANCES[self.variance[1]](tensors[self.variance[0]].float()))
        return [part.reshape(-1, self.width) for part in found]

    def decoded(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits or the quantities [rows, outputs], and the network's own prediction."""
        if self.task == "regression":
            return outputs, outputs.squeeze(1)
        if self.targets:
            logits = outputs.logit(SMALLEST_PROBABILITY) if self.are_probabilities else outputs
            return logits, (logits > 0).long()
        if self.width == 1:
            outputs = torch.cat(
                [1 - outputs if self.are_probabilities else torch.zeros_like(outputs), outputs], 1
            )
        logits = outputs.clamp(min=SMALLEST_PROBABILITY).log() if self.are_probabilities else outputs
        return logits.maximum(logits.amax(1, keepdim=True) - 1e4), outputs.argmax(1)  # a mask's −∞


def named_classes(own: list[Any] | None, names: list[Any] | None) -> list[Any] | None:
    """Return the user's names for a network's classes, or else its own."""
    require(
        names is None or len(set(names)) == len(names) == len(own or ()),
        f"The network has {len(own or ())} classes, and `classes` must name each once.",
    )
    return names or own


def named_tensors(result: Any) -> dict[str, Tensor]:
    """Return the tensors of a network's result by name, or by position where they have none."""
    if (logits := logits_of(result)) is not result:
        result = {"logits": logits}
    elif isinstance(result, Distribution):
        result = {"mean": result.mean, "variance": result.variance}
    elif isinstance(result, tuple | list):
        result = dict(zip(getattr(result, "_fields", range(len(result))), result, strict=True))
    elif not isinstance(result, Mapping):
        result = {0: result} if isinstance(result, Tensor) else getattr(result, "__dict__", {})
    return {str(name): part for name, part in result.items() if isinstance(part, Tensor)}


def find_format(
    result: Any,
    rows: int | None,
    layers: list[LayerCall],
    further: Iterable[Any],
    labels: Tensor | None,
    declared: OutputFormat,
    task: Task | None,
) -> OutputFormat:
    """Find how to read a network's outputs.

    Args:
        result: What it returned for a few ``rows``, with the calls of its linear ``layers``.
        further: What it returns for the first batches.
        labels: Those of the training rows, as numbers [rows, targets].
        declared: What the network says of itself. The user's ``task`` overrides it.
    """
    names, tried = list(named_tensors(result)), _vectors(result, rows)
    outputs = _joined(list(map(named_tensors, further)), tried)
    if not any(part.shape[1] == declared.width for part in tried.values()):
        declared = OutputFormat()  # which was said of a model inside the network
    task = task or declared.task
    if labels is not None and task != "regression" and not declared.targets and _are_distributions(labels):
        labels = labels.argmax(1, keepdim=True).double()

    first, count = next(iter(outputs.values())), 0 if labels is None else labels.shape[1]
    is_packed = len(names) == 1 and first.shape[1] == 2 * count and _task(task, labels, 2) == "regression"
    if is_packed:
        names, outputs = ["0", "1"], dict(zip("01", first.chunk(2, 1), strict=True))
    if labels is not None:  # any that are missing are named later
        outputs = {name: part[: len(labels)] for name, part in outputs.items()}
    hidden = [name for name in tried if any(are_close(call.inputs, tried[name]) for call in layers)]
    name = _prediction_among(outputs, labels, hidden)
    own, width = outputs[name], outputs[name].shape[1]

    is_softmax = _are_distributions(own)
    is_sigmoid = _are_shares(own) and any(
        are_close(c.outputs.sigmoid(), tried.get(name, own)) for c in layers
    )
    has_classes = (
        is_softmax or is_sigmoid or _are_distributions(own.exp()) or (name == "logits" and width > 1)
    )
    task = _task(task, labels, width) or ("classification" if has_classes else None)
    task = task or ("regression" if name in MEANS else None)
    require(
        task,
        "No labels show whether the network's outputs are logits or quantities. Give the labels, or "
        "task='classification' or task='regression'.",
    )

    found = OutputFormat(names.index(name), width, task, is_softmax or is_sigmoid, is_packed=is_packed)
    titles = declared.classes if width > 1 else None
    is_multilabel = count > 1 if count else declared.targets or (is_sigmoid and not is_softmax)
    if width > 1 and (task == "regression" or is_multilabel):
        found = replace(found, targets=titles or [str(index) for index in range(width)])
    elif task == "classification":
        found = replace(found, classes=titles or list(range(max(width, 2))), takes_indices=bool(titles))
    noise = _noise(name, outputs, labels) if task == "regression" else None
    if noise and width > 1:
        notify("The network's variances are left out. With several targets, each has one noise level.")
        return found
    return replace(found, variance=noise and (names.index(noise[0]), noise[1]))


def is_vector(part: Tensor, rows: int | None) -> bool:
    """Say whether a tensor has a vector for each example. The ``rows`` may be the nodes of fewer graphs."""
    return part.dim() > 0 and all(size == 1 for size in part.shape[2:]) and len(part) <= (rows or len(part))


def _vectors(result: Any, rows: int | None) -> dict[str, Tensor]:
    """Return the tensors of a result that have a vector for each example, as [rows, width]."""
    tensors, found = named_tensors(result), {}
    for name, part in tensors.items():
        part = part.reshape(1, -1) if rows == 1 and part.dim() < 2 else part  # a squeezed batch
        if is_vector(part, rows):
            found[name] = part.reshape(len(part), -1)
    require(tensors, f"The network's {type(result).__name__} holds no tensor. Return logits or a quantity.")
    shapes = listed(list(part.shape) for part in tensors.values())
    require(found, f"The outputs have the shape {shapes}, which has no row for each example.")
    return found


def _joined(results: list[dict[str, Tensor]], tried: dict[str, Tensor]) -> dict[str, Tensor]:
    """Join the batches' outputs, without those whose width changes, such as weights over the tokens."""
    found = {}
    for name, first in tried.items():
        parts = [in_float64(result[name]).cpu() for result in results]
        if all(part.dim() < 2 or part.shape[1] == first.shape[1] for part in parts):
            found[name] = torch.cat([part.reshape(-1, first.shape[1]) for part in parts])
    require(found, "The outputs' width changes with the batch. For tokens, return [batch, tokens, classes].")
    return found


def _prediction_among(outputs: dict[str, Tensor], labels: Tensor | None, hidden: list[str]) -> str:
    """Name the prediction, by its name or else by its error. The ``hidden`` outputs feed later layers."""
    rivals = [name for name in PREDICTIONS if name in outputs][:1] or list(outputs)
    if len(rivals) > 1 and labels is not None:
        said = {name: _predicted(outputs[name], labels) for name in rivals}
        errors = {name: float((own - labels[: len(own)]).square().mean()) for name, own in said.items()}
        best = min(errors, key=errors.__getitem__)
        close = 1.5 * errors[best] + 0.02 * float(labels.var(0, correction=0).mean())
        rivals = [n for n in rivals if n == best or (errors[n] <= close and not said[n].equal(said[best]))]
    rivals = [name for name in rivals if name not in hidden] or rivals
    require(
        len(rivals) == 1,
        f"The network has the outputs {listed(rivals)}, and no labels show which is its prediction. Return "
        "that alone, or in a dictionary under `logits`, or under `mean` beside any `variance`.",
    )
    return rivals[0]


def _predicted(outputs: Tensor, labels: Tensor) -> Tensor:
    if outputs.shape[1] != labels.shape[1]:
        return outputs.argmax(1, keepdim=True).double()
    threshold = 0.5 if _are_shares(outputs) else 0
    return (outputs > threshold).double() if _are_binary(labels) else outputs


def _noise(mean: str, outputs: dict[str, Tensor], labels: Tensor | None) -> tuple[str, str] | None:
    """Name the output that gives the noise, and its form, by its name or else by the labels' likelihood."""
    means = outputs[mean]
    others = [name for name in outputs if name != mean and outputs[name].shape == means.shape]
    for name in others:
        if (form := SYNONYMS.get(name, name)) in VARIANCES:
            return name, form
    if not others or labels is None or labels.shape[1] != means.shape[1]:
        return None
    squares = (means - labels[: len(means)]).square()

    def nll(variance: Tensor) -> float:
        return float((squares / variance + variance.log()).mean().nan_to_num(torch.inf)) / 2

    costs = {(name, form): nll(VARIANCES[form](outputs[name])) for name in others for form in VARIANCES}
    if min(costs.values()) <= nll(squares.mean(0)) + 0.5:
        return min(costs, key=costs.__getitem__)
    notify(f"The network's output {listed(others)} does not fit its errors as a variance, and is left out.")
    return None


def _task(given: Task | None, labels: Tensor | None, width: int) -> Task | None:
    """Return the given task, or the one that the labels show for an output of this width."""
    if given or labels is None:
        return given
    are_classes = labels.shape[1] == 1 < width and labels.equal(labels.round())
    return "classification" if are_classes or _are_binary(labels) else "regression"


def _are_binary(labels: Tensor) -> bool:
    return bool(((labels == 0) | (labels == 1)).all())


def _are_shares(values: Tensor) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _are_distributions(values: Tensor) -> bool:
    return values.shape[1] > 1 and _are_shares(values) and bool(((values.sum(1) - 1).abs() < 1e-2).all())
