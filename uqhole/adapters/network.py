"""The adapter for a trained PyTorch module, which is called where it is and left as it was."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from uqhole.adapters.base import Adapter, ReferenceRows, blaming, require_features, require_same
from uqhole.adapters.batches import Labelled, batches_of, can_be_cut, first_batches, row_count
from uqhole.adapters.chunks import Chunk, Observed, Reading
from uqhole.adapters.dense import DenseFormat, find_dense_format, first_labels, is_dense
from uqhole.adapters.fingerprint import WATCHED_VALUES
from uqhole.adapters.outputs import OutputFormat, find_format, named_classes
from uqhole.backbones.backbone import call_of
from uqhole.backbones.features import FeatureLayer, LayerCall, averaged, linear_layers, traced
from uqhole.backbones.modes import evaluating
from uqhole.core.batch import BATCH_HOOKS
from uqhole.core.description import Task
from uqhole.core.inputs import Inputs, in_order, magnitudes, main_tensor, mapped, tensors_in
from uqhole.core.seeds import CPU, generator, sampling, seeded
from uqhole.data.examples import Examples
from uqhole.data.readers.in_memory import is_data
from uqhole.data.tables.frames import as_frame, as_record, is_frame, is_record
from uqhole.errors import UserError, listed, require, suggestion
from uqhole.metrics.uncertainty import in_float64

INPUTS = "inputs"
TRIAL_ROWS = 4


@dataclass(frozen=True)
class InputFormat:
    """What a network takes.

    Attributes:
        shape: That of one input, if it is a single tensor.
        takes_ids: Whether whole numbers stay whole.
        columns: Those of the frame that it was mended on.
        has_rows: Whether each tensor has a row for each example, which a batch of graphs has not.
        masks_padding: Whether padding is left out of the mean of a sequence's features.
        names: Those of a dictionary's entries, in the order that training had.
    """

    shape: list[int] | None = None
    is_tuple: bool = False
    takes_ids: bool = True
    columns: list[Any] | None = None
    has_rows: bool = True
    masks_padding: bool = True
    names: tuple[Any, ...] = ()


def unwrapped(network: Any) -> nn.Module:
    """Return the module inside any parallel or compiled wrapper."""
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(network.module)
    return unwrapped(network._orig_mod) if "_orig_mod" in network._modules else network


class NetworkAdapter(Adapter):
    """Calls the user's own module, and notices if its weights change. ``fit`` or ``restore`` it first.

    ``features`` ends as a ``FeatureLayer``, as ``INPUTS``, or as the user's function of the inputs.
    """

    def __init__(self, network: Any, features: Any) -> None:
        self.network, self.features = unwrapped(network), features
        self.name, self.inputs = type(self.network).__name__, InputFormat()
        self.digest, self._fingerprint = self._digest(), self._sampled_weights()
        self._lookups = [m for m in self.network.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
        self._padding = self._lookups[0].padding_idx if self._lookups else None

    def fit(self, x: Any, y: Any, task: Task | None, classes: Any, ignored: float | None = None) -> Reading:
        """Find what the network takes and gives from the first training rows, and read all of those rows."""
        self._require_callable()
        require(
            y is None or not isinstance(x, DataLoader | Dataset), "A loader has its own labels. Leave y out."
        )
        if classes is not None:
            task, classes = "classification", np.asarray(classes).tolist()
        if isinstance(x, list) and (masks := first_labels(None, y)) is not None and masks.dim() > 2:
            shape = getattr(x[0], "shape", ())  # a list of images, each with its mask, is no list of batches
            is_image = len(x) == len(y) and masks.shape[-2:] == shape[-2:]
            self.inputs = InputFormat(list(shape) if is_image and len(shape) == 3 else None)
        batches, declared = self._batches(x, y is not None), self._declared()
        require(first := list(islice(batches, 1)), "The loader gives no batch.")
        (self._first_batch, own), batches = first[0], chain(first, batches)
        trial = self._fit_inputs(self._first_batch, as_frame(x).columns.tolist() if is_frame(x) else None)
        if is_dense(result := self._call(trial)[0], row_count(trial), own := first_labels(own, y)):
            dense = find_dense_format(result, trial, own, declared, task, ignored)
            dense = dense.with_marks(self._first_batch, self._token_mask(self._first_batch), own)
            self._fit_dense(replace(dense, classes=named_classes(dense.classes, classes)), trial)
            return Examples(torch.zeros(0), None), self._chunks(batches)
        head, labels = first_batches(batches, y, classes or declared.classes)
        name, layers = self._feature_module(), linear_layers(self.network)
        result, calls = self._call(trial, {*layers, name} - {None})
        linear = [call for call in calls if call.name in layers]
        further = (self._call(batch)[0] for batch, _ in head)
        found = find_format(result, row_count(trial), linear, further, labels, declared, task)
        self._set_outputs(found.named(classes, getattr(y, "columns", None)))
        outputs = found.parts(result)[0]
        self.inputs = replace(self.inputs, has_rows=row_count(trial) == len(outputs))
        if name is not None:
            self.features = FeatureLayer.after(name, calls)
        elif self.features is None:
            self.features = FeatureLayer.before(linear, outputs)
        return Examples(torch.zeros(0), None), self._chunks(chain(head, batches))

    def _fit_dense(self, dense: DenseFormat, trial: Inputs) -> None:
        self._set_outputs(dense)
        if (name := self._feature_module()) is not None:
            self.features = FeatureLayer(name, takes_outputs=True)
        elif self.features is None:
            one = mapped(lambda part: part[:1], trial) if can_be_cut(trial) else trial
            width = dense.raw(self._call(one)[0]).shape[1]
            self.features = dense.last_layer(*self._call(one, linear_layers(self.network, width)))

    def reference_rows(self, x: Any) -> ReferenceRows:
        """Try the first training batch, since a loader may be read only once. The adapter then forgets it."""
        batch, self._first_batch = self._first_batch, None
        has_rows = self.inputs.has_rows and can_be_cut(batch)

        def read(rows: slice) -> list[Chunk]:
            return [self.chunk(mapped(lambda part: part[rows], batch) if has_rows else batch, None)]

        is_half = any(weights.is_floating_point() and weights.itemsize < 4 for weights in self._weights())
        if self.elements:  # whose outputs are handed on as they are
            return ReferenceRows(read, torch.zeros(0), has_rows, 0.05 if is_half else 2e-3)
        outputs = self.outputs.parts(self._call(batch)[0])[0]
        prediction = self.outputs.decoded(in_float64(outputs).cpu())[1]
        return ReferenceRows(read, prediction, has_rows, 0.05 if is_half or outputs.itemsize < 4 else 2e-3)

    def _declared(self) -> OutputFormat:
        """Return what the network says of its own task, classes or targets."""
        return OutputFormat()

    def _set_outputs(self, outputs: OutputFormat | DenseFormat) -> None:
        self.outputs: Any = outputs
        self.classes = outputs.classes
        if isinstance(outputs, DenseFormat):
            self.elements = outputs.elements
            return
        self.several = outputs.targets
        self.has_labels = bool(outputs.targets) and outputs.task == "classification"
        self.takes_indices = outputs.takes_indices

    def _require_callable(self) -> None:
        require(
            not hasattr(self.network, "sampled"),
            f"A {self.name} is one of uqhole's methods. Mend it with uqhole.ResidualGP(mends=...).",
        )
        own = [c for c in type(self.network).__mro__ if "lightning" not in c.__module__.partition(".")[0]]
        hooks = [hook for hook in BATCH_HOOKS if any(hook in vars(c) for c in own)]
        require(
            not hooks,
            f"The module changes its batches in {listed(hooks)}, which only a Trainer calls. Move that into "
            "its forward, or mend the network inside it on batches that are already changed.",
        )

    def _fit_inputs(self, x: Inputs, columns: list[Any] | None) -> Inputs:
        """Set the ``inputs`` from a batch, and return a few rows of it to try the network on."""
        if can_be_cut(x):
            x = mapped(lambda part: part[:TRIAL_ROWS], x)
        takes_ids = not isinstance(x, Tensor) or bool(self._lookups)
        if not takes_ids and not x.is_floating_point():
            with suppress(UserError):  # whole numbers become floats only for a network that needs that
                self._call(x)
                takes_ids = True
        shape = list(x.shape[1:]) if isinstance(x, Tensor) else None
        names = tuple(x) if isinstance(x, Mapping) else ()
        self.inputs = InputFormat(shape, isinstance(x, tuple), takes_ids, columns, names=names)
        return x

    def _feature_module(self) -> str | None:
        """Return the name of the submodule that ``features`` gives, if it gives one."""
        is_scripted = isinstance(self.network, torch.jit.ScriptModule)
        modules = {} if is_scripted else dict(self.network.named_modules())
        if isinstance(self.features, str) and (self.features in modules or self.features != INPUTS):
            known = list(modules)[1:]
            require(
                self.features in known,
                f"The {self.name} has no module {self.features!r}.{suggestion(self.features, known)} "
                f"Its last are {listed(known[-8:])}.",
            )
            return self.features
        require(
            self.features is None or callable(self.features) or isinstance(self.features, str),
            "`features` must be a module, its name, a function, or 'inputs'.",
        )
        return next((name for name, module in modules.items() if module is self.features), None)

    def as_frame(self, inputs: Any) -> Any:
        if self.inputs.columns and is_record(inputs):
            return pd.DataFrame([as_record(inputs)])
        has_names = is_frame(inputs) or (self.inputs.columns and isinstance(inputs, list) and is_data(inputs))
        return as_frame(inputs) if has_names else inputs

    def read(self, inputs: Any) -> Reading:
        return Examples(torch.zeros(0), None), self._chunks(self.batches(inputs))

    def batches(self, inputs: Any) -> Iterator[Labelled]:
        """Cut a caller's inputs into the network's batches."""
        self._require_unchanged()
        inputs, columns = self.as_frame(inputs), self.inputs.columns
        if columns and isinstance(inputs, pd.DataFrame):
            absent = [title for title in columns if title not in inputs]
            require(not absent, f"The input lacks the columns {listed(absent)}, which the {self.name} takes.")
            inputs = inputs[columns]
        return self._batches(inputs, self.inputs.is_tuple)

    def _batches(self, data: Any, is_tuple: bool) -> Iterator[Labelled]:
        axes = None if self.inputs.shape is None else len(self.inputs.shape) + 1
        return batches_of(data, axes, is_tuple, self.inputs.has_rows)

    def _chunks(self, batches: Iterator[Labelled]) -> Iterator[Chunk]:
        return (self.chunk(*batch) for batch in batches)

    def observed(self, given: Inputs) -> tuple[Inputs, Observed]:
        """Run the network on a batch, and return the batch as it took it, with what the mend sees."""
        given = in_order(given, self.inputs.names)
        layer, x = self.features if isinstance(self.features, FeatureLayer) else None, self._placed(given)
        result, calls = self._call(given, [layer.name] if layer else [])
        if layer:
            require(calls, f"The {self.name} skips its module {layer.name!r}. Name another as `features`.")
        return x, (self._of_elements if self.elements else self._of_rows)(x, result, layer, calls)

    def chunk(self, given: Inputs, labels: Tensor | None = None) -> Chunk:
        x, observed = self.observed(given)
        if not self.inputs.has_rows:  # so copies are known by their features, without the rounding errors
            return Chunk(
                observed, torch.zeros(len(observed.features), 1), labels, observed.features.bfloat16()
            )
        x = {k: v for k, v in x.items() if tensors_in(v)} if isinstance(x, Mapping) else x
        x = x if can_be_cut(x) else tensors_in(x)  # without any texts
        return Chunk(observed, ranged(x), labels, x, (self._padding or 0) if self._lookups else None)

    def _of_elements(
        self, x: Inputs, result: Any, layer: FeatureLayer | None, calls: list[LayerCall]
    ) -> Observed:
        outputs, mask, none = (
            self.outputs.outputs(result, x),
            self.outputs.counted(x, self._token_mask(x)),
            torch.zeros(0),
        )
        if layer:
            found = calls[-1].outputs if layer.takes_outputs else calls[-1].inputs
        else:
            with self._running():
                found = self.features(self._placed(x)) if callable(self.features) else main_tensor(x)
        features = self.outputs.features(torch.as_tensor(found), outputs, calls[-1].module if layer else None)
        mask = mask if mask is not None and mask.shape == outputs[:, 0].shape else none
        return Observed(features.cpu(), outputs.cpu(), none, none, mask.cpu())

    def element_labels(self, given: Any, chunk: Chunk, row: int) -> Tensor:
        return self.outputs.labels(given, chunk.x.outputs.shape[2:])

    def _of_rows(
        self, x: Inputs, result: Any, layer: FeatureLayer | None, calls: list[LayerCall]
    ) -> Observed:
        outputs, *variance = self.outputs.parts(result)
        if layer:
            features = layer.pooled(calls[-1], outputs, self._token_mask(x))
        elif callable(self.features):
            with self._running():
                features = averaged(torch.as_tensor(self.features(self._placed(x))), self._token_mask(x))
        else:
            features = torch.cat([part[:, None].flatten(1) for part in tensors_in(x)], 1)
        if features.shape[0] != outputs.shape[0]:
            raise UserError(
                f"The features have {len(features):,} rows for {len(outputs):,} outputs, as for "
                "a graph's nodes. Give as `features` a module or a function with a row for each example."
            )
        features = features.to(CPU, torch.promote_types(features.dtype, torch.float32))
        outputs, *variance = (in_float64(part).cpu() for part in (outputs, *variance))
        return Observed(features, *self.outputs.decoded(outputs), *variance)

    def _token_mask(self, x: Inputs) -> Tensor | None:
        """Return a mask [rows, tokens] that is false at padding, if the inputs or the network name that."""
        if not self.inputs.masks_padding:
            return None
        if isinstance(x, Mapping) and isinstance(x.get("attention_mask"), Tensor):
            return x["attention_mask"].bool()
        ids = [part for part in tensors_in(x) if not part.is_floating_point()]
        return ids[0] != self._padding if ids and self._padding is not None else None

    @contextmanager
    def _running(self) -> Iterator[None]:
        # With a random stream of its own, in case the network draws numbers even in evaluation mode.
        if torch.compiler.is_exporting():  # which has seen to all this, and cannot trace it
            yield
            return
        with sampling, torch.no_grad(), evaluating(self.network), seeded("mend"), blaming(self.name):
            yield

    def _call(self, x: Inputs, watched: Iterable[Any] = ()) -> tuple[Any, list[LayerCall]]:
        """Return the network's result, and the calls of the ``watched`` submodules."""
        with self._running():
            arguments, keywords = call_of(self.network, self._placed(x))
            return traced(self.network, watched, lambda: self.network(*arguments, **keywords))

    def _placed(self, x: Inputs) -> Inputs:
        """Copy inputs to the network's device and precision, since it may write to them."""
        weights = list(chain(self.network.parameters(), self.network.buffers()))
        device = weights[0].device if weights else CPU
        dtype = next((t.dtype for t in weights if t.is_floating_point()), torch.float32)
        require(
            self.inputs.takes_ids or not (isinstance(x, Tensor) and x.dtype == torch.uint8 and x.dim() > 2),
            "The inputs are raw pixels from 0 to 255. Convert and scale them as you did for the training.",
        )

        def place(part: Any) -> Any:
            if not isinstance(part, Tensor):
                return copy(part).to(device) if hasattr(part, "to") else part
            is_kept = self.inputs.takes_ids and not part.is_floating_point()
            return part.detach().to(device, part.dtype if is_kept else dtype, copy=True)

        return mapped(place, x)

    def _weights(self) -> list[Tensor]:
        stored = (values for values in self.network.state_dict().values() if isinstance(values, Tensor))
        return [values for values in stored if not values.is_quantized and values.layout == torch.strided]

    def _digest(self) -> str:
        digest = hashlib.sha256()
        for values in self._weights():
            digest.update(_bytes_of(values).data)
        return digest.hexdigest()

    def _sampled_weights(self) -> list[tuple[int, bytes]]:
        """Give each tensor's count of changes, and a sample of its values, as fused optimisers count none."""
        return [
            (
                0 if values.is_inference() else values._version,
                _bytes_of(values.flatten()[:: values.numel() // WATCHED_VALUES | 1]).tobytes(),
            )
            for values in self._weights()
        ]

    def _require_unchanged(self) -> None:
        if (fingerprint := self._sampled_weights()) != self._fingerprint:
            require(
                self._digest() == self.digest,
                f"The {self.name}'s weights have changed since it was mended. Mend it again.",
            )
            self._fingerprint = fingerprint

    def _probe(self) -> Tensor | None:
        """Give its features and outputs on noise, which tell apart two networks with the same weights."""
        if self.inputs.shape is None or self.inputs.takes_ids:
            return None
        seen = self.chunk(torch.rand(4, *self.inputs.shape, generator=generator("probe")), None).x
        parts = (
            in_float64(p.flatten(2).mean(2) if self.elements else p) for p in (seen.features, seen.outputs)
        )
        return torch.cat([part / part.abs().max().clamp(min=1e-30) for part in parts], 1)

    def state(self) -> dict[str, Any]:
        self._require_unchanged()
        layer = asdict(self.features) if isinstance(self.features, FeatureLayer) else INPUTS
        return {
            "kind": "network",
            "name": self.name,
            "digest": self.digest,
            "probe": self._probe(),
            "inputs": asdict(self.inputs),
            "outputs": asdict(self.outputs),
            "features": None if callable(self.features) else layer,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take what ``fit`` found from a ``state``, if that is this very network's."""
        name, features = state["name"], state["features"]
        require_features(self.features, features is None)
        require(
            self.digest == state["digest"],
            f"`trained` is not the {name} that was mended: its weights differ. Load them first, "
            "or mend this one.",
        )
        self.features = FeatureLayer(**features) if isinstance(features, dict) else features or self.features
        self.inputs = InputFormat(**state["inputs"])
        self._set_outputs(
            (DenseFormat if "elements" in state["outputs"] else OutputFormat)(**state["outputs"])
        )
        require_same(self._probe(), state["probe"], name, tolerance=0.02)  # another device rounds otherwise


def _bytes_of(values: Tensor) -> np.ndarray:
    return values.to(CPU).flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()


def ranged(x: Inputs) -> Tensor:
    """Give what can lie outside the training range. Of an image that is its extremes, and of ids nothing."""
    if isinstance(x, Tensor) and x.dim() <= 2 and x.is_floating_point():
        return in_float64(x[:, None].flatten(1)).cpu()
    ends = magnitudes(tensors_in(x)).cpu()
    return ends[:, None, None] if isinstance(x, Tensor) else ends
