"""What the user chose is kept, or they are told that it cannot be."""

import pytest
import torch

import uqhole
from tests.helpers import fit, scored
from tests.studies.sweep.sweeps import write_sweep
from uqhole.cli import main
from uqhole.runs.launch import launch

OVERFITS = {
    "data.dataset": "diabetes",
    "model.members": 2,
    "model.optimizer.lr": 0.01,
    "trainer.max_epochs": 40,
}
STOPS = {"class_path": "EarlyStopping", "init_args": {"monitor": "val/nll", "patience": 3}}
SAVES = {"class_path": "ModelCheckpoint", "init_args": {"monitor": "val/nll"}}


def tested(folder, *layers):
    return launch("test", [{"ckpt_path": folder / "checkpoints/last.ckpt"}, *layers])[1]


tested.__test__ = False


def test_a_new_prior_precision_is_applied_to_a_laplace_checkpoint():
    laplace, strong = {"model": "LastLayerLaplace"}, {"model.prior_precision": 1000.0}
    folder, weak = fit(laplace, {"model.prior_precision": 1.0})
    assert scored(tested(folder, strong)) == scored(fit(laplace, strong)[1]) != scored(weak)


def test_an_option_that_can_do_nothing_now_is_named():
    with pytest.warns(uqhole.UserNotice, match="change to its 'prior_std' does nothing"):
        tested(fit({"model": "MeanFieldVI", "model.samples": 2})[0], {"model.prior_std": 3.0})
    with pytest.raises(uqhole.UserError, match="'scale' cannot change"):
        tested(fit({"model": "InfiniteNetwork"})[0], {"model.scale": 3.0})


def test_the_best_weights_can_be_tested_and_kept():
    watched = OVERFITS | {"trainer.callbacks": [STOPS, SAVES]}
    with pytest.warns(uqhole.UserNotice, match="--test_best true"):
        last = fit(watched)[1]
    folder, best = fit(watched, {"test_best": True})
    (theirs,) = folder.rglob("epoch=*.ckpt")
    assert best["best_step"] == torch.load(theirs)["global_step"] < best["steps"]
    assert scored(best) == scored(launch("test", [{"ckpt_path": theirs}])[1]) == scored(tested(folder))
    assert best["test/nll"] < last["test/nll"]


def test_mixed_precision_does_not_round_the_samples():
    folder, mixed = fit({"trainer.precision": "bf16-mixed"})
    assert scored(tested(folder, {"trainer.precision": "32-true"})) == scored(mixed)


def test_a_cells_notices_reach_the_user_and_the_report(capsys):
    command = write_sweep({"model.members": 1}, grid={"data.train_size": [24]})
    assert main(command) == 0
    assert "warning: A single sample" in capsys.readouterr().err
    assert "<li>A single sample" in uqhole.write_report("out").read_text()
