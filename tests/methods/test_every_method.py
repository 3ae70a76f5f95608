"""One suite over every built-in method. ``check_method`` has the part that a plugin's author runs too."""

import pytest
import torch

import uqhole
from tests.helpers import SGD, fit, flags, prepare, scored, train, weights
from tests.methods.built_in import QUICK, STEPPING, can, quick
from uqhole.runs.launch import launch

BACKBONES = {
    "mlp": {},
    "resnet": {"model.backbone": "ResNet18", "model.backbone.width": 4},
    "own": {"model.backbone": "tests.plugins.ConvNet"},
}
TAKES = {"SubnetworkEnsemble": ["mlp"], "PackedEnsemble": ["mlp", "resnet"]}
every_method = pytest.mark.parametrize("name", QUICK)
every_network = pytest.mark.parametrize("name", STEPPING)
on_each_backbone = pytest.mark.parametrize(
    ("name", "backbone"),
    [(n, b) for n in STEPPING for b in BACKBONES if b in TAKES.get(n, BACKBONES)],
)


def test_no_built_in_method_is_left_out():
    public = {name: getattr(uqhole, name) for name in uqhole.__all__}
    methods = {name for name, c in public.items() if isinstance(c, type) and issubclass(c, uqhole.Method)}
    assert methods == {*QUICK, "Method", "FittedMethod"}


@every_method
def test_keeps_the_rules_plain_and_through_fit_with_accumulation_resuming_and_ddp(name):
    assert uqhole.check_method(getattr(uqhole, name), **QUICK[name]) is None


@on_each_backbone
def test_learns_on_each_backbone_and_its_checkpoint_alone_repeats_the_test(name, backbone):
    longer = {"trainer.max_epochs": 8, "data.train_size": 300, "model.optimizer.lr": 0.01}
    few = {"model.members": 2} if "members" in QUICK[name] else {}
    folder, metrics = fit(quick(name), few, BACKBONES[backbone], longer)
    assert metrics["test/accuracy"] > 0.6
    assert (metrics["test/epistemic"] > 0) == (name != "Deterministic")
    assert metrics["test/total"] == pytest.approx(metrics["test/aleatoric"] + metrics["test/epistemic"])
    again = launch("test", [{"ckpt_path": folder / "checkpoints/last.ckpt", "trainer.accelerator": "cpu"}])[1]
    assert scored(again) == scored(metrics)


@every_method
def test_the_seed_alone_decides_the_numbers(name):
    first = fit(quick(name))[1]
    torch.manual_seed(99)
    for validation in ({"trainer.limit_val_batches": 0}, {"trainer.val_check_interval": 1}):
        assert scored(fit(quick(name), validation)[1]) == scored(first)
    assert scored(fit(quick(name), {"seed_everything": 1})[1]) != scored(first)
    assert first["steps"] == (3 * 4 if can(name).takes_steps else 3 if name == "LangevinEnsemble" else 1)


@pytest.mark.parametrize("name", [name for name in STEPPING if name not in ("MCDropout", "MeanFieldVI")])
def test_accumulated_batches_equal_one_large_batch_where_the_loss_draws_nothing(name):
    exact = quick(name) | SGD | {"trainer.precision": "64-true"}
    parts = train(exact, {"data.batch_size": 14, "trainer.accumulate_grad_batches": 3})
    whole = train(exact, {"data.batch_size": 42})
    assert parts.trainer.global_step == whole.trainer.global_step == 9
    trained = (dict(run.method.named_parameters()) for run in (parts, whole))
    torch.testing.assert_close(*trained, atol=1e-10, rtol=0)


@every_method
def test_other_precisions_end_close_to_float32(name):
    full, *others = (
        fit(quick(name), {"trainer.precision": p})[1] for p in ("32-true", "bf16-mixed", "64-true")
    )
    for other in others:
        assert other["test/nll"] == pytest.approx(full["test/nll"], rel=0.05)


@every_network
def test_resuming_through_fit_ends_with_the_same_weights(name):
    settings = SGD | quick(name) | {"data.augment": ["crop"], "model.scheduler": "ExponentialLR"}
    settings |= {"model.scheduler.gamma": 0.8} | ({} if name in TAKES else BACKBONES["own"])
    whole = fit(settings, {"trainer.max_epochs": 5})[0]
    part = fit(settings, {"trainer.max_epochs": 2, "trainer.limit_val_batches": 0})[0]
    resumed, metrics = fit({"ckpt_path": part / "checkpoints/last.ckpt", "trainer.max_epochs": 5})
    assert metrics["steps"] == 20
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)


@every_network
def test_a_nan_loss_stops_the_run_with_a_message(name):
    with pytest.raises(
        uqhole.UserError, match=r"loss became (nan|inf) in epoch 1\. Lower model\.optimizer\.lr"
    ):
        train(SGD, quick(name), {"model.optimizer.lr": 1e30})


@on_each_backbone
def test_a_step_stays_on_its_device_and_never_waits_for_it(name, backbone):
    """Meta tensors hold no values, so reading one, or mixing it with a CPU tensor, is an error."""
    model = prepare(quick(name), BACKBONES[backbone]).method.to("meta")
    x, y = torch.empty(4, 1, 8, 8, device="meta"), torch.empty(4, dtype=torch.long, device="meta")
    model.loss(x, y).sum().backward()
    model.clip_norm(1.0)
    assert all(parameter.grad.is_meta for parameter in model.parameters() if parameter.requires_grad)
    assert all(column.is_meta for column in model.scoring.rows(model.eval().sampled(x), y).values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
@every_method
def test_learns_on_a_gpu(name, precision):
    gpu = {"trainer.accelerator": "cuda", "trainer.precision": precision, "trainer.max_epochs": 40}
    optimiser = SGD if can(name).takes_steps else {}
    assert fit(quick(name), optimiser, gpu, {"conformal_coverage": 0.9})[1]["test/accuracy"] > 0.6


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


def test_a_new_method_is_one_class():
    metrics = fit({"model": "tests.plugins.NoisyInputs", "model.noise": 1.0, "model.backbone.hidden": [9]})[1]
    assert (metrics["method"], metrics["samples"], metrics["parameters"]) == (
        "NoisyInputs",
        5,
        65 * 9 + 10 * 8,
    )
