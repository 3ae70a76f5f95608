"""The front of a mended estimator, which takes that estimator's outputs beside the inputs."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from uqhole.adapters.chunks import Chunk, Observed
from uqhole.adapters.estimator import EstimatorAdapter
from uqhole.adapters.libraries import LibraryAdapter
from uqhole.errors import require
from uqhole.model.base import BaseModel
from uqhole.model.export.columns import ColumnsFront
from uqhole.model.export.program import Feed


class EstimatorFront(ColumnsFront):
    """Reads ``outputs`` [rows, width], which are the estimator's probabilities, margins or quantities.

    If its ``predict`` does not follow from those, as with a tuned threshold, it reads ``classes`` [rows] too.
    A run has ``parts``, with an estimator of this kind for each target, whose outputs stand side by side.
    """

    def __init__(self, model: BaseModel, library: LibraryAdapter) -> None:
        super().__init__(model)
        self.library, self.dtype = library, torch.float64
        self.takes_classes, self.parts = library.has_threshold, model.sampler.exported_parts()

    def forward(self, feed: Feed) -> tuple[Chunk, Tensor]:
        raw, refused = self.raw(feed)
        said = feed["outputs"] * torch.ones(1, dtype=torch.float64)
        if len(self.parts) > 1:
            each = map(self._decoded, said.chunk(len(self.parts), 1))
            decoded = tuple(torch.stack(own, -1) for own in zip(*each, strict=True))
        else:
            decoded = self._decoded(said)
        observed = Observed(self.prepared(raw).flatten(1), *decoded)
        if self.takes_classes:
            observed = observed._replace(prediction=feed["classes"])
        return Chunk(observed, raw), refused | ~said.isfinite().all(1)

    def for_estimator(self, chunk: Chunk) -> Tensor:
        frames = self.parts[0].frames
        if not (self.scaling and frames and frames.reads_raw):
            return super().for_estimator(chunk)
        raw = frames.filled(self.scaling.for_method(chunk.raw, True).raw.flatten(1))
        return frames.as_numbers(raw) if frames.form == "numbers" else raw

    def _decoded(self, said: Tensor) -> tuple[Tensor, ...]:
        """Give what the library's adapter gives: the outputs, the prediction and any variance."""
        library = self.library
        if library.gives_variance:
            return said[:, :1], said[:, 0], said[:, 1:]
        if library.has_labels:
            return library.logits_of(said), (said > 0.5).long()
        if not library.classes:
            return said, said.squeeze(1) if said.shape[1] == 1 else said
        if library.gives_margins:
            said = torch.cat([-said, said], 1) if said.shape[1] == 1 else said
            return said, said.argmax(1)
        return library.logits_of(said), said.argmax(1)

    def _said(self, observed: Observed) -> Tensor:
        """Undo ``_decoded``."""
        library, outputs = self.library, observed.outputs
        if library.gives_variance:
            return torch.cat([outputs, observed.variance], 1)
        if library.gives_margins and library.classes:
            return outputs[:, 1:] if outputs.shape[1] == 2 else outputs
        return outputs.sigmoid() if library.has_labels else outputs.exp() if library.classes else outputs

    @property
    def wanted(self) -> str:
        """What the user is to give as ``outputs``."""
        library = self.library
        if library.gives_margins and library.classes:
            return "decision_function, as [rows, 1] for two classes"
        return (
            "probabilities, with a column for each"
            if library.classes or library.has_labels
            else "predictions"
        )

    def chunks(self, example: Any) -> Iterable[Chunk]:
        adapter = self.model.adapter
        if not isinstance(adapter, EstimatorAdapter):
            return map(self._with_raw, super().chunks(example))
        require(
            example is not None or not adapter.features,
            "This model was mended with a function as `features`. Give a few rows: export(path, example).",
        )
        raw = self.made_up()
        texts = self.texts.made_up(len(raw)) if self.texts else ()
        made_up = None if adapter.features else adapter.rows_like(raw, texts)
        return [*self.first_chunks(made_up), *self.first_chunks(example)]

    def _with_raw(self, chunk: Chunk) -> Chunk:
        """Give made-up rows the raw inputs and texts that a run's estimator may take."""
        if not (self.scaling and self.model.sampler.takes_raw and isinstance(chunk.x, Tensor)):
            return chunk
        texts = tuple(self.texts.made_up(len(chunk.raw))) if self.texts else ()
        return chunk._replace(x=self.scaling.for_method(chunk.raw, True, texts))

    def _predicts_otherwise(self, seen: Observed) -> bool:
        """Say whether the estimator's predictions do not follow from its outputs."""
        if self.library.classes:
            lead = seen.outputs.amax(1) - seen.outputs.gather(1, seen.prediction[:, None])[:, 0]
            return bool((lead > 1e-4).any())
        return self.library.has_labels and not self._decoded(self._said(seen))[1].equal(
            seen.prediction.long()
        )

    def trials(self, example: Any) -> Iterable[tuple[Feed, Chunk]]:
        # A run's chunks stay as they are, so that the file is checked against the path that `predict` takes.
        chunks = list(self.chunks(example))
        seen = [[part.observed(chunk.x) for part in self.parts] or [chunk.x] for chunk in chunks]
        self.takes_classes |= any(self._predicts_otherwise(own) for each in seen for own in each)
        for chunk, each in zip(chunks, seen, strict=True):
            feed = self.feed(chunk) | {"outputs": torch.cat(list(map(self._said, each)), 1).double()}
            classes = torch.stack([own.prediction.long() for own in each], -1).squeeze(-1)
            yield feed | ({"classes": classes} if self.takes_classes else {}), chunk
