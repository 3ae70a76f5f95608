"""Methods under a plain Trainer, with none of our other classes."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import uqhole
from tests.helpers import fit, weights
from tests.plugins import Affine, Blobs, BlobsModule
from uqhole import MLP, DeepEnsemble, UserError


def trainer(**options):
    usual = {"accelerator": "cpu", "max_epochs": 5, "logger": False, "enable_progress_bar": False}
    return Trainer(**usual | {"enable_model_summary": False} | options)


def loader(*tensors, **options):
    return DataLoader(TensorDataset(*tensors) if tensors else Blobs(100), **{"batch_size": 16} | options)


def test_the_logged_metrics_are_scikit_learns_and_further_test_loaders_are_ood():
    method, plain, (x, y) = DeepEnsemble(members=3), trainer(max_epochs=2), Blobs(75, seed=1).tensors
    plain.fit(method, loader(shuffle=True))
    far = 9 * torch.randn(20, 4)
    metrics = plain.test(method, {"test": loader(x, y), "far": loader(far)}, verbose=False)[0]
    samples = torch.cat(plain.predict(method, DataLoader(torch.cat([x, far]), 7)), dim=1).double().softmax(-1)
    mean = samples.mean(0)
    information = torch.special.entr(mean).sum(-1) - torch.special.entr(samples).sum(-1).mean(0)
    assert samples.shape == (3, 95, 2)
    assert metrics["test/accuracy"] == pytest.approx(accuracy_score(y, mean[:75].argmax(1)))
    assert metrics["test/nll"] == pytest.approx(log_loss(y, mean[:75]), rel=1e-5)
    assert metrics["ood/far/auroc"] == pytest.approx(roc_auc_score(torch.arange(95) >= 75, information))


def test_early_stopping_the_best_checkpoint_and_a_logger_work():
    x, y = torch.randn(60, 10), torch.arange(60) % 2  # nothing to learn, so validation soon worsens
    method = DeepEnsemble(members=2, optimizer=partial(torch.optim.Adam, lr=0.01))
    best = ModelCheckpoint(monitor="val/nll")
    plain = trainer(max_epochs=50, callbacks=[EarlyStopping("val/nll"), best], logger=CSVLogger("."))
    plain.fit(method, loader(x[:40], y[:40]), loader(x[40:], y[40:]))
    logged = pd.read_csv(Path(plain.logger.log_dir, "metrics.csv"))
    assert logged["train/loss"].count() == logged["val/nll"].count() == plain.current_epoch < 50
    tested = plain.test(dataloaders=loader(x[40:], y[40:]), ckpt_path="best", verbose=False)[0]
    assert tested["test/nll"] == pytest.approx(logged["val/nll"].min())


def test_floats_are_regressed_in_their_own_units_from_a_datamodule_or_a_stream():
    x = torch.randn(200, 3)
    y = 1000 + 50 * x[:, 0]

    class Stream(IterableDataset):
        def __iter__(self):
            return zip(x, y, strict=True)

    method, plain = DeepEnsemble(members=2), trainer(max_epochs=20)
    plain.fit(method, DataLoader(Stream(), 20))
    predicted = torch.cat(plain.predict(method, loader(x, y)), dim=1).mean(0)[:, 0]
    assert method.description.task == "regression" and (predicted - y).abs().mean() < 5
    trainer(max_epochs=1).fit(method := DeepEnsemble(), BlobsModule(64))
    assert (method.description.shape, method.description.outputs, method.description.size) == ((4,), 2, 64)


def test_what_is_given_wins_and_what_is_doubtful_is_asked():
    x, counts = torch.randn(50, 2), torch.arange(50) * 7
    with pytest.raises(UserError, match="could be classes or a quantity"):
        trainer().fit(DeepEnsemble(), loader(x, counts))
    trainer(max_epochs=1).fit(method := DeepEnsemble(task="regression"), loader(x, counts))
    assert method.description.target_scale[0] == pytest.approx(171.5)
    trainer(max_epochs=1).fit(method := DeepEnsemble(classes=5), loader())
    assert method.sample(torch.zeros(1, 4)).shape == (10, 1, 5)
    with pytest.raises(UserError, match=r"model\.shape"):
        trainer().fit(DeepEnsemble(shape=[9]), loader())


@pytest.mark.parametrize("by", ["norm", "value"])
def test_the_trainers_clipping_and_accumulation_give_what_plain_pytorch_does(by):
    x, y = Blobs(40).tensors
    sgd = partial(torch.optim.SGD, lr=0.1)
    method = DeepEnsemble(members=2, backbone=Affine, optimizer=sgd)
    method.build(uqhole.core.description.DataDescription((4,), 2, 40))
    alone = method.new_network(1)
    options = {"gradient_clip_val": 0.05, "gradient_clip_algorithm": by, "accumulate_grad_batches": 2}
    trainer(max_epochs=1, **options).fit(method, loader(x, y))
    assert method.automatic_optimization is False
    optimiser = sgd(alone.parameters())
    for rows in torch.arange(40).split(32):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(alone(x[rows]), y[rows]).backward()
        getattr(torch.nn.utils, f"clip_grad_{by}_")(alone.parameters(), 0.05)
        optimiser.step()
    torch.testing.assert_close(method.networks[1].state_dict(), alone.state_dict())


def test_seed_everything_decides_the_weights():
    def trained(seed):
        seed_everything(seed)
        trainer(max_epochs=1).fit(method := DeepEnsemble(members=2), loader(shuffle=True))
        return method.sample(torch.ones(1, 4))

    assert torch.equal(trained(1), trained(1)) and not torch.equal(trained(1), trained(2))


def test_hparams_are_plain_and_a_lambda_is_asked_for_again():
    method, plain = DeepEnsemble(members=2, backbone=partial(MLP, hidden=[5])), trainer(max_epochs=1)
    assert method.hparams.members == 2
    assert method.hparams.backbone == {"class_path": "uqhole.MLP", "init_args": {"hidden": [5]}}
    method = DeepEnsemble(members=2, backbone=lambda shape, outputs: Affine(shape, outputs))
    plain.fit(method, loader())
    plain.save_checkpoint("own.ckpt")
    assert torch.load("own.ckpt", weights_only=True)["hyper_parameters"]["members"] == 2
    with pytest.raises(UserError, match=r"load_from_checkpoint\(path, backbone=\.\.\.\)"):
        DeepEnsemble.load_from_checkpoint("own.ckpt")
    x = torch.randn(3, 4)
    assert torch.equal(DeepEnsemble.load_from_checkpoint("own.ckpt", backbone=Affine)(x), method(x))


def test_a_runs_checkpoint_loads_by_its_class_or_a_base_and_by_no_other():
    folder, _ = fit({"model": "MCDropout", "model.samples": 4, "model.backbone.hidden": [7]})
    path = folder / "checkpoints/last.ckpt"
    method = uqhole.Method.load_from_checkpoint(path, weights_only=True)
    assert type(method) is uqhole.MCDropout and method.hparams.samples == 4
    torch.testing.assert_close(dict(method.state_dict()), dict(weights(folder)), atol=0, rtol=0)
    with pytest.raises(UserError, match=r"holds a uqhole\.MCDropout, not a DeepEnsemble"):
        DeepEnsemble.load_from_checkpoint(path)


def test_the_stock_lightning_cli_fits_and_its_checkpoint_loads():
    Path("main.py").write_text(
        "from lightning.pytorch.cli import LightningCLI\nfrom uqhole import DataModule, Method\n"
        "LightningCLI(Method, DataModule, subclass_mode_model=True)\n"
    )
    model = ["--model", "uqhole.MCDropout", "--model.samples", "3", "--model.backbone", "uqhole.MLP"]
    rest = ["--model.backbone.hidden", "[9]", "--data.train_size", "50", "--trainer.max_epochs", "2"]
    subprocess.run([sys.executable, "main.py", "fit", *model, *rest, "--trainer.accelerator=cpu"], check=True)
    (path,) = Path().rglob("*.ckpt")
    model = uqhole.load(path)
    assert model.method.network_parameters == 65 * 9 + 10 * 8
    assert model.sample("digits").shape[::2] == (3, 8)
