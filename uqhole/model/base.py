"""From a caller's rows to their scores: the steps beneath a Model's public methods and the commands."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqhole.adapters.base import Adapter
from uqhole.adapters.chunks import Chunk
from uqhole.adapters.dense import ElementLabels
from uqhole.adapters.intake import Intake
from uqhole.adapters.labels import Labels
from uqhole.core.batch import Batch, Level
from uqhole.core.inputs import Inputs, joined
from uqhole.core.ranges import Ranges
from uqhole.core.repeats import without_copies
from uqhole.core.sampled import Sampled
from uqhole.core.seeds import sampling
from uqhole.core.threads import one_thread
from uqhole.data.examples import Examples
from uqhole.data.reasons import input_name, novel_columns, reasons
from uqhole.errors import UserError, require
from uqhole.metrics.novelty import surprise
from uqhole.metrics.summaries import own_columns
from uqhole.metrics.uncertainty import Scores
from uqhole.model.decisions.columns import decision_columns
from uqhole.model.decisions.drift import Drift, Targets, assess
from uqhole.model.draws import FixedDraws
from uqhole.model.levels import draw_at, undated
from uqhole.model.sampler import Sampler
from uqhole.model.scoring import Scorer, own_scores, scores_of
from uqhole.storage.scores import probabilities_last

FEW_ROWS = 16
SELDOM = math.log(10)  # the surprise of a row that is further out than nine in ten familiar ones
Wanted = Literal["none", "arrived", "all"]
"""Which labels are read: none, those that the rows have, or one for every row."""


class Part(NamedTuple):
    """Holds some rows, why each lies ``outside`` the training data, and the labels that have ``arrived``.

    ``new_classes`` names the labels, of all the parts, that the model has no class for.
    """

    chunk: Chunk
    outside: np.ndarray
    labels: Any
    arrived: Tensor
    new_classes: Sequence[Any]


Further = Callable[[Part, Sampled], Scores]
"""Gives further scores of a part, from what was drawn for it."""


@dataclass
class ScoredRows:
    """Holds rows' scores, what is ``outside`` the usual in each, and the profile's ``counts``."""

    examples: Examples
    scores: Scores
    outside: np.ndarray
    counts: Tensor | None = None
    samples: int = 0
    new_classes: Sequence[Any] = ()


class BaseModel:
    """Scores a caller's rows with a sampler, once an adapter has read them."""

    def __init__(self, sampler: Sampler, adapter: Adapter) -> None:
        self.sampler, self.adapter = sampler.eval(), adapter
        self.classes, self.preparation = adapter.classes, adapter.preparation
        self.profile = self.preparation.profile if self.preparation else None
        self.intake = adapter.intake or Intake(sampler.description)

    @cached_property
    def fixed_draws(self) -> FixedDraws:
        with sampling:
            return FixedDraws(self.sampler)

    @cached_property
    def ranges(self) -> Ranges | None:
        return self.preparation.scaling.ranges if self.preparation else self.sampler.extremes.ranges

    @torch.no_grad()
    def draw(self, x: Inputs) -> Sampled:
        """Draw samples with the same random numbers for every row."""
        with sampling:
            return self.fixed_draws(x)

    def level_of(self, chunk: Chunk) -> Level | None:
        return self.preparation.level(chunk.raw) if self.preparation else None

    def samples_of(self, chunk: Chunk) -> Sampled:
        """Draw a chunk's samples, at the level of any trend."""
        return draw_at(self.level_of(chunk), self.draw, chunk.x, self.sampler)

    def sampled(self, chunk: Chunk) -> Sampled:
        """Give what a chunk is scored by: its samples, or a summary of them."""
        return self.sampler.summary(chunk.x) or self.samples_of(chunk)

    def _parts(
        self, inputs: Any, y: Any, wanted: Wanted, takes_new: bool = False, name: str = "batch"
    ) -> tuple[Examples, Iterator[Part]]:
        """Read rows with the ``wanted`` labels. If it ``takes_new``, an unknown class has the index −1."""
        require(not is_empty(inputs := self.adapter.as_frame(inputs)), f"The {name} has no rows.")
        examples, chunks = self.adapter.read(inputs)
        if self.sampler.description.elements:
            return examples, self._dense_parts(examples, chunks, y, wanted)
        several, labels = self.sampler.description.targets, None
        read = partial(Labels, inputs, y, examples, self.classes, several, takes_new, wanted == "arrived")
        read = partial(read, takes_indices=self.adapter.takes_indices)
        if wanted == "arrived" and y is None:
            with suppress(UserError):  # labels that nobody asked for need not be readable
                labels = found if (found := read()).all is not None else None
        elif wanted != "none":
            labels = read()

        def each() -> Iterator[Part]:
            first = 0
            for chunk in chunks:
                count = len(chunk.raw)
                arrived = torch.full([count], bool(labels))
                if labels and labels.known is not None:
                    arrived = labels.known[first : first + count]
                own, new = (labels.take(chunk), labels.new_classes) if labels else (None, [])
                yield Part(chunk, self._outside(chunk.raw, examples, first), own, arrived, new)
                first += count
            if labels:
                labels.require_all_taken()

        return examples, each()

    def _dense_parts(
        self, examples: Examples, chunks: Iterable[Chunk], y: Any, wanted: Wanted
    ) -> Iterator[Part]:
        """Read examples whose labels are a list, with one for each pixel or token."""
        labels = ElementLabels(y, examples, self.adapter.element_labels)
        for chunk in chunks:
            own = None if wanted == "none" else labels.take(chunk, needed=wanted == "all")
            yield Part(
                chunk, self._outside(chunk.raw, examples, 0), own, torch.full([len(chunk.raw)], bool(own)), []
            )
        if wanted != "none":
            labels.require_all_taken()

    def _outside(self, raw: Tensor, examples: Examples, first: int) -> np.ndarray:
        """Say why each of the examples' rows, from the ``first`` on, lies outside the training data."""
        if not self.ranges:
            return np.full(len(raw), "", object)
        scaling, unknown = self.intake.scaling, examples.unknown
        words = {row: unknown[first + row] for row in range(len(raw)) if first + row in unknown}
        raw = scaling.with_gaps(raw) if scaling and not scaling.tree else raw
        return reasons(raw, self.ranges, self.intake.reader.columns, words)

    def _targets(self, labels: Any) -> Any:
        if not isinstance(labels, Tensor):
            return labels and list(map(self._targets, labels))
        sampler = self.sampler
        sampler.scoring.check_labels(labels, sampler.description)
        return sampler.scoring.targets(labels, sampler.description).to(sampler.device)

    @torch.no_grad()
    def scored(
        self, inputs: Any, y: Any = None, wanted: Wanted = "none", further: Further | None = None
    ) -> ScoredRows:
        """Score rows in one pass. With the labels that have arrived, they are also counted for ``drift``."""
        examples, parts = self._parts(inputs, y, wanted, takes_new=True)
        found, outside, counts = [], [], []
        for part in parts:
            is_brief = self.adapter.has_own_threads and len(part.outside) <= FEW_ROWS
            with one_thread() if is_brief else nullcontext():
                sampled = self.sampled(part.chunk)
                scores = self.scores_of(part.chunk, part.labels, sampled)
            if wanted == "all":
                scores["keys"] = part.chunk.keys
            scores |= further(part, sampled) if further else {}
            arrived = ~scores["error"].isnan() if isinstance(part.labels, list) else part.arrived
            found.append(scores | {"outside": torch.from_numpy(part.outside != ""), "labelled": arrived})
            outside.append(self._with_novel_columns(part, scores))
            if self.profile and self.preparation and wanted == "arrived":
                counts.append(self.profile.count(self.preparation.scaling.with_gaps(part.chunk.raw)))
        scores = found[0] if len(found) == 1 else joined(found)
        total = torch.stack(counts).sum(0) if counts else None
        return ScoredRows(
            examples, scores, np.concatenate(outside), total, len(sampled.samples), part.new_classes
        )

    def _with_novel_columns(self, part: Part, scores: Scores) -> np.ndarray:
        """Add to the reasons of rows outside the training data the columns that make other rows novel."""
        calibration, scaling = self.sampler.calibration, self.intake.scaling
        if calibration.threshold is None or not (scaling and scaling.ranges and len(scaling.raw_shape) == 1):
            return part.outside
        rows = (scores["novelty"] > calibration.threshold) & torch.from_numpy(part.outside == "")
        if scaling.tree or (self.preparation and self.preparation.encoder) or not rows.any():
            return part.outside
        shares, tail = None, (calibration.tails or {}).get("unexplained")
        if tail and (gaps := self.sampler.gaps(part.chunk.x)) is not None:
            gaps, is_far = gaps.cpu()[rows], surprise(scores["unexplained"][rows], tail) > SELDOM
            shares = scaling.by_column(gaps / gaps.sum(1, keepdim=True) * is_far[:, None])
        reasons, raw = part.outside.copy(), scaling.with_gaps(part.chunk.raw[rows])
        reasons[rows.numpy()] = novel_columns(raw, scaling.ranges, self.intake.reader.columns, shares)
        return reasons

    def held_out(self, inputs: Any, y: Any, further: Further | None = None) -> Scores:
        """Score the labelled rows behind a promise. Training rows are refused, and copies count once."""
        rows = self.scored(inputs, y, "all", further)
        self.sampler.guard.require_unseen(rows.scores["keys"], "these rows", rows.examples)
        kept = without_copies(rows.scores["keys"], rows.scores["label"])
        kept = kept[rows.scores["labelled"][kept]]
        return {name: column[kept] for name, column in rows.scores.items()}

    def scores_of(self, chunk: Chunk, labels: Tensor | None = None, sampled: Sampled | None = None) -> Scores:
        """Score a chunk's rows, from any samples that were already drawn for them."""
        is_new = None
        if self.classes and isinstance(labels, Tensor):
            is_new, labels = labels < 0, labels.clamp(min=0)
        scores = scores_of(self.sampler, sampled or self.sampled(chunk), self._targets(labels))
        with sampling:
            scores |= own_scores(self.sampler, chunk.x, True)
        scores = {name: column.cpu() for name, column in scores.items()}
        if is_new is not None:  # a class that training never had is never predicted, and in no set
            scores |= {name: scores[name] & ~is_new for name in ("correct", "covered") if name in scores}
            scores["label"] = scores["label"].masked_fill(is_new, -1)
        return scores

    def columns(self, rows: ScoredRows) -> dict[str, Any]:
        """Give the columns of ``scores.csv``, from ``prediction`` on."""
        calibration = self.sampler.calibration
        columns = self.sampler.scoring.columns(rows.scores, self.classes) | own_columns(rows.scores)
        columns |= decision_columns(rows.scores, calibration.threshold, rows.outside, calibration.posthoc)
        if rows.examples.files is not None:
            columns["file"] = rows.examples.files
        return probabilities_last(columns)

    @property
    def can_monitor(self) -> bool:
        own = self.sampler.calibration
        return bool(own.reference or own.left_out or own.left_out_unexplained or self.profile)

    def drift(self, rows: ScoredRows) -> Drift:
        """Test whether rows differ from the training and the held-out rows."""
        name_of = partial(input_name, columns=self.intake.reader.columns, dimensions=2)
        own, misses = self.sampler.calibration, self.sampler.scoring.calibration.get("misses")
        targets = Targets(self.sampler.description, self.classes, rows.new_classes, misses)
        return assess(undated(rows.scores), own, self.profile, rows.counts, name_of, targets)

    @torch.no_grad()
    def add_sets(self, scorer: Scorer, sets: Mapping[str, Any], y: Any = None) -> dict[str, Examples]:
        """Give a scorer named sets, of which ``test`` or ``val`` has labels. Returns each one's examples."""
        read = {}
        for name, inputs in sets.items():
            wanted: Wanted = "all" if name in ("test", "val") else "none"
            read[name], parts = self._parts(inputs, y, wanted, name=f"{name} set")
            add = scorer.add_validation if name == "val" else scorer.add_test
            for chunk, outside, labels, *_ in parts:
                rows = scorer.board.seen[name] + torch.arange(len(outside))
                targets, is_outside = self._targets(labels), torch.from_numpy(outside != "")
                batch = Batch(chunk.x, rows if targets is None else targets, rows, len(rows), 1.0, is_outside)
                with sampling:
                    add(name, batch._replace(level=self.level_of(chunk)))
        return read


def is_empty(inputs: Any) -> bool:
    """Say whether these are rows in memory, of which there are none."""
    shape = (len(inputs),) if isinstance(inputs, list) else getattr(inputs, "shape", None)
    return isinstance(shape, tuple) and shape[:1] == (0,)
