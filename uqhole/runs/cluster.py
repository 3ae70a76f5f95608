"""Where a run's processes come from, and which of them writes."""

import os
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.trainer.connectors.checkpoint_connector import _CheckpointConnector

from uqhole.errors import require
from uqhole.storage.runs import CHECKPOINT

PLACEMENT = ("accelerator", "devices", "num_nodes", "strategy", "plugins")


class _Slurm(SLURMEnvironment):
    @staticmethod
    def _validate_srun_variables() -> None:
        """Accept ``--ntasks`` as well as ``--ntasks-per-node``, as the total has been checked."""


class RequeueingConnector(_CheckpointConnector):
    """Makes a requeued job resume from the run's own checkpoint, as any interrupted run does.

    Lightning would keep a second one, and load it for every later stage too, in place of the final weights.
    """

    folder: Any = None

    @property
    def _hpc_resume_path(self) -> None:
        return None

    def hpc_save_path(self, folderpath: Any) -> str:  # type: ignore[override]
        trains = self.trainer.state.fn == "fit"
        return str(self.folder / CHECKPOINT) if trains else super().hpc_save_path(folderpath)


def with_environment(options: dict[str, Any]) -> dict[str, Any]:
    """Add SLURM's environment if it has a task for each device. A single task starts the others itself."""
    plugins = options["plugins"] or []
    plugins = plugins if isinstance(plugins, list) else [plugins]
    chosen = any(isinstance(plugin, ClusterEnvironment) for plugin in plugins)
    chosen = chosen or bool(getattr(options["strategy"], "cluster_environment", None))
    if chosen or not SLURMEnvironment.detect() or TorchElasticEnvironment.detect():
        return options
    alone = {name: options[name] for name in ("accelerator", "devices")}
    devices = Trainer(**alone, plugins=LightningEnvironment(), barebones=True).num_devices
    tasks, wanted = int(os.environ["SLURM_NTASKS"]), devices * options["num_nodes"]
    require(
        wanted in (1, tasks) or tasks == options["num_nodes"] == 1,
        f"SLURM has {tasks} tasks, but trainer.devices and trainer.num_nodes ask for {wanted} processes. "
        f"Use --ntasks-per-node={devices} --nodes={options['num_nodes']}.",
    )
    return options | {"plugins": [*plugins, _Slurm() if wanted in (1, tasks) else LightningEnvironment()]}


def from_first_process(value: Any, trainer: Trainer) -> Any:
    """Return the first process's value, if the Trainer has joined its processes. ``predict`` need not."""
    shared = [value]
    if trainer.world_size > 1 and torch.distributed.is_initialized():
        torch.distributed.broadcast_object_list(shared)
    return shared[0]
