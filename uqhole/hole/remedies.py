"""What helped with each kind of violation in the comparison of ``docs/remedies.md``."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Remedy:
    name: str
    mends: tuple[str, ...]
    caveat: str
    config: tuple[str, ...]
    """Classes are named by ``class_path``, so that the lines can follow a config's own ``model:``."""
    suits_regression: bool = False


REMEDIES = (
    Remedy(
        "The recipe of configs/remedy.yaml",
        ("data", "size", "ood"),
        "It is for a few thousand examples at most: on all of MNIST it cost 4.5 points of accuracy.",
        (
            "model.class_path: RandomisedPriorEnsemble",
            "model.prior_weight: 3.0",
            "model.optimizer.class_path: SGD",
            "model.optimizer.lr: 0.1",
            "model.optimizer.momentum: 0.9",
            "model.optimizer.weight_decay: 0.01",
            "data.standardise_each: images",
            "trainer.gradient_clip_val: 0.5",
            "trainer.gradient_clip_algorithm: norm",
        ),
    ),
    Remedy(
        "A conflictual ensemble",
        ("size",),
        "With few CIFAR-10 images, its OOD AUROC was below chance.",
        ("model.class_path: ConflictualEnsemble", "model.conflict: 0.05"),
    ),
    Remedy(
        "Last-layer Laplace",
        ("data", "size"),
        "It was less accurate than an ensemble, and worse at finding errors and OOD inputs.",
        ("model.class_path: LastLayerLaplace", "model.samples: 10", "model.prior_precision: 100"),
        suits_regression=True,
    ),
    Remedy(
        "Standardising each image",
        ("ood",),
        "It only helps where the OOD images are fainter than the familiar ones.",
        ("data.standardise_each: images",),
        suits_regression=True,
    ),
)


def remedies_for(violated: Collection[str], regression: bool) -> list[dict[str, Any]]:
    """Those that mend any of the ``violated`` verdicts, as ``diagnosis.json`` holds them."""
    return [
        {"name": remedy.name, "mends": mends, "caveat": remedy.caveat, "config": list(remedy.config)}
        for remedy in REMEDIES
        if (mends := [verdict for verdict in remedy.mends if verdict in violated])
        and (remedy.suits_regression or not regression)
    ]


def gathered(variants: Mapping[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """The remedies of a diagnosis's entries, each once."""
    found: dict[str, dict[str, Any]] = {}
    for entry in variants.values():
        for remedy in entry.get("remedies", ()):  # a stored diagnosis may have none
            earlier = found.get(remedy["name"], {}).get("mends", [])
            found[remedy["name"]] = remedy | {"mends": list(dict.fromkeys(earlier + remedy["mends"]))}
    return list(found.values())
