"""One suite over every method."""

import pytest
import torch
from lightning.pytorch import Trainer

import uqhole
from tests.helpers import SGD, fit, prepare, scored, train, weights
from uqhole.experiment.launch import launch
from uqhole.experiment.trainer import quiet_lightning

BACKBONES = {
    "mlp": {},
    "resnet": {"model.backbone": "ResNet18", "model.backbone.width": 4},
    "own": {"model.backbone": "tests.plugins.ConvNet"},
}
FEW = {
    "DeepEnsemble": {"model.members": 2},
    "MCDropout": {"model.samples": 2},
    "MeanFieldVI": {"model.samples": 2},
}


@pytest.mark.parametrize("backbone", BACKBONES)
def test_learns_on_each_backbone_and_its_checkpoint_alone_repeats_the_test(method, backbone):
    longer = {"trainer.max_epochs": 10, "data.train_size": 300, "model.optimizer.lr": 0.01}
    folder, metrics = fit({"model": method}, FEW[method], BACKBONES[backbone], longer)
    assert metrics["test/accuracy"] > 0.6
    assert metrics["test/epistemic"] > 0
    assert metrics["test/total"] == pytest.approx(metrics["test/aleatoric"] + metrics["test/epistemic"])
    again = launch("test", [{"ckpt_path": folder / "checkpoints/last.ckpt", "trainer.accelerator": "cpu"}])[1]
    assert scored(again) == scored(metrics)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_sample_has_the_contracts_shape_and_changes_no_state(method, backbone):
    model = prepare({"model": method}, FEW[method], BACKBONES[backbone]).method.eval()
    before = {name: values.clone() for name, values in model.state_dict().items()}
    with torch.inference_mode():
        samples = model.sample(torch.randn(5, 1, 8, 8))
    assert samples.shape == (2, 5, 8)
    assert not torch.equal(samples[0], samples[1])
    torch.testing.assert_close(dict(model.state_dict()), before, atol=0, rtol=0)


def test_the_seed_alone_decides_the_numbers(method):
    first = fit({"model": method})[1]
    torch.manual_seed(99)
    unvalidated = fit({"model": method, "trainer.limit_val_batches": 0})[1]
    assert scored(unvalidated) == scored(first)
    assert scored(fit({"model": method, "seed_everything": 1})[1]) != scored(first)


def test_validating_within_an_epoch_leaves_training_alone(method):
    often = train({"model": method, "trainer.val_check_interval": 1}).method.state_dict()
    torch.testing.assert_close(often, train({"model": method}).method.state_dict(), atol=0, rtol=0)


def test_a_step_is_a_batch_however_many_networks(method):
    assert train({"model": method}).trainer.global_step == 3 * 4


def test_accumulated_batches_equal_one_large_batch():
    exact = SGD | {"trainer.precision": "64-true"}
    parts = train(exact, {"data.batch_size": 14, "trainer.accumulate_grad_batches": 3})
    whole = train(exact, {"data.batch_size": 42})
    assert parts.trainer.global_step == whole.trainer.global_step == 9
    torch.testing.assert_close(parts.method.state_dict(), whole.method.state_dict(), atol=1e-10, rtol=0)


def test_bf16_mixed_ends_close_to_float32(method):
    settings = {"model": method, "trainer.max_epochs": 8}
    full, mixed = fit(settings)[1], fit(settings, {"trainer.precision": "bf16-mixed"})[1]
    assert mixed["test/nll"] != full["test/nll"]
    assert mixed["test/nll"] == pytest.approx(full["test/nll"], rel=0.05)


def test_resuming_ends_with_the_same_weights(method):
    settings = SGD | {"model": method, "data.augment": ["crop"], "model.scheduler": "ExponentialLR"}
    settings["model.scheduler.gamma"] = 0.8
    whole = fit(settings, {"trainer.max_epochs": 5})[0]
    part = fit(settings, {"trainer.max_epochs": 2, "trainer.limit_val_batches": 0})[0]
    resumed, metrics = fit({"ckpt_path": part / "checkpoints/last.ckpt", "trainer.max_epochs": 5})
    assert metrics["steps"] == 20
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)


def test_a_nan_loss_stops_the_run_with_a_message(method):
    with pytest.raises(
        uqhole.UserError, match=r"loss became (nan|inf) in epoch 1\. Lower model\.optimizer\.lr"
    ):
        train(SGD, {"model": method, "model.optimizer.lr": 1e30})


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_step_stays_on_its_device_and_never_waits_for_it(method, backbone):
    """Meta tensors hold no values, so reading one, or mixing it with a CPU tensor, is an error."""
    model = prepare({"model": method}, FEW[method], BACKBONES[backbone]).method.to("meta")
    x, y = torch.empty(4, 1, 8, 8, device="meta"), torch.empty(4, dtype=torch.long, device="meta")
    model.loss(x, y).sum().backward()
    model.clip_norm(1.0)
    assert all(parameter.grad.is_meta for parameter in model.parameters())
    assert all(column.is_meta for column in model.likelihood.scores(model.eval().sample(x), y).values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
def test_learns_on_a_gpu(method, precision):
    gpu = {"trainer.accelerator": "cuda", "trainer.precision": precision, "trainer.max_epochs": 40}
    assert fit(SGD, {"model": method, "data.train_size": 40}, gpu)[1]["test/accuracy"] > 0.6


def test_trains_under_a_plain_lightning_trainer(method):
    model, data = getattr(uqhole, method)(), uqhole.DataModule(train_size=300)
    with quiet_lightning():
        Trainer(accelerator="cpu", max_epochs=15, barebones=True).fit(model, data)
    x, y, *_ = next(iter(data.test_dataloader()[0]))
    assert (model.eval().sample(x).softmax(-1).mean(0).argmax(-1) == y).float().mean() > 0.7


def test_a_new_method_is_one_class():
    metrics = fit({"model": "tests.plugins.NoisyInputs", "model.noise": 1.0, "model.backbone.hidden": [9]})[1]
    assert (metrics["method"], metrics["samples"], metrics["parameters"]) == (
        "NoisyInputs",
        5,
        65 * 9 + 10 * 8,
    )
