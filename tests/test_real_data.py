"""Short runs on the large data sets."""

import pytest

import uqhole
from tests.helpers import stored_metrics
from uqhole.cli import main
from uqhole.config.recipes import recipes_folder


def test_the_hole_is_there_on_mnist(real_data):
    data = {
        "root": real_data,
        "dataset": "mnist",
        "ood": ["fashion_mnist"],
        "test_size": 1000,
        "ood_size": 1000,
    }
    base = {
        "data": data,
        "model.optimizer": "SGD",
        "model.optimizer.lr": 0.01,
        "model.optimizer.momentum": 0.9,
    }
    grid = {"data.train_size": [50, 200], "model.backbone.hidden": [[32, 16], [128, 64]]}
    found = uqhole.sweep({"base": base, "grid": grid}).diagnosis["variants"]["base"]
    assert [found[name] for name in ("data", "size", "ood", "errors")] == [
        "holds",
        "violated",
        "holds",
        "holds",
    ]


def test_a_narrow_resnet_ensemble_learns_cifar10_with_svhn_as_ood(real_data):
    svhn = next((path for path in real_data.glob("*test*.mat")), None) or pytest.skip("needs SVHN's test set")
    data = {
        "root": real_data,
        "ood": [svhn],
        "train_size": 1000,
        "val_size": 0,
        "test_size": 500,
        "ood_size": 500,
    }
    small = {"data": data, "model.members": 2, "model.backbone.width": 4, "trainer.max_epochs": 5}
    metrics = uqhole.fit(recipes_folder() / "cifar10/ensemble.yaml", small).metrics
    assert metrics["test/accuracy"] > 0.2
    assert metrics[f"ood/{svhn.stem}/auroc_input_sd"] > 0.75  # SVHN's images have less contrast


HEART = "[age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num]"
PUBLISHED = {
    "heart_disease/processed.cleveland.data": (303, "--data.columns", HEART, "--data.target", "num"),
    "heart_disease/processed.hungarian.data": (294, "--data.columns", HEART, "--data.target", "num"),
    "wine_quality/winequality-red.csv": (1599, "--data.target", "column_12"),
    "wine_quality/winequality-white.csv": (4898, "--data.target", "column_12"),
    **{
        f"uci/{name}.txt": (rows, "--data.target", f"column_{width}", "--data.task", "regression")
        for name, rows, width in [
            *[("concrete", 1030, 9), ("energy", 768, 9), ("kin8nm", 8192, 9)],
            *[("power", 9568, 5), ("wine_red", 1599, 12), ("yacht", 308, 7)],
        ]
    },
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tables_train_as_they_are(name, real_data):
    rows, *options = PUBLISHED[name]
    quick = ["--trainer.max_epochs", "1", "--trainer.logger", "false", "--out", "out"]
    assert main(["fit", "--data.dataset", str(real_data / "tables" / name), *options, *quick]) == 0
    metrics = stored_metrics("out")
    assert metrics["train_size"] + metrics["val_size"] + metrics["test_size"] == rows
