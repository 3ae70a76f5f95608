"""Inputs that are trees of tensors."""

import pytest
import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.utils.data import DataLoader

import uqhole
from tests.methods.built_in import QUICK, can

BIG = 2**24 + 1  # which float32 cannot hold


class Reader(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.words, self.drop = nn.Embedding(2, 4), nn.Dropout(0.1)
        self.head = nn.Linear(4 + shape["extra"][0][0], outputs)

    def forward(self, x):
        assert (x["ids"].dtype, x["extra"][1].dtype) == (torch.int64, torch.bool)
        return self.head(self.drop(torch.cat([self.words(x["ids"] % 2).mean(1), x["extra"][0]], 1)))


def collate(labels):
    y = torch.tensor(labels)
    ids = (BIG + y)[:, None].expand(-1, 2 + int(y.sum()) % 3)  # a length that varies by batch
    return {"ids": ids, "extra": (torch.randn(len(y), 3, dtype=torch.float64), y > 5)}, y


def trained(name, **options):
    loader = DataLoader([n % 2 for n in range(45)], 15, collate_fn=collate)
    method = getattr(uqhole, name)(**QUICK[name] | options)
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    (trainer := Trainer(accelerator="cpu", max_epochs=10, **quiet)).fit(method, loader, loader)
    return trainer, method, loader


@pytest.mark.parametrize("name", [name for name in QUICK if can(name).takes_trees])
def test_a_tree_trains_tests_and_serves_in_its_own_types(name):
    options = {"backbone": Reader, "optimizer": lambda weights: torch.optim.Adam(weights, 0.1)}
    trainer, method, loader = trained(name, **options | ({"on": "features"} if name == "ResidualGP" else {}))
    assert trainer.test(method, loader, verbose=False)[0]["test/accuracy"] > 0.9
    trainer.save_checkpoint("tree.ckpt")
    model, (x, y) = uqhole.load("tree.ckpt", **options), collate([0, 1, 1, 0])
    assert model.predict(x)["prediction"].tolist() == y.tolist()
    assert model.predict(x | {"extra": (x["extra"][0] + 99, x["extra"][1])})["flagged"].all()
    with pytest.raises(uqhole.UserError, match="but the model takes"):
        model.predict({"ids": x["ids"]})


@pytest.mark.parametrize("name", [*(name for name in QUICK if not can(name).takes_trees), "DeepEnsemble"])
def test_what_takes_one_tensor_says_so(name):
    with pytest.raises(uqhole.UserError, match=r"takes one tensor|need a backbone of your own"):
        trained(name)
