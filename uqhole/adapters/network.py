"""A trained PyTorch module, which is called where it is and left as it was."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor, nn

from uqhole.adapters.base import (
    SMALLEST_PROBABILITY,
    Adapter,
    blaming,
    require_features,
    require_given,
    require_same,
)
from uqhole.adapters.batches import batches_of
from uqhole.adapters.chunks import Chunk, Observed, Reading
from uqhole.backbones.backbone import call_of, logits_of
from uqhole.backbones.features import Tap, as_vectors, last_layer
from uqhole.backbones.modes import evaluating, uncompiled
from uqhole.core.batch import BATCH_HOOKS
from uqhole.core.description import Task
from uqhole.core.inputs import Inputs, leaves, magnitudes, mapped, rows_in
from uqhole.core.seeds import CPU, generator, sampling, seeded
from uqhole.data.examples import Examples
from uqhole.data.readers.in_memory import as_array, is_data
from uqhole.data.tables.frames import as_frame, as_record, is_frame, is_record
from uqhole.errors import listed, require, suggestion
from uqhole.metrics.uncertainty import in_float64

INPUTS = "inputs"


@dataclass(frozen=True)
class Layout:
    """What one batch showed of a network.

    Attributes:
        shape: Of one input, if that is a single tensor.
        takes_ids: Whether whole numbers stay whole.
        tap: The fields of a ``Tap``; or ``inputs``, or None where a function gives the features.
        squashed: Whether its outputs are probabilities.
        names: Those of its classes.
        columns: Those of the frame that it was mended on.
    """

    shape: list[int] | None
    is_tuple: bool
    takes_ids: bool
    tap: Any = None
    squashed: bool = False
    width: int = 0
    classifies: bool = False
    names: list[Any] | None = None
    columns: list[Any] | None = None
    several: list[str] | None = None
    has_labels: bool = False


def _unwrapped(network: Any) -> nn.Module:
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(network.module)
    return _unwrapped(network._orig_mod) if "_orig_mod" in network._modules else network


class TrainedNetwork(Adapter):
    """It holds the user's own module, and notices if its weights change."""

    def __init__(self, network: nn.Module, layout: Layout, features: Any) -> None:
        self.network, self.layout, self.features = _unwrapped(network), layout, features
        self.name = type(self.network).__name__
        self.classes = (layout.names or list(range(max(layout.width, 2)))) if layout.classifies else None
        self.several, self.has_labels = layout.several, layout.has_labels
        self.digest, self._versions = self._digest(), self._counters()

    @classmethod
    def of(cls, network: nn.Module, x: Inputs, features: Any) -> "TrainedNetwork":
        """From a batch. Whether it classifies is still to be said, with ``as_classifier``."""
        network = _unwrapped(network)
        require(
            not hasattr(network, "sampled"),
            f"A {type(network).__name__} is one of uqhole's methods. "
            "Mend it with uqhole.ResidualGP(mends=...).",
        )
        hooks = [
            h
            for h in BATCH_HOOKS
            if any(
                h in vars(c)
                for c in type(network).__mro__
                if "lightning" not in c.__module__.partition(".")[0]
            )
        ]
        require(
            not hooks,
            f"The module changes its batches in {listed(hooks)}, which only a Trainer calls. "
            "Move that into its "
            "forward, or mend the network inside it on batches that are already changed.",
        )
        is_single = isinstance(x, Tensor)
        lookups = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in network.modules())
        shape = list(x.shape[1:]) if is_single else None
        found = cls(network, Layout(shape, isinstance(x, tuple), lookups or not is_single), features)
        found.layout = found._surveyed(mapped(lambda part: part[:4], x))
        return found

    def _surveyed(self, x: Inputs) -> Layout:
        network, features, run = self.network, self.features, partial(self._outputs, self._placed(x))
        is_scripted = isinstance(network, torch.jit.ScriptModule)
        with self._running():
            outputs, last = run(), None if is_scripted else last_layer(network, run)
        if features is None or (isinstance(features, nn.Module) and features in set(network.modules())):
            require(
                last and not is_scripted if features is None else not is_scripted,
                f"The {self.name} shows no last linear layer. Give `features`: a function of the inputs, "
                "or 'inputs'.",
            )
            names = {module: name for name, module in network.named_modules()}
            tap: Any = asdict(last[0] if last and features is None else Tap(names[features], True))
        elif isinstance(features, str):
            known = [name for name, _ in network.named_modules() if name and not is_scripted]
            require(
                features in (*known, INPUTS),
                f"The {self.name} has no module {features!r}.{suggestion(features, known)} Its last are "
                f"{listed(known[-8:])}.",
            )
            tap = asdict(Tap(features, True)) if features in known else INPUTS
        else:
            require(callable(features), "`features` must be a module, its name, a function, or 'inputs'.")
            tap = None
        before = last[1].sigmoid().to(outputs) if last else outputs[:0]
        squashed = before.numel() == outputs.numel() and torch.allclose(
            before.view_as(outputs), outputs, atol=1e-3
        )
        if outputs.shape[1] > 1:
            squashed |= bool((outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-2).all())
        return replace(self.layout, tap=tap, squashed=bool(squashed), width=outputs.shape[1])

    def as_classifier(self) -> None:
        self.layout = replace(self.layout, classifies=True)
        self.classes = list(range(max(self.layout.width, 2)))

    def with_targets(self, names: list[str], are_labels: bool) -> None:
        self.layout = replace(self.layout, several=names, has_labels=are_labels)
        self.several, self.has_labels = names, are_labels

    def name_classes(self, names: list[Any]) -> None:
        count = len(self.classes or ())
        require(
            len(set(names)) == len(names) == count,
            f"The {self.name} has {count} classes, and `classes` must name each once.",
        )
        self.layout, self.classes = replace(self.layout, names=names), names

    def as_frame(self, inputs: Any) -> Any:
        if self.layout.columns and is_record(inputs):
            return pd.DataFrame([as_record(inputs)])
        has_names = is_frame(inputs) or (self.layout.columns and isinstance(inputs, list) and is_data(inputs))
        return as_frame(inputs) if has_names else inputs

    def read(self, inputs: Any) -> Reading:
        self._require_unchanged()
        shape, inputs = self.layout.shape, self.as_frame(inputs)
        if self.layout.columns and isinstance(inputs, pd.DataFrame):
            absent = [title for title in self.layout.columns if title not in inputs]
            require(not absent, f"The input lacks the columns {listed(absent)}, which the {self.name} takes.")
            inputs = inputs[self.layout.columns]
        batches = batches_of(inputs, None if shape is None else len(shape) + 1, self.layout.is_tuple)
        return Examples(torch.zeros(0), None), (self.observe(*batch) for batch in batches)

    def observe(self, given: Inputs, labels: Tensor | None) -> Chunk:
        x, tap = self._placed(given), self.layout.tap
        with self._running():
            if isinstance(tap, dict):
                outputs, features = Tap(**tap).read(self.network, partial(self._outputs, x))
            elif tap == INPUTS:
                features = torch.cat([part.reshape(len(part), -1) for part in leaves(x)], 1)
                outputs = self._outputs(x)
            else:
                outputs, features = self._outputs(x), as_vectors(torch.as_tensor(self.features(x)))
        require(
            len(features) == len(outputs),
            f"The features have {len(features):,} rows for {len(outputs):,} inputs. "
            "Give others as `features`.",
        )
        outputs = in_float64(outputs).cpu()
        if self.classes:
            outputs = self._logits(outputs)
        elif self.has_labels and self.layout.squashed:
            outputs = outputs.logit(SMALLEST_PROBABILITY)
        prediction = (
            outputs.argmax(1)
            if self.classes
            else (outputs > 0).long()
            if self.has_labels
            else outputs.squeeze(1)
        )
        features = features.to(CPU, torch.promote_types(features.dtype, torch.float32))
        return Chunk(Observed(features, outputs, prediction), self._magnitudes(x), labels, x, self._padding)

    @cached_property
    def _padding(self) -> int | None:
        """The token id that pads its inputs: the one that its first embedding names, or else 0."""
        ids = (part.padding_idx or 0 for part in self.network.modules() if hasattr(part, "padding_idx"))
        return next(ids, None)

    def _logits(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] == 1:
            outputs = torch.cat(
                [1 - outputs if self.layout.squashed else torch.zeros_like(outputs), outputs], 1
            )
        if self.layout.squashed:
            return outputs.clamp(min=SMALLEST_PROBABILITY).log()
        return outputs.maximum(outputs.amax(1, keepdim=True) - 1e4)  # a mask's −∞

    def _magnitudes(self, x: Inputs) -> Tensor:
        """Ids have none. Only the ends of an image are kept, and not the image."""
        if isinstance(x, Tensor) and x.dim() <= 2 and x.is_floating_point():
            return in_float64(x.reshape(len(x), -1)).cpu()
        ends = magnitudes((x,)).cpu()
        return ends[:, None, None] if isinstance(x, Tensor) else ends

    @contextmanager
    def _running(self) -> Iterator[None]:
        # With a stream of its own, in case the network draws numbers even in evaluation mode.
        with (
            sampling,
            torch.no_grad(),
            evaluating(self.network),
            uncompiled(),
            seeded("mend"),
            blaming(self.name),
        ):
            yield

    def _placed(self, x: Inputs) -> Inputs:
        tensors = list(chain(self.network.parameters(), self.network.buffers()))
        device = tensors[0].device if tensors else CPU
        dtype = next((t.dtype for t in tensors if t.is_floating_point()), torch.float32)
        require(
            not (isinstance(x, Tensor) and x.dtype == torch.uint8 and x.dim() > 2) or self.layout.takes_ids,
            "The inputs are raw pixels from 0 to 255. Convert and scale them as you did for the training.",
        )
        keeps = self.layout.takes_ids
        return mapped(lambda p: (p if keeps and not p.is_floating_point() else p.to(dtype)).to(device), x)

    def _outputs(self, x: Inputs) -> Tensor:
        """[rows, outputs]."""
        arguments, keywords = call_of(self.network, x)
        outputs = self.network(*arguments, **keywords)
        outputs = outputs[0] if type(outputs) in (tuple, list) else logits_of(outputs)
        require(
            isinstance(outputs, Tensor),
            f"The {self.name} returns a {type(outputs).__name__}. It must return logits or a quantity, or an "
            "object with `logits`.",
        )
        rows = rows_in(x)
        require(
            outputs.numel() == rows * (outputs.shape[1] if outputs.dim() > 1 else 1)
            or rows == 1 == outputs.dim(),
            f"The {self.name} gives outputs of the shape {list(outputs.shape)} for {rows} inputs. "
            "An output for "
            "each pixel or each token is not supported.",
        )
        return outputs.reshape(rows, -1)

    def _digest(self) -> str:
        digest = hashlib.sha256()
        for values in self.network.state_dict().values():
            if isinstance(values, Tensor) and not values.is_quantized:
                digest.update(values.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def _counters(self) -> list[tuple[int, int]]:
        """PyTorch counts the changes to each tensor, which is far quicker to read than its values."""
        tensors = chain(self.network.parameters(), self.network.buffers())
        return [(t.data_ptr(), 0 if t.is_inference() else t._version) for t in tensors]

    def _require_unchanged(self) -> None:
        if (counters := self._counters()) != self._versions:
            require(
                self._digest() == self.digest,
                f"The {self.name}'s weights have changed since it was mended. Mend it again.",
            )
            self._versions = counters

    def _probe(self) -> Tensor | None:
        """Its outputs and features on noise, which tell apart two networks that have the same weights."""
        if self.layout.shape is None or self.layout.takes_ids:
            return None
        chunk = self.observe(torch.rand(4, *self.layout.shape, generator=generator("probe")), None)
        return torch.cat(
            [part / part.abs().max().clamp(min=1e-30) for part in map(in_float64, chunk.x[:2])], 1
        )

    def state(self) -> dict[str, Any]:
        self._require_unchanged()
        known = {"name": self.name, "digest": self.digest, "probe": self._probe()}
        return {"kind": "network", "layout": asdict(self.layout)} | known

    @classmethod
    def restored(cls, state: dict[str, Any], network: Any, features: Any) -> "TrainedNetwork":
        layout, name = Layout(**state["layout"]), state["name"]
        require_given(network, name)
        require_features(features, layout.tap is None)
        found = cls(network, layout, features) if isinstance(network, nn.Module) else None
        require(
            found and found.digest == state["digest"],
            f"`trained` is not the {name} that was mended: its weights differ. Load them first, "
            "or mend this one.",
        )
        assert found
        require_same(found._probe(), state["probe"], name, tolerance=0.02)  # another device rounds otherwise
        return found


def adapt_network(
    network: nn.Module, x: Any, y: Any, features: Any, task: Task | None
) -> tuple[TrainedNetwork, Reading]:
    x = as_array(x) if sparse.issparse(x) else x
    is_whole = isinstance(x, Tensor | np.ndarray | tuple | Mapping) or is_frame(x)
    require(y is None or is_whole or isinstance(x, list), "A loader has its own labels. Leave y out.")
    require(not isinstance(y, str), "For a network, give the labels themselves, and x without their column.")
    batches = batches_of(x, None, is_tuple=y is not None)
    first = next(batches, None)
    require(first, "The loader gives no batch.")
    assert first
    subject = TrainedNetwork.of(network, first[0], features)
    if is_frame(x):
        subject.layout = replace(subject.layout, columns=as_frame(x).columns.tolist())
    layout, head = subject.layout, [first]
    while (
        y is None
        and first[1] is not None
        and sum(len(b[1]) for b in head) < 200  # type: ignore[arg-type, misc]
        and (more := next(batches, None))
    ):
        head.append(more)
    labels = (
        None
        if y is None and first[1] is None
        else as_array(torch.cat([b[1] for b in head]) if y is None else y)  # type: ignore[misc]
    )
    is_binary = labels is not None and labels.dtype.kind in "biuf" and bool(np.isin(labels, (0, 1)).all())
    if layout.width == 1:
        require(
            task or labels is not None or layout.squashed,
            "The network has one output, and no labels show whether it is a logit or a quantity. "
            "Give task='classification' or task='regression'.",
        )
        task = task or ("classification" if is_binary or labels is None else "regression")
    has_columns = labels is not None and labels.shape[1:] == (layout.width,) and layout.width > 1
    is_one_hot = has_columns and labels is not None and (labels >= 0).all() and np.allclose(labels.sum(1), 1)
    if layout.width > 1 and (task == "regression" or (has_columns and not is_one_hot)):
        names = [str(name) for name in getattr(y, "columns", range(layout.width))]
        subject.with_targets(names, task == "classification" or (task is None and is_binary))
    elif task != "regression":
        subject.as_classifier()
    return subject, (
        Examples(torch.zeros(0), None),
        (subject.observe(*batch) for batch in chain(head, batches)),
    )
