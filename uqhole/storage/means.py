"""Stores ``means.npz``: a run's mean predictions, to set against those of a run with more data."""

from dataclasses import asdict
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from uqhole.metrics.promise import Means
from uqhole.storage.files import FORMAT, replacing

MEANS = "means.npz"


def write_means(folder: Path, means: Means) -> None:
    with replacing(folder / MEANS) as scratch:
        np.savez(scratch, format=FORMAT, **asdict(means))


def read_means(folder: Path) -> Means | None:
    """Read a run's means, or return None if it has none or they are damaged."""
    try:
        with np.load(folder / MEANS) as file:
            return Means(
                file["rows"], file["mean"], file["epistemic"], int(file["samples"]), float(file["floor"])
            )
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None
