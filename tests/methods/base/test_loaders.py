"""Inputs that are trees of tensors."""

from types import SimpleNamespace

import pytest
import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.utils.data import DataLoader, Dataset

import uqhole
from tests.helpers import SGD, SMALL, fit, flags, stored_metrics
from tests.methods.built_in import QUICK, can, quick
from tests.warm import in_two_processes
from uqhole.runs.launch import launch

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
    extra = torch.randn(len(y), 3, dtype=torch.float64), y > 5
    return {"ids": ids, "extra": extra, "year": torch.full([len(y), 1], 2024.0)}, y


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
    trainer, method, loader = trained(name, **options)
    assert trainer.test(method, loader, verbose=False)[0]["test/accuracy"] > 0.9
    trainer.save_checkpoint("tree.ckpt")
    model, (x, y) = uqhole.load("tree.ckpt", **options), collate([0, 1, 1, 0])
    assert model.predict(x)["prediction"].tolist() == y.tolist()
    assert model.predict(dict(reversed(x.items()))).equals(model.predict(x))
    assert model.predict(x | {"extra": (x["extra"][0] + 99, x["extra"][1])})["flagged"].all()
    with pytest.raises(uqhole.UserError, match="but the model takes"):
        model.predict({"ids": x["ids"]})


@pytest.mark.parametrize("name", [*(name for name in QUICK if not can(name).takes_trees), "DeepEnsemble"])
def test_what_takes_one_tensor_says_so(name):
    with pytest.raises(uqhole.UserError, match=r"takes one tensor|need a backbone of your own"):
        trained(name)


class Sentences(Dataset):
    """As a tokenizer leaves them: lists of different lengths, with the label beside them."""

    def __len__(self):
        return 120

    def __getitem__(self, row):
        ids = [1 + row % 2, *(3 + (row * place) % 7 for place in range(1 + row % 5))]
        return {"input_ids": ids, "attention_mask": [1] * len(ids), "labels": row % 2}


class LikeHuggingFace(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.words, self.drop, self.head = nn.Embedding(10, 8), nn.Dropout(0.1), nn.Linear(8, outputs)

    def forward(self, input_ids, attention_mask):
        return SimpleNamespace(
            logits=self.head(self.drop((self.words(input_ids) * attention_mask[..., None]).sum(1)))
        )


@pytest.mark.parametrize("name", [name for name in QUICK if can(name).takes_trees])
def test_a_source_of_dictionaries_of_any_length_trains_resumes_and_serves(name):
    options = {
        "data.source": Sentences,
        "model.backbone": LikeHuggingFace,
        "model.optimizer.lr": 0.1,
        "data.train_size": None,
    }
    folder, metrics = fit(quick(name), options, {"trainer.max_epochs": 8})
    assert metrics["test/accuracy"] > 0.9
    batch = {
        "input_ids": torch.tensor([[1, 4, 0], [2, 4, 5]]),
        "attention_mask": torch.tensor([[1, 1, 0], [1, 1, 1]]),
    }
    assert uqhole.load(folder).predict(batch)["prediction"].tolist() == [0, 1]
    if name != "SWAG":  # whose snapshots begin at a share of the epochs
        half = fit(quick(name), options, {"trainer.max_epochs": 4})[0] / "checkpoints/last.ckpt"
        resumed = launch("fit", [{"ckpt_path": half, "trainer.max_epochs": 8, "trainer.accelerator": "cpu"}])[
            1
        ]
        assert resumed["test/nll"] == pytest.approx(metrics["test/nll"], rel=1e-4)


def test_dictionaries_train_in_two_processes_as_in_one():
    options = (
        SMALL | SGD | {"data.source": f"{__name__}.Sentences", "data.train_size": None, "model.members": 2}
    )
    options |= {"model.backbone": f"{__name__}.LikeHuggingFace"}
    in_two_processes("fit", *flags(options, {"trainer.devices": 2, "trainer.strategy": "ddp", "out": "two"}))
    assert stored_metrics("two")["test/nll"] == pytest.approx(fit(options)[1]["test/nll"], rel=0.3)
