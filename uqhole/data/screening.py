"""Finding a source's wild values, and telling the user what becomes of them."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from uqhole.data.examples import Examples, Subset
from uqhole.data.extremes import WildInputs, wild_targets
from uqhole.data.lazy import PIECE_BYTES
from uqhole.data.readers.columns import Columns
from uqhole.data.reasons import in_its_terms, input_name, spelt
from uqhole.data.subsets import manageable
from uqhole.errors import listed, notify

KEEP = "If they are real, set data.keep_extremes."


def _numbers(inputs: Tensor, categorical: int) -> np.ndarray:
    return inputs.flatten(0, -2)[:, : inputs.shape[-1] - categorical].numpy()


def wild_inputs(examples: Subset, columns: Columns | None, source: str) -> WildInputs:
    """Of features or sensors."""
    inputs, categorical = examples.source.inputs, examples.source.categorical
    if inputs.dim() > 3 or examples.source.tree:
        return WildInputs()
    some = manageable(examples)
    is_whole = len(some) == len(inputs) and isinstance(inputs, Tensor)
    numbers = _numbers(inputs if is_whole else some.inputs, categorical)  # type: ignore[arg-type]
    if len(some) < len(examples) and not examples.source.stamp:  # a sample would miss a single cell
        parts = (
            _numbers(part, categorical) for part in inputs.split(PIECE_BYTES // examples.source.row_bytes + 1)
        )
        ends = np.array([[np.fmin.reduce(part), np.fmax.reduce(part)] for part in parts])
        numbers = np.vstack([numbers, np.fmin.reduce(ends[:, 0]), np.fmax.reduce(ends[:, 1])])
    wild = WildInputs.of(numbers)
    names = {place: input_name(place, columns, inputs.dim()) for place in (*wild.stand_ins, *wild.limits)}
    if wild.stand_ins:
        codes, where = ", ".join(map(spelt, sorted(wild.codes))), listed(names[n] for n in wild.stand_ins)
        notify(
            f"{source}: the values {codes} repeat far from all others in {where}, so they are read as gaps. "
            f"{KEEP}"
        )
    if wild.limits:
        place, (low, high) = next(iter(wild.limits.items()))
        column = numbers[~np.isin(numbers[:, place], wild.stand_ins.get(place, [])), place]
        far, tame = column[(column < low) | (column > high)], column[(column >= low) & (column <= high)]
        shown = in_its_terms([far[0], tame.min(), tame.max()], place, columns)[0]
        notify(
            f"{source}: a few values of {listed(names[n] for n in wild.limits)} lie far from all others, "
            f"such as {shown}, so they are read as gaps. {KEEP}"
        )
    return wild


def with_tame_targets(examples: Examples, known: Collection[float], source: str) -> Subset:
    """Without the rows whose quantity is wild or a stand-in, of which some are ``known`` from the inputs."""
    whole, labels = Subset.whole(examples), examples.labels
    if labels is None or labels.dtype.kind not in "if":
        return whole
    cells = np.stack([wild_targets(own, known) for own in labels.reshape(len(labels), -1).T], 1)
    if not (wild := np.asarray(cells.any(1))).any():
        return whole
    values = ", ".join(map(spelt, np.unique(labels.reshape(cells.shape)[cells])[:5].tolist()))
    notify(
        f"{source}: the targets {values} lie far from all others, so their rows are left out: {wild.sum():,} "
        f"of {len(wild):,}, from index {int(whole.index[int(wild.argmax())])} on. {KEEP}"
    )
    return whole[torch.from_numpy(~wild)]
