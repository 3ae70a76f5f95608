"""Putting a trend's level back into samples that were drawn without it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from torch import cat

from uqhole.adapters.chunks import Observed
from uqhole.core.batch import Batch, Level
from uqhole.core.inputs import Inputs
from uqhole.core.sampled import Sampled
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.uncertainty import NORMAL_95, Scores
from uqhole.model.sampler import Sampler

FEWEST_PAIRS = 40


@cache
def _draws(pairs: int, targets: int) -> list[list[float]]:
    """Give standard normals [2 · pairs, targets] with exactly the right variance, the same in every row."""
    half = np.array([NormalDist().inv_cdf((rank + 0.25) / pairs) for rank in range(pairs)])
    random = np.random.RandomState(0)  # whose numbers no release changes
    half = np.stack([random.permutation(half) for _ in range(targets)], 1) / np.sqrt(np.mean(half**2))
    return np.stack([half, -half], 1).reshape(-1, targets).tolist()


def draw_at(level: Level | None, draw: Callable[[Inputs], Sampled], x: Inputs, sampler: Sampler) -> Sampled:
    """Draw samples, and move each to its row's level, once with each sign of a draw of the level's error."""
    if level is None:
        return draw(x)
    # A user's model learnt the whole quantity. Its posterior sees it without the level, and so has the
    # distance between the two as variance. A run's own estimator learnt what the level leaves.
    is_users = isinstance(x, Observed) and not sampler.exported_parts()
    sampled = draw(x._replace(outputs=level.remove(x.outputs)) if is_users else x)
    samples, prediction, targets = sampled.samples, sampled.prediction, sampler.description.outputs
    repeats = math.ceil(FEWEST_PAIRS / len(samples))
    draws = samples.new_tensor(_draws(repeats * len(samples), targets))[:, None]
    # A network's samples stay together, since its noise level is found by their position.
    samples = samples[:, None].expand(-1, 2 * repeats, -1, -1).flatten(0, 1)
    standardised = level.like(samples).standardised(sampler.description.target_scale)
    means = standardised.around(samples[..., :targets], draws)
    if prediction is not None and not is_users:  # a user's model predicts what it predicts
        prediction = level.add(prediction)
    factor = standardised.factor if sampler.description.targets else standardised.factor[:, 0]
    noise = factor if sampled.noise is None else factor.to(sampled.noise) * sampled.noise
    epistemic = sampler.scoring.scores(sampled.samples, None)["epistemic"]
    moved = cat([means, samples[..., targets:]], -1)
    return Sampled(moved, prediction, sampled.unexplained, noise, undated=epistemic)


def as_trained(batch: Batch, sampler: Sampler) -> Batch:
    """Take the level out of a batch's targets, as it was taken out of those that the sampler learnt from."""
    if batch.level is None:
        return batch
    return batch._replace(y=batch.level.standardised(sampler.description.target_scale).remove(batch.y))


def undated(scores: Scores) -> Scores:
    """Leave the level's variance out of ``epistemic``. Every new row is later, so that makes none unusual."""
    return scores | {"epistemic": scores["undated"]} if "undated" in scores else scores


# Held-out rows show one stretch of the level's path, which may be calm or all to one side. So they may widen
# an interval beyond the normal law's, and may not narrow it.


def no_narrower(calibration: dict) -> dict:
    """Widen the 95% intervals of a likelihood's calibration to the normal law's."""
    least = {"narrowing": 1.0, "tails": NORMAL_95}
    return calibration | {
        name: _at_least(calibration[name], least[name]) for name in least & calibration.keys()
    }


def no_narrower_limits(posthoc: PostHoc) -> PostHoc:
    """Widen conformal limits to the normal law's."""
    if posthoc.coverage is None:
        return posthoc
    least = NormalDist().inv_cdf((1 + posthoc.coverage) / 2)
    limits = {name: getattr(posthoc, name) for name in ("limit", "limits", "lower_limits")}
    return replace(
        posthoc, **{name: _at_least(own, least) for name, own in limits.items() if own is not None}
    )


def _at_least(values: Any, least: float) -> Any:
    return np.maximum(values, least).tolist()
