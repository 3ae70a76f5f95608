"""The guard that keeps a model's training rows from calibrating it. It is stored with the model."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import bdtrc
from torch import Tensor

from uqhole.core.processes import from_each
from uqhole.core.repeats import are_distinctive
from uqhole.data.copies import equal_by_chance
from uqhole.data.examples import Examples
from uqhole.errors import notify, require

BITS_A_ROW = 4
MOST_COPIES = 0.2  # of the held-out rows, beyond those that equal a training row by chance
MOST_REPEATS = 0.3  # of distinctive rows; where more repeat, they were resampled or joined
FALSE_REFUSALS = 1e-4


def _slots(hashes: Tensor, size: int) -> np.ndarray:
    return ((hashes ^ (hashes >> 29)) % size).numpy()


@dataclass(frozen=True)
class Sketch:
    """A Bloom filter with one hash function. A fifth of all possible rows match it, so it identifies none.

    Attributes:
        bits: The filter, in hexadecimal.
        chance: The most that new rows may be expected to equal a training row, as a share.
        of_bytes: Whether it holds ``Examples.keys``, as a run's provenance does, and not ``row_keys``.
    """

    bits: str
    chance: float
    of_bytes: bool = False

    @classmethod
    def of(cls, hashes: Tensor, most_chance: float = 1.0, of_bytes: bool = False) -> "Sketch":
        """Sketch rows' hashes. The chance is Good and Turing's estimate, plus three standard errors."""
        distinct, counts = hashes.unique(return_counts=True)
        bits = np.zeros(8 * math.ceil(BITS_A_ROW * len(distinct) / 8), bool)
        bits[_slots(distinct, len(bits))] = True
        repeated = int(counts[counts > 1].sum())
        chance = (repeated + 3 * math.sqrt(2 * (repeated + 1))) / len(hashes)
        return cls(np.packbits(bits).tobytes().hex(), min(chance, most_chance), of_bytes)

    def share_in(self, hashes: Tensor) -> float:
        """Estimate the share of distinct rows that are training rows. It is 0 unless that is clearly high."""
        bits = np.unpackbits(np.frombuffer(bytes.fromhex(self.bits), np.uint8))
        matches, filled = bits[_slots(hashes.unique(), len(bits))], bits.mean()
        share, expected = (matches.mean() - filled) / (1 - filled), filled + (1 - filled) * self.chance
        is_clear = bdtrc(int(matches.sum()) - 1, len(matches), expected) < FALSE_REFUSALS
        return share if is_clear and share > self.chance + MOST_COPIES * (1 - self.chance) else 0.0


class Guard:
    """Notes the rows that a model is trained on, and refuses them later. Each fit leaves one sketch."""

    def __init__(self) -> None:
        self._sketches: list[Sketch] = []
        self._noted: list[tuple[Tensor, Tensor]] = []

    def add(self, keys: Tensor, targets: Tensor) -> None:
        """Note some training rows, by their ``row_keys``."""
        targets = targets if targets.dim() < 3 else torch.zeros(len(keys))  # masks are too large to keep
        self._noted.append((keys, targets.detach().cpu()))

    @property
    def sketches(self) -> list[Sketch]:
        if not self._noted:
            return self._sketches
        keys, targets = map(torch.cat, zip(*self._noted, strict=True))
        latest = Sketch.of(keys.sum(1), MOST_REPEATS if are_distinctive(keys, targets) else 1.0)
        return list(dict.fromkeys([*self._sketches, latest]))

    def pool(self) -> None:
        """Take in the rows that the other processes have noted, if any are sharing."""
        self._noted = [part for noted in from_each(self._noted) for part in noted]

    def inherit(self, other: "Guard") -> None:
        """Also refuse the rows of a model that this one is built on."""
        self._sketches = list(dict.fromkeys([*self._sketches, *other.sketches]))

    def seal(self) -> None:
        """End a fit: keep the sketch, and forget the full hashes and the targets."""
        self._sketches, self._noted = self.sketches, []

    def _complaint(self, keys: Tensor, what: str, examples: Examples | None, rows: Tensor | None) -> str:
        share = 0.0
        for sketch in self.sketches:
            if not sketch.of_bytes:
                share += sketch.share_in(keys.sum(1))
            elif examples and not equal_by_chance(examples):  # a provenance does not count its repeats
                share += sketch.share_in(examples.keys if rows is None else examples.keys[rows])
        if not share:
            return ""
        return (
            f"About {min(share, 1):.0%} of {what} are training rows, on which a model looks better than it "
            "is. Give rows that it was not trained on."
        )

    def require_unseen(
        self, keys: Tensor, what: str, examples: Examples | None = None, rows: Tensor | None = None
    ) -> None:
        """Refuse rows with these ``row_keys``, if many are training rows. They are the examples' ``rows``."""
        complaint = self._complaint(keys, what, examples, rows)
        require(not complaint, complaint)

    def note_seen(self, keys: Tensor, examples: Examples | None) -> None:
        """Give a notice in the place of that refusal, where the rows set no promise."""
        if complaint := self._complaint(keys, "these rows", examples, None):
            notify(complaint)

    def state(self) -> list[dict[str, Any]]:
        return [asdict(sketch) for sketch in self.sketches]

    def restore(self, record: dict[str, Any]) -> None:
        """Take a checkpoint's sketches or, if it has none, sketch any provenance of its data."""
        self._sketches = [Sketch(**stored) for stored in record.get("guard", ())]
        if not self._sketches and (provenance := (record["preparation"] or {}).get("provenance")):
            self._sketches = [Sketch.of(provenance["trained"], of_bytes=True)]
