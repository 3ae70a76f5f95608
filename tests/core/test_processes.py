"""DDP on a pretend GPU, whose collectives follow NCCL's rules."""

from unittest import mock

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer, seed_everything
from torch import distributed, nn
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.helpers import fit
from tests.methods.built_in import QUICK, can, quick
from tests.pretend_device import COLLECTIVES, OF_OBJECTS, pretending, process_group

DDP = {"accelerator": "cuda", "devices": 1, "strategy": "ddp"}
SHORTER = {"LangevinEnsemble": {"length": 0.02}}

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*sync_dist=True"
)  # by a Trainer that has no use for the group


@pytest.fixture(autouse=True)
def group():
    with process_group():
        yield


def collectives():
    return sum(getattr(distributed, name).call_count for name in (*COLLECTIVES, *OF_OBJECTS))


def examples(task="classification"):
    x = torch.randn(96, 4, generator=torch.Generator().manual_seed(0))
    return x, (x[:, 0] > 0).long() if task == "classification" else x[:, 0] + x[:, 1].square()


def plainly_tested(method, x, y, **placement):
    seed_everything(0)
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer = Trainer(max_epochs=2, **quiet | placement)
    train, val = (DataLoader(TensorDataset(x[rows], y[rows]), 64) for rows in (slice(64), slice(64, None)))
    trainer.fit(method, train, val)
    assert len(trainer.predict(method, val)) == 1
    return trainer.test(method, {"test": val, "other": DataLoader(x.flip(1), 64)}, verbose=False)[0]


def test_the_pretend_gpu_refuses_what_nccl_would():
    with pretending("cuda"):
        distributed.all_reduce(there := torch.ones(2, 2, device="cuda"))
        with pytest.raises(RuntimeError, match="device type cpu"):
            distributed.all_reduce(there.cpu())
        with pytest.raises(RuntimeError, match="another process's GPU"):
            distributed.all_gather_object([None], {"scores": there})


@pytest.mark.parametrize(
    ("name", "task"),
    [
        (n, t)
        for n in QUICK
        for t in ("classification", "regression")
        if t != "regression" or can(n).regresses
    ],
)
def test_every_method_runs_under_a_plain_trainer(name, task):
    method = getattr(uqhole, name)(**QUICK[name] | SHORTER.get(name, {}))
    with pretending("cuda"):
        metrics = plainly_tested(method, *examples(task), **DDP)
        assert collectives()
    assert np.isfinite([metrics["test/nll"], metrics["ood/other/auroc"], method.calibration.threshold]).all()


def test_token_ids_give_the_cpus_figures_under_a_plain_trainer():
    def bag(shape, outputs):
        return nn.Sequential(nn.EmbeddingBag(50, 8), nn.Linear(8, outputs))

    ids, y = torch.randint(50, (96, 6)), examples()[1]
    with pretending("cuda"):
        there = plainly_tested(uqhole.DeepEnsemble(members=2, backbone=bag), ids, y, **DDP)
    here = plainly_tested(uqhole.DeepEnsemble(members=2, backbone=bag), ids, y, accelerator="cpu")
    assert there["test/nll"] == pytest.approx(here["test/nll"], rel=1e-4)


@pytest.mark.parametrize("name", QUICK)
def test_every_method_runs_through_fit(name):
    settings = quick(name) | {f"model.{key}": value for key, value in SHORTER.get(name, {}).items()}
    settings |= {"data.dataset": "digits", "data.train_size": 64, "conformal_coverage": 0.8}
    settings |= {f"trainer.{key}": value for key, value in (DDP | {"max_epochs": 2, "logger": False}).items()}
    with pretending("cuda"):
        metrics = fit(settings)[1]
        assert collectives()
    assert metrics["device"] == "cuda" and np.isfinite(metrics["test/nll"])


def test_work_outside_a_ddp_trainer_never_joins_the_users_group():
    x, y = examples()
    residual, chains = (
        getattr(uqhole, n)(**QUICK[n] | SHORTER.get(n, {})) for n in ("ResidualGP", "LangevinEnsemble")
    )
    refusing = {
        name: mock.Mock(side_effect=AssertionError(name)) for name in (*COLLECTIVES, *OF_OBJECTS, "barrier")
    }
    with mock.patch.multiple(distributed, **refusing):
        models = [uqhole.mend(nn.Linear(4, 2), x[:64], y[:64], val=(x[64:], y[64:]), inducing=20, samples=10)]
        models += [
            uqhole.Classifier(m, max_epochs=1).fit(x.numpy(), y.numpy()).model_ for m in (residual, chains)
        ]
        assert all(np.isfinite(model.evaluate(x.numpy(), y.numpy())["test/nll"]) for model in models)
        assert np.isfinite(plainly_tested(residual, x, y, accelerator="cpu")["test/nll"])
