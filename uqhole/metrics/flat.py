"""From each set's scores to the flat keys of ``metrics.json``."""

from collections.abc import Callable

from torch import Tensor

from uqhole.metrics.summaries import (
    UNDER_SHIFT,
    summarise_detection,
    summarise_posthoc,
    summarise_rankings,
    summarise_shuffle,
)
from uqhole.metrics.uncertainty import Scores

RESERVED_NAMES = ("test", "val", "predict", "held_out")
MOST_CLASSES = 100
"""Beyond this, class probabilities are not kept: they would outweigh all the other scores."""


def to_keep(scores: Scores) -> Scores:
    return {k: v for k, v in scores.items() if not k.endswith("probabilities") or v.shape[1] <= MOST_CLASSES}


def metrics_of(
    sets: dict[str, Scores],
    summarise: Callable[[Scores], dict[str, Tensor]],
    panels: dict[str, Scores] | None = None,
) -> dict[str, float]:
    """Sum sets up under the flat keys of ``metrics.json``. Beside a test set, any other is an OOD set.

    With each set's panel, an OOD set gets its shuffled control too.
    """
    metrics: dict[str, float] = {}
    for name, scores in sets.items():
        if name != "test" and "test" in sets:
            summary = summarise_detection(sets["test"], scores)
            if "nll" in scores:
                judged = summarise(scores)
                summary |= {key: judged[key] for key in UNDER_SHIFT if key in judged}
            # A closed form has no samples to shuffle.
            if panels and (panels["test"]["samples"].shape[1] > 1 or not sets["test"]["epistemic"].any()):
                classifies = "confidence" in scores or "each_confidence" in scores or "plain" in scores
                logits = (panels["test"]["samples"], panels[name]["samples"]) if classifies else None
                width = scores["prediction"][0].numel()  # the labels, or a mask's classes
                elements = logits[0].shape[-1] // width if logits and "plain" in scores else width
                summary |= summarise_shuffle(summary, logits, elements)
            name = f"ood/{name}"
        else:
            summary = summarise(scores) | (summarise_rankings(scores) if "nll" in scores else {})
        metrics |= {
            f"{name}/{key}": v.item() for key, v in (summary | summarise_posthoc(scores, summarise)).items()
        }
    return metrics
