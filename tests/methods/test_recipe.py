"""The shipped overlay against the hole."""

import pytest

from tests.helpers import REPOSITORY, SMALL, flags, stored_metrics
from uqhole.cli import main


@pytest.mark.parametrize(
    "config",
    [
        {
            "model": "MeanFieldVI",
            "model.prior_std": 2,
            "model.optimizer": "Adam",
            "model.optimizer.eps": 1e-6,
        },
        {"model": "MCDropout", "model.backbone": "tests.plugins.ConvNet"},
        {"data.task": "regression"},
    ],
    ids=["mean_field", "convolutional", "regression"],
)
def test_the_recipe_overlays_any_config(config, tmp_path):
    (tmp_path / "mine.yaml").write_text(str(config))
    files = ["--config", "mine.yaml", "--config", str(REPOSITORY / "configs/remedy.yaml")]
    assert main(["fit", *files, *flags(SMALL, {"trainer.max_epochs": 30, "out": "out"})]) == 0
    metrics = stored_metrics("out")
    assert metrics["method"] == "RandomisedPriorEnsemble"
    assert metrics.get("ood/held_out/auroc_input_sd", 0.5) == 0.5
    assert metrics.get("test/accuracy", 1) > 0.8 and metrics.get("test/r2", 1) > 0.1
