"""One suite over the methods that build on the first three, and the recipe."""

import pytest
import torch

import uqhole
from tests.helpers import REPOSITORY, SGD, SMALL, fit, flags, prepare, scored, stored_metrics, weights
from uqhole.cli import main
from uqhole.experiment.launch import launch

QUICK = {
    "ConflictualEnsemble": {"members": 8},
    "RandomisedPriorEnsemble": {"members": 3, "prior_hidden": [8], "prior_weight": 1.0},
    "EnsembleOfEnsembles": {"members": 2, "group": 2},
    "LastLayerLaplace": {"samples": 3, "prior_precision": 10.0},
    "SWAG": {"samples": 3},
    "SubnetworkEnsemble": {"samples": 3, "mask_steps": 10, "keep": 0.5},
}
CLASSIFIERS = ("ConflictualEnsemble", "EnsembleOfEnsembles")


@pytest.fixture(params=QUICK)
def remedy(request):
    return {"model": request.param} | {f"model.{k}": v for k, v in QUICK[request.param].items()}


@pytest.mark.parametrize("name", QUICK)
def test_keeps_the_rules_of_a_method(name):
    uqhole.check_method(getattr(uqhole, name), regression=name not in CLASSIFIERS, **QUICK[name])


def test_resumes_exactly_whenever_it_validated_and_its_checkpoint_repeats_the_test(remedy):
    settings = SGD | remedy
    if remedy["model"] != "SubnetworkEnsemble":
        settings["model.backbone"] = "tests.plugins.ConvNet"
    whole, metrics = fit(settings, {"trainer.max_epochs": 5})
    part = fit(settings, {"trainer.max_epochs": 2, "trainer.limit_val_batches": 0})[0]
    resumed = fit({"ckpt_path": part / "checkpoints/last.ckpt", "trainer.max_epochs": 5})[0]
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)
    again = launch("test", [{"ckpt_path": whole / "checkpoints/last.ckpt", "trainer.accelerator": "cpu"}])[1]
    assert scored(again) == scored(metrics) and metrics["test/epistemic"] > 0


@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
def test_other_precisions_end_close_to_float32(remedy, precision):
    full, other = (fit(remedy, {"trainer.precision": p})[1]["test/nll"] for p in ("32-true", precision))
    assert other == pytest.approx(full, rel=0.05)


def test_stays_on_its_device_and_never_waits_for_it(remedy):
    model = prepare(remedy).method.to("meta")
    x, y = torch.empty(4, 1, 8, 8, device="meta"), torch.empty(4, dtype=torch.long, device="meta")
    model.loss(x, y).sum().backward()
    assert model.eval().sample(x).is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("precision", ["32-true", "16-mixed"])
def test_learns_on_a_gpu(remedy, precision):
    gpu = {"trainer.accelerator": "cuda", "trainer.precision": precision, "trainer.max_epochs": 40}
    assert fit(SGD, remedy, gpu, {"conformal_coverage": 0.9})[1]["test/accuracy"] > 0.6


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("ConflictualEnsemble", "conflict", -1),
        ("RandomisedPriorEnsemble", "prior_weight", -1),
        ("RandomisedPriorEnsemble", "prior_hidden", [0]),
        ("EnsembleOfEnsembles", "group", 0),
        ("LastLayerLaplace", "prior_precision", 0),
        ("LastLayerLaplace", "samples", 0),
        ("SWAG", "start", 1),
        ("SWAG", "rank", 1),
        ("SWAG", "snapshot_lr", 0),
        ("SubnetworkEnsemble", "keep", 0),
        ("SubnetworkEnsemble", "mask_steps", -1),
    ],
)
def test_a_bad_option_is_named(name, option, value, refusal):
    assert refusal("fit", *flags({"model": name, f"model.{option}": value})).startswith(f"model.{option} ")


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
