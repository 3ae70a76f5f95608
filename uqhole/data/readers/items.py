"""A map-style Dataset's examples, read one at a time and each under a seed of its own."""

import hashlib
import io
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from uqhole.core.batch import require_pair
from uqhole.core.seeds import generator
from uqhole.data.examples import Examples
from uqhole.data.lazy import LazyInputs, Streaming, numbered
from uqhole.data.readers import limits
from uqhole.data.readers.arrays import arranged, as_labels, check_form, require_finite
from uqhole.data.readers.images import to_pixels
from uqhole.errors import notify, require

PROBES = 8
INPUT, TARGET = "data.source's input", "data.source's target"


def _array(value: Any) -> np.ndarray:
    if isinstance(value, Image.Image):
        return to_pixels(value)
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)


def pair_of(item: Any, row: int, shape: tuple[int, ...] | None) -> tuple[np.ndarray, np.ndarray]:
    """Unpack an example into its input, which must have any given ``shape``, and its target."""
    require(
        isinstance(item, tuple | list) and len(item) >= 2,
        f"data.source: example {row} is a {type(item).__name__}, but must be a pair (input, target).",
    )
    require_pair(len(item), f"data.source: example {row}")
    x = _array(item[0])
    require(
        shape in (None, x.shape),
        f"data.source: example {row} has the shape {list(x.shape)}, unlike the first. Resize them all alike; "
        "or, if a collate_fn pads them, set data.stream to false.",
    )
    return x, _array(item[1])


def random_state() -> tuple[Any, ...]:
    """Give the state of the three global generators that transforms draw from."""
    _, keys, *rest = np.random.get_state()
    return torch.get_rng_state().numpy().tobytes(), np.asarray(keys).tobytes(), *rest, random.getstate()


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@dataclass(frozen=True)
class _Items:
    item: Callable[[int], Any]
    shape: tuple[int, ...]
    sequences: bool | None

    def pairs(self, rows: list[int], seeds: list[int]) -> list[tuple[np.ndarray, np.ndarray]]:
        pairs = []
        with isolate_rng(include_cuda=False):
            for row, seed in zip(rows, seeds, strict=True):
                _seed(seed)
                pairs.append(pair_of(self.item(row), row, self.shape))
        return pairs

    def __call__(self, rows: list[int], seeds: list[int]) -> np.ndarray:
        x = np.stack([x for x, _ in self.pairs(rows, seeds)])
        require_finite(x, INPUT, x.ndim == 2, rows)
        return arranged(x, self.sequences)


def _targets(dataset: Any) -> np.ndarray | None:
    """Give every example's label, if the Dataset has them at hand."""
    if isinstance(dataset, Subset):
        whole = _targets(dataset.dataset)
        return None if whole is None else whole[np.asarray(dataset.indices)]
    if isinstance(dataset, ConcatDataset):
        parts: list[Any] = [_targets(part) for part in dataset.datasets]
        return None if any(part is None for part in parts) else np.concatenate(parts)
    own = dataset.tensors[1] if isinstance(dataset, TensorDataset) else None
    targets: Any = getattr(dataset, "targets", getattr(dataset, "labels", own))
    if not hasattr(targets, "__len__") or len(targets) != len(dataset):
        return None
    values, transform = _array(targets), getattr(dataset, "target_transform", None)
    return np.stack([_array(transform(value)) for value in values.tolist()]) if transform else values


def _labels(dataset: Any, items: _Items, rows: list[int], is_large: bool) -> np.ndarray:
    """Take the labels from ``targets`` if some examples bear it out, and otherwise from all of them."""
    if (targets := _targets(dataset)) is not None and not targets.dtype.hasobject:
        labels = as_labels(targets[rows], len(rows), "data.source's `targets`")
        firsts = np.unique(labels, return_index=True, axis=0)[1]
        tried = firsts[:: len(firsts) // PROBES + 1]
        found = np.stack([y for _, y in items.pairs([rows[place] for place in tried], [0] * len(tried))])
        found, given = as_labels(found, len(tried), TARGET), labels[tried]
        numbers = "U" not in (found.dtype.kind, given.dtype.kind)
        if np.allclose(found, given, atol=0) if numbers else np.array_equal(found, given):
            return labels
    if is_large:
        notify(
            "data.source is large, and is read through once for its labels. To spare that, give the Dataset "
            "a `targets` attribute that holds each example's label."
        )
    labels = np.stack([items.pairs([row], [row])[0][1].copy() for row in rows])
    return as_labels(labels, len(rows), TARGET)


class _WithoutArrays(cloudpickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        return "array" if isinstance(value, Tensor | np.ndarray) else None


def _can_be_shared(dataset: Any) -> bool:
    """Tell by pickling whether workers can share a Dataset. They would all move an open file's position."""
    try:
        _WithoutArrays(io.BytesIO()).dump(dataset)
    except Exception:  # each kind of handle raises its own
        return False
    return True


def randomness(item: Callable[[int], Any], rows: list[int]) -> tuple[bool, bool]:
    """Tell whether some of these rows draw from the global generators, and whether from a private one."""
    draws = has_generator = False
    with isolate_rng(include_cuda=False):
        for row in rows[:: len(rows) // 2 + 1]:
            seen = []
            for _ in range(2):
                _seed(row)
                before = random_state()
                seen.append(pair_of(item(row), row, None)[0].tobytes())
                draws |= random_state() != before
            has_generator |= seen[0] != seen[1]
    return draws, has_generator


def _shows_copies(items: _Items, rows: list[int]) -> bool:
    """Look for copies among 4·√N rows. If a share f of the rows have one, that is 8·f pairs on average."""
    places = torch.randperm(len(rows), generator=generator("copies"))[: 4 * math.isqrt(len(rows))]
    some = [rows[place] for place in places.tolist()]
    return len({hashlib.sha256(items([row], [row]).tobytes()).digest() for row in some}) < len(some)


def stream(
    dataset: Any,
    item: Callable[[int], Any],
    rows: list[int],
    first: np.ndarray,
    name: str,
    sequences: bool | None,
    streaming: Streaming,
    workers: int | None,
) -> Examples:
    """Make lazy examples of a Dataset's rows, given its ``first`` input and its DataLoader's ``workers``."""
    check_form(first[None], INPUT, sequences)
    like, items = torch.tensor(arranged(first[None], sequences)), _Items(item, first.shape, sequences)
    draws, has_generator = randomness(item, rows)
    is_random, is_large = draws or has_generator, len(rows) * first.nbytes > limits.SMALL_BYTES
    stamp = None
    if has_generator or (is_large and (is_random or not _shows_copies(items, rows))):
        tried = rows[:: len(rows) // 2 + 1]
        some = b"" if has_generator else items(tried, tried).tobytes()
        stamp = hashlib.sha256(repr(rows).encode() + some).hexdigest()
    # Each worker would get a copy of a generator that is the Dataset's own, and the same one in every epoch.
    if workers is None and (has_generator or not _can_be_shared(dataset)):
        workers = 0
    inputs = LazyInputs(
        items,
        torch.tensor(rows),
        like,
        stamp,
        numbered(name, max(rows) + 1),
        is_random,
        streaming.processes(workers if is_large or workers is not None else 0),
    )
    return Examples(inputs, _labels(dataset, items, rows, is_large))
