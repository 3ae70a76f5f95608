from functools import partial

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    default_collate,
)
from torchvision.datasets import FakeData

from tests.helpers import fit
from tests.plugins import Blobs, BlobsModule
from uqhole import DataModule, UserError, predict
from uqhole.runs.launch import launch


@pytest.mark.parametrize(("source", "tested"), [("Blobs", 40), ("BlobsModule", 50)])
def test_a_users_source_is_size_controlled_from_a_config(source, tested):
    settings = {"data.source": f"tests.plugins.{source}", "data.source.count": 200, "data.train_size": 30}
    folder, metrics = fit(settings, {"trainer.max_epochs": 20})
    assert metrics["train_size"] == 30
    assert metrics["test/accuracy"] > 0.9
    assert len((folder / "scores.csv").read_text().splitlines()) == 1 + tested
    assert (
        launch("test", [{"ckpt_path": folder / "checkpoints/last.ckpt"}])[1]["test/nll"]
        == metrics["test/nll"]
    )


def test_predicting_does_not_build_the_source(monkeypatch):
    folder, _ = fit({"data.source": "tests.plugins.Blobs", "data.source.count": 200})
    np.savez("new.npz", x=np.zeros((3, 4)))
    monkeypatch.delattr("tests.plugins.Blobs")
    assert len(predict(folder / "checkpoints/last.ckpt", "new.npz").scores) == 3


def test_a_loaders_sampler_decides_which_examples_it_has():
    class Sampled(BlobsModule):
        def train_dataloader(self):
            return DataLoader(Blobs(100), 16, sampler=SubsetRandomSampler(range(50)), drop_last=True)

    assert torch.equal(
        DataModule(source=Sampled(100)).training.train.source.inputs, Blobs(100).tensors[0][:50]
    )


def test_a_dataset_of_pil_images():
    assert DataModule(source=FakeData(30, (3, 9, 8), num_classes=2)).description.shape == (3, 9, 8)


def test_mistakes_are_explained():
    with pytest.raises(UserError, match="must be a pair"):
        DataModule(source=TensorDataset(torch.ones(9, 2))).test_dataloader()
    with pytest.raises(UserError, match="both set"):
        DataModule("mnist", source=Blobs(9)).test_dataloader()


class Rows(LightningDataModule):
    """Each input holds its own row."""

    def __init__(self, **loaders):
        super().__init__()
        rows = TensorDataset(torch.arange(100.0)[:, None].repeat(1, 2), torch.arange(100) % 2)
        for stage, options in loaders.items():
            setattr(self, f"{stage}_dataloader", partial(DataLoader, rows, **options))


def rows_of(part):
    return sorted(part.inputs[:, 0].long().tolist())


def test_a_modules_own_splits_are_kept_whatever_sampler_makes_them():
    source = Rows(
        train={"batch_sampler": BatchSampler(SubsetRandomSampler(range(60)), 8, drop_last=True)},
        val={"sampler": range(60, 80)},
        test={"batch_sampler": [list(range(80, 90)), list(range(90, 100))]},
    )
    data = DataModule(source=source)
    found = [rows_of(part) for part in (data.training.train, data.training.val, data.testing["test"])]
    assert found == [list(range(60)), list(range(60, 80)), list(range(80, 100))]


def test_a_weighted_sampler_sets_how_often_each_row_is_drawn():
    sampler = WeightedRandomSampler([1.0, 4.0] * 45 + [0.0] * 10, 90)
    batches = DataModule(
        source=Rows(train={"sampler": sampler}, test={"sampler": range(90, 100)}), val_size=0
    )
    loader, drawn = batches.train_dataloader(), []
    for epoch in range(30):
        loader.set_epoch(epoch)
        drawn += [batch.y for batch in loader]
    assert rows_of(batches.training.train) == list(range(90))
    assert torch.cat(drawn).float().mean().item() == pytest.approx(0.8, abs=0.03)


def test_a_collate_fn_is_applied():
    def negated(items):
        x, y = default_collate(items)
        return -x, y

    data = DataModule(source=Rows(train={"collate_fn": negated}))
    assert data.training.train.source.inputs[:, 0].tolist() == [-row for row in range(100)]
