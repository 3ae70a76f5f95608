"""The adapter of uqhole's own methods, which take the inputs as they were prepared in training."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uqhole.adapters.base import Adapter
from uqhole.adapters.chunks import Chunk, Reading
from uqhole.adapters.dense import DenseFormat
from uqhole.adapters.intake import Intake
from uqhole.core.description import CHUNK
from uqhole.core.inputs import Inputs, in_chunks, magnitudes, placed
from uqhole.data.examples import Examples, Subset
from uqhole.data.preparation import Preparation
from uqhole.data.sources import Reader
from uqhole.errors import require


class MethodAdapter(Adapter):
    """Reads a caller's rows for a method. Any ``reader`` takes the place of the preparation's own."""

    intake: Intake

    def __init__(self, method: Any, preparation: Preparation | None, reader: Reader | None = None) -> None:
        about, self.method, self.name = method.description, method, method.name
        numbered = (
            list(range(about.outputs)) if about.task == "classification" and not about.targets else None
        )
        self.classes = preparation.targets.classes if preparation else numbered
        self.several, self.elements, self.preparation = about.targets, about.elements, preparation
        self.intake = Intake(about, preparation, reader, method.device)
        self._takes_tree = about.dtypes is not None

    def as_frame(self, inputs: Any) -> Any:
        return inputs if self._takes_tree else self.intake.frame(inputs)

    def read(self, inputs: Any) -> Reading:
        if self._takes_tree:
            tree = self.intake.tree(inputs)
            return Examples(magnitudes(tree), None), map(self._chunk, in_chunks(tree, CHUNK))
        examples, size = self.intake.read(inputs), self.method.description.chunk
        parts: Iterable[torch.Tensor] = examples.inputs.split(size)
        if self.elements:
            own = np.broadcast_to(examples.inputs.shape[2:], (len(examples), examples.inputs.dim() - 2))
            sizes = np.split(own if examples.sizes is None else examples.sizes, range(size, len(own), size))
            return examples, (
                self._chunk(raw)._replace(sizes=each) for raw, each in zip(parts, sizes, strict=True)
            )
        texts = (Subset.whole(examples).texts(slice(at, at + size)) for at in range(0, len(examples), size))
        return examples, map(self._chunk, parts, texts)

    def _chunk(self, raw: Inputs, texts: tuple[Any, ...] = ()) -> Chunk:
        method, scaling = self.method, self.intake.scaling
        x = scaling.for_method(raw, method.takes_raw, texts) if scaling and not scaling.tree else raw
        return Chunk(placed(x, method.device, method.dtype), magnitudes(raw), whole=raw)

    def element_labels(self, given: Any, chunk: Chunk, row: int) -> torch.Tensor:
        if (legend := self.intake.reader.legend) and chunk.sizes is not None:
            labels, size = legend.read(given), chunk.sizes[row].tolist()
            require(
                list(labels.shape) == size,
                f"{given if isinstance(given, str | Path) else 'A mask'} has the shape {list(labels.shape)}, "
                f"and its image {size}. Give each image's own mask.",
            )
            return labels
        about = DenseFormat(self.elements, "", 1, classes=self.classes)
        return about.labels(given, chunk.raw.shape[2:])

    def state(self) -> None:
        return None
