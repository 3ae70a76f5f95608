"""Turns a sweep into its cells, and checks them before any trains."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from uqhole.config.plugins import import_class, options_of
from uqhole.config.resolved import Config
from uqhole.config.settings import DEFAULTS, SECTIONS, Settings, flatten, merge
from uqhole.core.batch import Batch
from uqhole.core.description import DataDescription
from uqhole.data.readers.masks import MaskFiles
from uqhole.errors import UserError, require
from uqhole.methods.base.arguments import wanted_inputs
from uqhole.runs.configured import resolve
from uqhole.runs.jobs.axes import value_text
from uqhole.runs.jobs.workers import visible_gpus
from uqhole.runs.run import build_data
from uqhole.runs.stacking import can_stack
from uqhole.runs.trainer import build_trainer, planned_epochs, quiet_lightning, schedule_validation
from uqhole.runs.training import Fit
from uqhole.studies.sweep.cells import Cell, cell_key, plugin_digests
from uqhole.studies.sweep.cost import Workload
from uqhole.studies.sweep.sharing import training_key
from uqhole.studies.sweep.spec import Sweep

ONE_DEVICE = {"trainer.devices": 1, "trainer.num_nodes": 1, "trainer.strategy": "auto"}


@dataclass(frozen=True)
class _Data:
    description: DataDescription
    digests: list[str]
    batch_size: int
    test_size: int
    example: Batch
    is_verified: bool


@dataclass
class Planner:
    """Resolves and checks each distinct model, data or trainer section once, however many cells share it."""

    sections: dict[str, Any] = field(default_factory=dict)
    data: dict[str, _Data] = field(default_factory=dict)
    models: dict[str, tuple[int, Workload, bool]] = field(default_factory=dict)
    trainers: set[str] = field(default_factory=set)

    def cells(
        self,
        variant: str,
        point: dict[str, Any],
        settings: Settings,
        seeds: list[int],
        needs_test: bool = True,
    ) -> list[Cell]:
        config = replace(self._resolve(settings), seed_everything=seeds[0])
        data = self._data(config, needs_test)
        parameters, workload, stackable = self._model(config, data)
        size = data.description.size
        steps = -(-size // (data.batch_size * config.trainer["accumulate_grad_batches"]))
        epochs = planned_epochs(config.trainer, steps)
        seconds = workload.seconds(size, data.batch_size, epochs, data.test_size)
        stacks = stackable and workload.is_small(min(size, data.batch_size), _on_gpu(config))
        code, cells = plugin_digests(config.plain()), []
        for seeded in (replace(config, seed_everything=seed) for seed in seeds):
            key, group = cell_key(seeded, data.digests, code), training_key(seeded, stacks)
            cells.append(
                Cell(variant, point, seeded, key, size, parameters, seconds, data.is_verified, group)
            )
        return cells

    def _resolve(self, settings: Settings) -> Config:
        parts: dict[str, Settings] = {name: {} for name in ("", *SECTIONS)}
        for key, value in settings.items():
            section = key.partition(".")[0]
            parts[section if section in SECTIONS else ""][key] = value
        names = {section: json.dumps([section, part], sort_keys=True) for section, part in parts.items()}
        if any(name not in self.sections for name in names.values()):
            whole = resolve([settings])
            for name in ("out", "overwrite", "ckpt_path", "weights"):
                require(not getattr(whole, name), f"{name} cannot be set for a sweep's cells. Remove it.")
            self.sections |= {name: getattr(whole, section, whole) for section, name in names.items()}
        rest = self.sections[names.pop("")]
        return replace(rest, **{section: self.sections[name] for section, name in names.items()})

    def _data(self, config: Config, needs_test: bool) -> _Data:
        name = json.dumps(config.data) + repr(wanted_inputs(config.model.get("init_args", {})))
        if name not in self.data:
            data = build_data(config)
            if needs_test:
                data.require_test()
            tried = data.test_dataloader()[0]
            if isinstance(tried.targets, MaskFiles):  # at the size that a loss takes
                tried = replace(tried, targets=replace(tried.targets, own_size=False))
            example = next(iter(replace(tried, batch_size=2)))
            tested = sum(map(len, data.testing.values()))
            self.data[name] = _Data(
                data.description, data.fingerprint(), data.batch_size, tested, example, data.is_verified
            )
        return self.data[name]

    def _model(self, config: Config, data: _Data) -> tuple[int, Workload, bool]:
        name = json.dumps([config.model, data.description.shape, data.description.outputs])
        trainer = json.dumps(config.trainer)
        if name not in self.models or trainer not in self.trainers:
            run = Fit(config)
            schedule_validation(run.options, run.epochs)
            with TemporaryDirectory() as scratch:
                build_trainer(run.options | {"logger": False}, Path(scratch), [])
            workload = Workload.of(run.method.float(), data.example.x, data.example.y)
            stackable = can_stack(run.method, "cuda" if _on_gpu(config) else "cpu")
            self.models[name] = run.method.network_parameters, workload, stackable
            self.trainers.add(trainer)
        return self.models[name]


def _on_gpu(config: Config) -> bool:
    return config.trainer["accelerator"] != "cpu" and bool(visible_gpus())


def _data_and_device(settings: Settings) -> Settings:
    """Pick the settings that cells must agree in to share a reference."""
    kept = ("data", "trainer.accelerator", *ONE_DEVICE)
    for_steps = ("data.augment", "data.batch_size")
    return {key: value for key, value in settings.items() if key.startswith(kept) and key not in for_steps}


def with_references(cells: list[Cell]) -> list[Cell]:
    return [*cells, *{cell.reference.key: cell.reference for cell in cells if cell.reference}.values()]


def has_option(settings: Settings, option: str) -> bool:
    """Say whether the method that these settings name has an option. All have those of data and training."""
    section, name, *_ = *option.split("."), ""
    if section != "model" or not name:
        return True
    return name in options_of(import_class(({"model": DEFAULTS["model"]} | settings)["model"]))


def _points_of(sweep: Sweep, overrides: Settings) -> list[dict[str, Any]]:
    """List the grid's points. A method with no backbone has one model, where others have several sizes."""
    has_backbone = "model" in sweep.grid or has_option(merge(sweep.base, overrides), "model.backbone")
    idle = [] if has_backbone else [option for option in sweep.grid if option.startswith("model.backbone.")]
    return list(replace(sweep, grid={k: v for k, v in sweep.grid.items() if k not in idle}).points())


def plan(sweep: Sweep) -> list[Cell]:
    planner, cells = Planner(), []
    with quiet_lightning():
        for variant, overrides in sweep.variants.items():
            for point in _points_of(sweep, overrides):
                try:
                    settings = merge(sweep.base, overrides, flatten(point), ONE_DEVICE)
                    seeded = planner.cells(variant, point, settings, sweep.seeds)
                    if sweep.reference:
                        shown = {key: value for key, value in point.items() if key.startswith("data.")}
                        alike = merge(_data_and_device(settings), sweep.reference)
                        exact = planner.cells("reference", shown, alike, sweep.seeds)
                        seeded = [
                            replace(cell, reference=other) for cell, other in zip(seeded, exact, strict=True)
                        ]
                    cells += seeded
                except UserError as error:
                    where = "".join(f", {option} = {value_text(value)}" for option, value in point.items())
                    raise UserError(f"In variant {variant!r}{where}: {error}") from error
    return cells
