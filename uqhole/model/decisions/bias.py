"""Whether a quantity's predictions are off to one side, which no recalibration mends."""

import math

import numpy as np
from scipy.special import bdtrc

from uqhole.core.description import DataDescription
from uqhole.data.reasons import format_number
from uqhole.metrics.uncertainty import Scores

ONE_SIDED = 0.8  # of the errors; a normal law's are so once the bias is 0.84 standard deviations
BY_CHANCE, STANDARD_ERRORS = 0.001, 3


def _share_on_one_side(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Give the share of the errors that have their mean's sign, if that shows a bias, and otherwise 0.

    Neither test will do alone. A skewed quantity is mostly below its mean, and on average above its median.
    """
    errors = labels - predictions
    count = int((np.sign(errors) == np.sign(errors.mean())).sum())
    are_most = count >= ONE_SIDED * len(errors) and bdtrc(count - 1, len(errors), 0.5) < BY_CHANCE
    is_clear = abs(errors.mean()) > STANDARD_ERRORS * errors.std() / math.sqrt(len(errors))
    # A few rows of a rare count may well all be 0.
    return count / len(errors) if are_most and is_clear and labels.any() else 0.0


def bias_in_words(scores: Scores, about: DataDescription) -> str:
    """Say which quantities these labelled rows show a bias in, and what to do. With none, give ""."""
    if about.task != "regression" or not len(scores["prediction"]):
        return ""
    columns = (scores[name].reshape(len(scores[name]), -1).numpy().T for name in ("label", "prediction"))
    found = []
    for place, (labels, predictions) in enumerate(zip(*columns, strict=True)):
        if share := _share_on_one_side(labels, predictions):
            mean = float((labels - predictions).mean())
            of = f" of {about.targets[place]!r}" if about.targets else ""
            found.append(
                f"{share:.0%} of the labels{of} lie {'above' if mean > 0 else 'below'} their predictions, "
                f"by {format_number(abs(mean))} on average"
            )
    if not found:
        return ""
    return (
        f"The model is biased on these rows: {', and '.join(found)}. Fit it again, with recent rows. "
        "Recalibrating keeps the predictions, and only widens the intervals."
    )
