"""The one scorer, which a Model, a run, a trial and Lightning's hooks all call."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from uqhole.backbones.modes import evaluating
from uqhole.core.batch import Batch, Level
from uqhole.core.inputs import Inputs, in_chunks, joined, magnitudes, rows_in
from uqhole.core.sampled import Sampled
from uqhole.core.seeds import seeded
from uqhole.errors import require
from uqhole.metrics.novelty import novelty
from uqhole.metrics.scoreboard import Scoreboard
from uqhole.metrics.summaries import BASELINES, OWN
from uqhole.metrics.uncertainty import Scores, baseline_scores, classification_scores, in_float64
from uqhole.model.baselines import FeatureBaselines
from uqhole.model.levels import draw_at, undated
from uqhole.model.sampler import Sampler

TAKEN = {
    *BASELINES,
    *(
        "epistemic",
        "prediction",
        "label",
        "confidence",
        "lower",
        "upper",
        "error",
        "quality",
        "covered",
        "se",
    ),
    *(
        "conformal_set",
        "conformal_size",
        "flagged",
        "reason",
        "risk",
        "defer",
        "file",
        "set",
        "index",
        "shuffled",
    ),
}


def scores_of(sampler: Sampler, sampled: Sampled, targets: Tensor | None, posthoc: bool = True) -> Scores:
    """Turn a batch's samples into each row's prediction and uncertainties, judged by any targets."""
    likelihood = sampler.scoring
    scores = likelihood.rows(sampled, targets)
    if posthoc and (fitted := sampler.calibration.posthoc) and not sampler.description.elements:
        labels = None if targets is None else likelihood.labels(targets)
        scores |= fitted.scores(likelihood.exported(sampled), labels, scores["prediction"])
    for name in ("unexplained", "undated"):
        if (values := getattr(sampled, name)) is not None:
            scores[name] = values.to(scores["epistemic"])
    return likelihood.bounded(scores | {"novelty": novelty(undated(scores), sampler.calibration.tails)})


def own_scores(sampler: Sampler, x: Inputs, served: bool = False) -> Scores:
    """Give a method's further ``scores``, each under its name after ``OWN``.

    If they are ``served`` and draw random numbers, each row goes alone, and so has the same numbers.
    """
    if type(sampler).scores is Sampler.scores:
        return {}
    with (
        torch.autocast(sampler.device.type, enabled=False),
        seeded(sampler.seed, "scores", device=sampler.device),
    ):
        before, found = torch.get_rng_state(), sampler.scores(x)
        is_random = not torch.equal(before, torch.get_rng_state())
    if served and is_random and rows_in(x) > 1:
        return joined([own_scores(sampler, row) for row in in_chunks(x, 1)])
    for name, values in found.items():
        require(
            isinstance(values, Tensor) and values.shape == (rows_in(x),),
            f"{sampler.name}.scores must give {name!r} as a tensor [batch].",
        )
        require(
            str(name).isidentifier() and name not in TAKEN and not name.startswith(("p_", "scaled_")),
            f"{sampler.name}.scores cannot call a score {name!r}. Give it a name of its own, such as "
            "'vacuity'.",
        )
    return {OWN + name: in_float64(values.detach()) for name, values in found.items()}


class Scorer:
    """Scores batches, and keeps every row's scores by the name of its set.

    Args:
        sampler: What is scored.
        served: Draws the samples as a loaded model does. By default each batch has random numbers of its own.

    Attributes:
        keeps_samples: Whether the scores include every ``samples`` [rows, samples, outputs].
        input_scores: Gives further scores of a test's batch, such as baselines that need no model.
        distances: Gives a test's baselines on the network's features.
        samples: The number of samples in the latest batch.
    """

    def __init__(self, sampler: Sampler, served: Callable[[Inputs], Sampled] | None = None) -> None:
        self.sampler, self.served = sampler, served
        self.keeps_samples = False
        self.input_scores: Callable[[Batch], Scores] | None = None
        self.distances = FeatureBaselines()
        self.samples = 0
        self.board = Scoreboard()
        self._batches: Counter[str] = Counter()

    def clear(self) -> None:
        """Forget every set, so that another evaluation can begin."""
        self.board.clear()
        self._batches.clear()

    def draw(self, x: Inputs, batch_index: int, level: Level | None = None) -> Sampled:
        """Draw a batch's samples in full precision, since their rounding would count as uncertainty."""
        sampled = draw_at(level, partial(self._draw, batch_index=batch_index), x, self.sampler)
        self.samples = len(sampled.samples)
        return sampled

    def _draw(self, x: Inputs, batch_index: int) -> Sampled:
        sampler = self.sampler
        with torch.autocast(sampler.device.type, enabled=False), sampler.random_stream(batch_index):
            sampled = (self.served or sampler.sampled)(x)
        grid = ", *grid" if sampler.description.elements else ""
        require(
            isinstance(sampled.samples, Tensor)
            and sampled.samples.shape[1:3] == (rows_in(x), sampler.outputs)
            and (sampled.samples.dim() > 3) == bool(grid),
            f"{sampler.name}.sample must return a tensor [samples, batch, outputs{grid}].",
        )
        return sampled

    def add_test(self, name: str, batch: Batch) -> Tensor:
        """Score a batch of the test set, or of an OOD set. Only a shifted one has targets."""
        sampler, index = self.sampler, self._batches[name]
        sampled, targets = (
            self.draw(batch.x, index, batch.level),
            batch.y if name == "test" or batch.is_shifted else None,
        )
        scores = scores_of(sampler, sampled, targets) | own_scores(sampler, batch.x)
        if self.distances.is_fitted:
            with torch.autocast(sampler.device.type, enabled=False), sampler.random_stream(index):
                scores |= self.distances.scores(sampler, batch.x)
        if sampler.scoring.has_classes:
            with torch.autocast(sampler.device.type, enabled=False), sampler.random_stream(index):
                scores |= _baselines(sampler.baseline(batch.x), targets)
        if self.input_scores:
            scores |= self.input_scores(batch)
        self._keep(name, batch, scores, sampled, in_panel=True)
        return sampled.samples

    def add_validation(
        self,
        name: str,
        batch: Batch,
        labelled: bool = True,
        further: Callable[[Sampled], Scores] | None = None,
    ) -> Tensor:
        """Score held-out rows, with any ``further`` scores to calibrate by. Returns its samples."""
        sampled = self.draw(batch.x, self._batches[name], batch.level)
        # A temperature or a conformal limit was fitted to these very rows, and would be flattered by them.
        scores = scores_of(self.sampler, sampled, batch.y if labelled else None, posthoc=False)
        in_panel = bool(further) and self.sampler.scoring.has_noise and not self.sampler.description.elements
        self._keep(name, batch, scores | (further(sampled) if further else {}), sampled, in_panel)
        return sampled.samples

    def _keep(self, name: str, batch: Batch, scores: Scores, sampled: Sampled, in_panel: bool) -> None:
        is_needed = in_panel or self.keeps_samples
        exported = self.sampler.scoring.exported(sampled) if is_needed else None
        scores["outside"] = self._outside(batch)
        if self.keeps_samples and exported is not None:
            scores["samples"] = exported.transpose(0, 1)
        self._batches[name] += 1
        self.board.add(name, scores, batch.rows, batch.count, exported if in_panel else None)

    def _outside(self, batch: Batch) -> Tensor:
        if batch.outside is not None:
            return batch.outside
        if ranges := self.sampler.extremes.ranges:
            return ranges.outside(magnitudes(batch.x))
        return torch.zeros(rows_in(batch.x), dtype=torch.bool)

    def test(self, sets: Iterable[Any]) -> None:
        """Score whole sets, each of which is a ``NamedSet`` of batches."""
        with torch.no_grad(), evaluating(self.sampler):
            for batches in sets:
                for batch in batches:
                    self.add_test(batches.name, batch)

    def sets(self) -> dict[str, Scores]:
        """Return each set's scores in its own order and on the CPU, from all processes that are sharing."""
        return self.board.gathered()

    def metrics(self) -> dict[str, float]:
        """Sum the sets up under the flat keys of ``metrics.json``."""
        return self.board.metrics(self.sampler.scoring.summarise)


def _baselines(own: Tensor | None, targets: Tensor | None) -> Scores:
    """Score what the model beneath the samples says by itself, from its logits [batch, classes]."""
    if own is None:
        return {}
    alone = classification_scores(own[None], targets)
    judged = {f"own_{name}": alone[name] for name in ("nll", "confidence", "correct") if name in alone}
    return baseline_scores(own) | judged
