"""Fitting a posterior's scale to validation rows that several processes share."""

from collections.abc import Callable, Iterable

from torch import Tensor

from uqhole.core.batch import Batch
from uqhole.core.inputs import Inputs, joined
from uqhole.core.processes import from_each
from uqhole.posteriors.process import Moments
from uqhole.posteriors.readout import ProcessSampler


def fit_scale(
    posterior: ProcessSampler, held_out: Iterable[Batch], observe: Callable[[Inputs], tuple[Tensor, Tensor]]
) -> None:
    """``observe`` gives what the kernel sees of a batch, and the trained model's outputs."""
    parts = []
    for batch in held_out:
        features, own = observe(batch.x)
        found = batch.rows, batch.y, own, *posterior.moments(features)
        parts.append([column[: batch.count].cpu() for column in found])
    rows, *columns = joined([part for each in from_each(parts) for part in each])
    labels, own, mean, variance = (column[rows.argsort()] for column in columns)
    posterior.fit_held_out(Moments(mean, variance), own, labels)
