"""A run's config once it is checked, with every default filled in. Later steps only read it."""

from dataclasses import asdict, dataclass
from typing import Any

SOURCES = ("dataset", "val", "test", "ood", "predict")
"""The options under ``data`` that name examples."""
Section = dict[str, Any]
"""Plain values: a ``class_path`` with its ``init_args``, or the Trainer's arguments."""


@dataclass(frozen=True)
class Config:
    seed_everything: int
    out: str | None
    overwrite: bool
    ckpt_path: str | None
    weights: list[str] | None
    checkpoint_seconds: float
    save_samples: bool
    temperature_scaling: bool
    conformal_coverage: float | None
    trainer: Section
    model: Section
    data: Section
    test_best: bool = False
    conformal_per_class: bool = False
    max_error: float | None = None
    error_tolerance: float | list[float | str] | str | None = None
    trust: list[str] | str | None = None

    def plain(self) -> dict[str, Any]:
        """Return what ``config.yaml`` and checkpoints hold: no folder, so that it repeats elsewhere."""
        return {
            name: value for name, value in asdict(self).items() if name not in ("out", "overwrite", "trust")
        }
