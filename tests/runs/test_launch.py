import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special
from sklearn.metrics import roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import plugins
from tests.helpers import SGD, SMALL, fit, flags, scored, stored_metrics, train, weights, write_images
from tests.warm import in_a_process
from uqhole import DataModule, UserError, load
from uqhole.config.settings import from_flags
from uqhole.runs.launch import launch
from uqhole.storage.folders import claimed

LAST = "checkpoints/last.ckpt"


def test_the_stored_files_agree_with_each_other():
    folder, metrics = fit(
        {"save_samples": True, "data.ood_classes": [0], "data.ood": [write_images("file.mat")]}
    )
    assert stored_metrics(folder) == metrics
    facts = {"format": 3, "method": "DeepEnsemble", "seed": 0, "train_size": 100, "samples": 10, "steps": 12}
    assert facts.items() <= metrics.items()
    assert metrics["parameters"] == 65 * 128 + 129 * 64 + 65 * 9
    scores, samples = pd.read_csv(folder / "scores.csv"), np.load(folder / "samples.npz")
    assert (
        " ".join(list(scores)[:10])
        == "set index label prediction confidence total aleatoric epistemic novelty flagged"
    )
    assert list(scores)[10:] == [f"p_{label}" for label in range(1, 10)]
    assert scores.iloc[:, 10:].max(axis=1).tolist() == pytest.approx(scores["confidence"].tolist())
    assert list(samples) == list(scores["set"].unique()) == ["test", "held_out", "file"]
    test = scores[scores["set"] == "test"]
    assert (special.softmax(samples["test"], -1).mean(0).argmax(-1) + 1 == test["prediction"]).all()
    assert (test["label"] == test["prediction"]).mean() == metrics["test/accuracy"]
    assert (DataModule().testing["test"].source.labels[test["index"]] == test["label"]).all()
    both = scores[scores["set"] != "file"]
    assert roc_auc_score(both["set"] != "test", both["epistemic"]) == pytest.approx(
        metrics["ood/held_out/auroc"]
    )
    contrast = DataModule().testing["test"].source.inputs[both["index"].tolist()].flatten(1).double().std(1)
    expected = roc_auc_score(both["set"] != "test", -contrast)
    assert metrics["ood/held_out/auroc_input_sd"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", ["DeepEnsemble", "MeanFieldVI"])
def test_streaming_in_chunks_changes_no_metric(method):
    chunked, whole = (fit({"model": method, "data.eval_batch_size": size})[1] for size in (50, 9999))
    assert scored(chunked) == pytest.approx(scored(whole), abs=1e-4)


@pytest.mark.draws
def test_tensorboard_shows_the_run_and_validation_comes_ten_times():
    folder, _ = fit({"trainer.max_epochs": 30})
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    for name in ("nll", "accuracy", "total", "aleatoric", "epistemic"):
        assert [event.step for event in events.Scalars(f"val/{name}")] == list(range(11, 120, 12))
    assert len(events.Scalars("train/loss")) == 30
    assert set(events.Tags()["histograms"]) == {"epistemic/test", "epistemic/held_out"}
    assert set(events.Tags()["images"]) == {"histogram", "roc", "reliability", "risk_coverage"}
    assert b"model.members" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]


def test_a_saved_config_repeats_the_run_in_a_folder_of_its_own(monkeypatch):
    folder, metrics = fit(SGD, {"model": "MCDropout", "data.ood": [write_images("odd.mat")], "out": "first"})
    monkeypatch.chdir(folder)
    for _ in range(2):
        assert scored(launch("fit", *from_flags(["--config", "config.yaml"]))[1]) == scored(metrics)
    assert len(list(Path("logs").iterdir())) == 2


def test_flags_win_over_the_checkpoint_and_its_folder_is_not_inherited():
    first, trained = fit({"model": "MCDropout", "seed_everything": 4, "out": "first"})
    folder, metrics = launch("test", [{"ckpt_path": first / LAST, "model.samples": 7, "data.test_size": 16}])
    assert (metrics["samples"], metrics["seed"], metrics["train_loss"]) == (7, 4, trained["train_loss"])
    assert (pd.read_csv(folder / "scores.csv")["set"] == "test").sum() == 16
    assert folder != first


