"""Reads and checks a sweep's file."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uqhole.config.settings import Settings, flatten, merge, plain_value
from uqhole.config.yaml_text import read_yaml
from uqhole.errors import listed, require
from uqhole.runs.jobs.axes import check_axis, check_count, check_keys, read_seeds

KEYS = ("base", "variants", "grid", "seeds", "baseline", "size_axis", "reference", "tune")


@dataclass(frozen=True)
class Sweep:
    base: Settings
    variants: dict[str, Settings]
    grid: dict[str, list[Any]]
    seeds: list[int]
    baseline: str | None = None
    size_axis: str | None = None
    reference: Settings | None = None
    tune: dict[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, overrides: Sequence[Settings] = ()) -> "Sweep":
        return cls.of(read_yaml(path), overrides, path.parent, str(path))

    @classmethod
    def of(
        cls,
        content: dict[str, Any],
        overrides: Sequence[Settings] = (),
        home: Path = Path(),
        source: str = "The sweep",
    ) -> "Sweep":
        """Check a sweep file's form. A ``base`` or a variant given by path is relative to ``home``."""
        check_keys(content, KEYS, source, " The options of fit go under base.")
        base = content.get("base") or {}
        base = read_yaml(home / base) if isinstance(base, str) else base
        require(_is_options(base), f"{source}: base must be a fit config, or the path of one.")
        base = merge(flatten(base), *overrides)

        variants = content.get("variants") or {"base": {}}
        if isinstance(variants, dict):
            variants = {
                name: read_yaml(home / v) if isinstance(v, str) else v for name, v in variants.items()
            }
        require(
            isinstance(variants, dict) and all(_is_options(options or {}) for options in variants.values()),
            f"{source}: variants must map names to overrides, as in `dropout: {{model: MCDropout}}`.",
        )
        named = {
            str(name): plain_value(flatten(options or {}), str(name)) for name, options in variants.items()
        }
        require(len(named) == len(variants), f"{source}: two variants have the same name. Rename one.")

        grid, tune = (_axes(content.get(key), f"{source}: {key}") for key in ("grid", "tune"))
        require(not (both := grid.keys() & tune), f"{source}: {listed(both)} is under both grid and tune.")
        require(
            not any("seed_everything" in options for options in (grid, tune, *named.values())),
            f"{source}: seeds are listed under `seeds`, not as seed_everything in the grid or a variant.",
        )

        seeds = plain_value(content.get("seeds", [base.get("seed_everything", 0)]), "seeds")
        seeds = read_seeds(seeds, source)
        check_count(len(named) * len(seeds) * math.prod(map(len, grid.values())), "cells", source)
        baseline = None if content.get("baseline") is None else str(content["baseline"])
        require(
            baseline in (None, *named),
            f"{source}: baseline is {baseline!r}, but must be one of the variants {listed(named)}.",
        )
        axis = content.get("size_axis")
        size_axis = None if axis is None else next(iter(flatten({str(axis): 0})), "")
        require(
            size_axis is None or (size_axis in grid and size_axis != "data.train_size"),
            f"{source}: size_axis is {axis!r}, but must be the grid's option that sets the model's size. "
            f"The grid has {listed(grid) or 'none'}.",
        )
        reference = _reference(content.get("reference"), source)
        return cls(base, named, grid, seeds, baseline, size_axis, reference, tune)

    def runs(self) -> Iterator[Settings]:
        """Yield the options of each variant at each point. Later ones simply win."""
        return (self.base | variant | point for variant in self.variants.values() for point in self.points())

    def points(self) -> Iterator[dict[str, Any]]:
        for values in itertools.product(*self.grid.values()):
            yield dict(zip(self.grid, values, strict=True))


def _axes(given: Any, where: str) -> dict[str, list[Any]]:
    require(
        _is_options(given or {}), f"{where} must map options to lists, as in `data.train_size: [50, 200]`."
    )
    axes = {option: plain_value(values, option) for option, values in flatten(given or {}).items()}
    for option, values in axes.items():
        check_axis(values, f"{where}'s {option}")
    return axes


def _reference(given: Any, source: str) -> Settings | None:
    if given is None:
        return None
    options = plain_value(flatten(given if _is_options(given) else {"model": given}), "reference")
    require(
        isinstance(options.get("model"), str) and all(key.partition(".")[0] == "model" for key in options),
        f"{source}: reference must name a method, as in `InfiniteNetwork`, or give it with its options, as "
        "in `{model: InfiniteNetwork, model.depth: 3}`. It gets the data of each cell.",
    )
    return options


def _is_options(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(key, str) for key in value)
