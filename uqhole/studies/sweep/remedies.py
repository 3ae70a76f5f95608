"""Suggests what mended each kind of violation in the measurements of ``docs/cures.md``."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Remedy:
    name: str
    verdicts: tuple[str, ...]
    caveat: str
    config: tuple[str, ...]

    def applies_to(self, results: pd.DataFrame) -> bool:
        """Say whether the runs leave room for it: a method not yet tried, or images not standardised."""
        option, _, value = self.config[0].partition(": ")
        if option == "model.class_path":
            return value not in set(results.get("method", ()))
        return set(results.get("inputs", ())) & {"images", "standardised images"} == {"images"}


REMEDIES = (
    Remedy(
        "A Langevin ensemble",
        ("data", "size", "ood", "promise", "informative"),
        "It needs a network of linear and convolutional layers, with no BatchNorm.",
        ("model.class_path: LangevinEnsemble",),
    ),
    Remedy(
        "A residual Gaussian process",
        ("data", "size", "promise"),
        "It keeps the predictions of any network, and mends a finished run with no training. On the pixels "
        "of photographs it spots unfamiliar inputs no better than noise: add data.encoder.",
        ("model.class_path: ResidualGP",),
    ),
    Remedy(
        "Standardising each image",
        ("ood",),
        "It only helps where the OOD images are fainter than the familiar ones.",
        ("data.standardise_each: images",),
    ),
)


def remedies_for(violated: Collection[str], results: pd.DataFrame) -> list[dict[str, Any]]:
    """List the remedies that mend any ``violated`` verdict, as ``diagnosis.json`` holds them."""
    return [
        {"name": remedy.name, "mends": mends, "caveat": remedy.caveat, "config": list(remedy.config)}
        for remedy in REMEDIES
        if (mends := [verdict for verdict in remedy.verdicts if verdict in violated])
        and remedy.applies_to(results)
    ]


def gathered(variants: Mapping[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """List the remedies of a diagnosis's entries, each once."""
    found: dict[str, dict[str, Any]] = {}
    for entry in variants.values():
        for remedy in entry["remedies"]:
            earlier = found.get(remedy["name"], {}).get("mends", [])
            found[remedy["name"]] = remedy | {"mends": list(dict.fromkeys(earlier + remedy["mends"]))}
    return list(found.values())
