"""The out-of-distribution (OOD) sets that a model is tested on."""

from dataclasses import dataclass, field
from itertools import product

from uqhole.data import shifts
from uqhole.data.corruptions import STRENGTHS, corrupted, set_name
from uqhole.data.examples import Subset
from uqhole.data.readers.in_memory import Source
from uqhole.data.sources import short_name
from uqhole.data.splitting import Size, Splits
from uqhole.data.subsets import capped, manageable
from uqhole.errors import listed, require
from uqhole.metrics.flat import RESERVED_NAMES


@dataclass(frozen=True)
class OODOptions:
    """Holds the options ``ood``, ``ood_noise`` and so on. ``on_validation`` reads no test or OOD file."""

    sources: list[Source]
    noise: list[float]
    rotation: list[float]
    shuffle: bool
    size: Size
    on_validation: bool
    corruptions: list[str] = field(default_factory=list)

    def keeps_labels(self, name: str, examples: Subset) -> bool:
        """Say whether an OOD set is the test set under a change that leaves its labels true."""
        is_turned = examples.source.masks and name.startswith("rotation_")
        return examples.source.shifted and name != "shuffled_columns" and not is_turned

    def sets(self, splits: Splits) -> dict[str, Subset]:
        """Make the test set and each OOD set, by name. With no test set, give only the validation set."""
        if not (self.on_validation or splits.has_test):
            require(len(splits.training.val), "With data.test_size = 0, data.val_size must be above 0.")
            require(
                not (
                    self.sources
                    or self.corruptions
                    or self.noise
                    or self.rotation
                    or self.shuffle
                    or splits.withholds
                ),
                "With data.test_size = 0, there is no test set to compare OOD sets with. Raise it, or remove "
                "the data.ood options.",
            )
            return {"val": splits.training.val}
        if self.on_validation:
            test, ood = splits.training.val, {}
            require(len(test), "data.test_on_validation needs validation data. Set data.val_size.")
        else:
            test, held_out = splits.test_and_held_out()
            ood = {"held_out": held_out} if len(held_out) else {}
        some = manageable(test)  # shifts are made in memory
        ood |= {f"noise_{level:g}": shifts.with_noise(some, level) for level in self.noise}
        ood |= {f"rotation_{angle:g}": shifts.rotated(some, angle) for angle in self.rotation}
        if self.corruptions:
            unknown = [kind for kind in self.corruptions if kind not in STRENGTHS]
            require(
                not unknown, f"data.ood_corruptions has {listed(unknown)}, and takes {listed(STRENGTHS)}."
            )
            few = manageable(capped(test, self.size, "ood_size", splits.has_classes), len(self.corruptions))
            for kind, severity in product(self.corruptions, range(1, 6)):
                ood[set_name(kind, severity)] = shifts.with_inputs(few, corrupted(few.inputs, kind, severity))
        if self.shuffle:
            ood["shuffled_columns"] = shifts.with_shuffled_columns(some)
        for name, beyond in splits.held_out_rows().items():
            require(len(beyond) or name == "held_out_region", "data.ood_rows holds out no row. Correct it.")
            ood |= {name: beyond} if len(beyond) else {}
        for source in () if self.on_validation else self.sources:
            name = short_name(source)
            require(
                name not in (*ood, *RESERVED_NAMES),
                f"The OOD set {source} would be called {name!r} in the results, and that name is taken. "
                "Rename the file, or list it once.",
            )
            ood[name] = Subset.whole(splits.sources.read(source, "detect"))
        return {"test": test} | {
            name: capped(part, self.size, "ood_size", splits.has_classes) for name, part in ood.items()
        }
