import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset
from torchvision.datasets import FakeData

from tests.helpers import fit
from tests.plugins import Blobs, BlobsModule
from uqhole import DataModule, UserError, predict
from uqhole.experiment.launch import launch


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
