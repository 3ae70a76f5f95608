"""What mended each kind of violation in the measurements of ``docs/cures.md``."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Situation:
    """What a table of runs shows of the data, and of what has been tried on it."""

    methods: frozenset[str]
    raw_images: bool

    @classmethod
    def of(cls, results: pd.DataFrame) -> "Situation":
        inputs = set(results.get("inputs", ())) & {"images", "standardised images"}
        return cls(frozenset(results.get("method", ())), inputs == {"images"})


@dataclass(frozen=True)
class Remedy:
    name: str
    verdicts: tuple[str, ...]
    caveat: str
    config: tuple[str, ...]

    def applies_to(self, situation: Situation) -> bool:
        option, _, value = self.config[0].partition(": ")
        return value not in situation.methods if option == "model.class_path" else situation.raw_images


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


def remedies_for(violated: Collection[str], situation: Situation) -> list[dict[str, Any]]:
    """Those that mend any of the ``violated`` verdicts, as ``diagnosis.json`` holds them."""
    return [
        {"name": remedy.name, "mends": mends, "caveat": remedy.caveat, "config": list(remedy.config)}
        for remedy in REMEDIES
        if (mends := [verdict for verdict in remedy.verdicts if verdict in violated])
        and remedy.applies_to(situation)
    ]


def gathered(variants: Mapping[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """The remedies of a diagnosis's entries, each once."""
    found: dict[str, dict[str, Any]] = {}
    for entry in variants.values():
        for remedy in entry["remedies"]:
            earlier = found.get(remedy["name"], {}).get("mends", [])
            found[remedy["name"]] = remedy | {"mends": list(dict.fromkeys(earlier + remedy["mends"]))}
    return list(found.values())