def test_a_new_seed_never_moves_training_rows_into_a_checkpoints_test_set():
    first, _ = fit({"data.dataset": write_images("images.mat", 200)})
    again, _ = launch("test", [{"ckpt_path": first / LAST, "seed_everything": 5}])
    pd.testing.assert_frame_equal(*(pd.read_csv(folder / "scores.csv") for folder in (first, again)))


def test_a_schedule_that_ends_too_soon_is_explained():
    short = {"model.scheduler": "OneCycleLR", "model.scheduler.max_lr": 0.1, "model.scheduler.total_steps": 5}
    with pytest.raises(UserError, match="ended before training did"):
        train(short, {"model.scheduler_interval": "step"})


def test_validate_scores_the_validation_set():
    folder, _ = fit()
    validated = launch("validate", [{"ckpt_path": folder / LAST}])[1]
    assert validated["val/nll"] == pytest.approx(train().latest.metrics["val/nll"])
    with pytest.raises(UserError, match="no validation data"):
        launch("validate", [{"ckpt_path": folder / LAST, "data.val_size": 0}])


@pytest.mark.parametrize("count", [1, 60])
def test_predict_needs_only_the_checkpoint_and_the_inputs(count):
    test = write_images("test.mat", count, seed=1)
    folder, _ = fit({"data.dataset": write_images("train.mat", 200), "data.test": test})
    Path("train.mat").unlink()
    write_images("test.mat", count, seed=1, labelled=False)
    predicted = pd.read_csv(
        launch("predict", [{"ckpt_path": folder / LAST, "data.predict": test}])[0] / "scores.csv"
    )
    tested = pd.read_csv(folder / "scores.csv")
    assert predicted["label"].isna().all()
    pd.testing.assert_frame_equal(
        predicted.drop(columns=["set", "label", "reason"]), tested.drop(columns=["set", "label"])
    )


def test_out_is_never_overwritten_unasked():
    first = fit({"out": "run"})[1]
    Path("run/notes.txt").touch()
    with pytest.raises(UserError, match=r"already holds a finished run.*--overwrite true"):
        fit({"out": "run", "seed_everything": 1})
    with pytest.raises(UserError, match="already holds a finished run"):
        launch("test", [{"ckpt_path": f"run/{LAST}", "out": "run"}])
    assert stored_metrics("run") == first
    launch("test", [{"ckpt_path": f"run/{LAST}", "out": "run", "overwrite": True}])
    assert Path("run", LAST).exists()
    fit({"out": "run", "seed_everything": 1, "overwrite": True})
    assert stored_metrics("run")["seed"] == 1
    assert Path("run/notes.txt").exists()


def test_a_users_own_config_in_out_is_safe():
    Path("config.yaml").write_text("# mine\n")
    with pytest.raises(UserError, match=r"holds config\.yaml, which uqhole did not write"):
        fit({"out": "."})


def test_a_run_that_failed_before_any_checkpoint_does_not_block_its_folder():
    with pytest.raises(UserError, match="loss became"):
        fit(SGD, {"out": "run", "model.optimizer.lr": 1e30})
    assert fit(SGD, {"out": "run"})[1]["steps"] == 12


def test_a_folder_in_use_is_refused():
    with claimed("run", "fit"), pytest.raises(UserError, match="Another uqhole command"):
        fit({"out": "run"})


def test_a_killed_run_carries_on_from_its_checkpoint(monkeypatch):
    Path("armed").touch()
    settings = {"model": "MCDropout", "trainer.max_epochs": 6, "checkpoint_seconds": 0}
    dying = settings | {"out": "run", "trainer.callbacks": plugins.mishap("kill", epoch=4, flag="armed")}
    assert f"exit code {-signal.SIGKILL}" in in_a_process("fit", *flags(SMALL, dying)).reason
    Path("armed").unlink()
    assert torch.load(f"run/{LAST}", weights_only=True)["global_step"] == 16
    whole = weights(fit(settings)[0])
    by_flag = launch("fit", [{"ckpt_path": f"run/{LAST}", "trainer.accelerator": "cpu"}])[0]
    torch.testing.assert_close(weights(by_flag), whole)
    with pytest.raises(UserError, match="already holds checkpoints"):
        fit({"out": "run"})
    monkeypatch.setattr(
        plugins.Mishap, "on_train_epoch_start", lambda _, trainer, __: epochs.append(trainer.current_epoch)
    )
    epochs = []
    launch("fit", *from_flags(flags(SMALL, dying)))
    assert epochs == [4, 5]
    torch.testing.assert_close(weights("run"), whole)
    assert stored_metrics("run")["steps"] == 24


def test_a_new_rate_wins_when_resuming_and_a_new_optimiser_is_refused():
    folder, _ = fit(SGD)
    later = {"ckpt_path": folder / LAST, "trainer.max_epochs": 5}
    torch.testing.assert_close(weights(fit(later, {"model.optimizer.lr": 0.0})[0]), weights(folder))
    with pytest.raises(UserError, match="cannot change when"):
        fit(later, {"model.optimizer": "Adam"})


def test_a_users_callbacks_see_validation_and_save_usable_checkpoints():
    best = {
        "class_path": "ModelCheckpoint",
        "init_args": {"monitor": "val/nll", "filename": "best", "dirpath": "kept"},
    }
    stop = {"class_path": "EarlyStopping", "init_args": {"monitor": "val/nll", "min_delta": 9, "patience": 1}}
    metrics = fit({"trainer.max_epochs": 10, "trainer.callbacks": [best, stop]})[1]
    assert metrics["steps"] == 8
    assert scored(launch("test", [{"ckpt_path": "kept/best.ckpt"}])[1]) == scored(metrics)


def test_bad_checkpoints_are_explained():
    path = fit()[0] / LAST
    with pytest.raises(UserError, match="do not fit the model"):
        launch("test", [{"ckpt_path": path, "model.members": 3}])
    content = torch.load(path)
    content["uqhole"]["format"] = 99
    torch.save(content, "newer.ckpt")
    torch.save({"weight": torch.ones(1)}, "foreign.ckpt")
    Path("cut.ckpt").write_bytes(path.read_bytes()[:999])
    for name, message in {
        "newer": "Upgrade",
        "foreign": "not written by",
        "cut": "cut off",
        "no": "no check",
    }.items():
        with pytest.raises(UserError, match=message):
            launch("test", [{"ckpt_path": f"{name}.ckpt"}])


def test_with_no_test_set_a_fit_takes_every_row_and_is_scored_on_validation_rows(refusal):
    x = np.random.default_rng(0).normal(size=(300, 2))
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "target": x[:, 0] > 0})
    frame[:200].to_csv("old.csv", index=False)
    frame[200:].to_csv("new.csv", index=False)
    data = {"data.dataset": "old.csv", "data.test_size": 0, "data.train_size": None}
    folder, metrics = fit(data, {"conformal_coverage": 0.9})
    assert metrics["train_size"] == 180 and not [key for key in metrics if key.startswith("test/")]
    rows = pd.read_csv(folder / "scores.csv")
    predicted = load(folder).predict(frame.iloc[rows["index"]])["prediction"]
    assert len(rows) == 20 and metrics["val/accuracy"] == pytest.approx(
        (predicted == frame["target"][rows["index"]]).mean()
    )
    stored = {"ckpt_path": str(folder / "checkpoints/last.ckpt")}
    assert "no test set to compare" in refusal("fit", *flags(data, {"data.ood": ["new.csv"]}))
    assert "leaves no test set" in refusal("test", *flags(stored))
    assert launch("test", [stored, {"data.test": "new.csv"}])[1]["test_size"] == 100
