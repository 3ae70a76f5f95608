import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

import uqhole
from uqhole.cli import main
from uqhole.storage.files import read_json


@pytest.fixture
def wine():
    frame = load_wine(as_frame=True).frame.sample(frac=1, random_state=0).reset_index(drop=True)
    parts = {"train": frame[:100], "val": frame[100:140], "test": frame[140:]}
    for name, part in parts.items():
        part.to_csv(f"{name}.csv", index=False)
    return {name: (part.drop(columns="target"), part["target"]) for name, part in parts.items()}


def saved(kind, wine):
    if kind == "mended":
        forest = RandomForestClassifier(10, random_state=0).fit(*wine["train"])
        model = uqhole.mend(forest, *wine["train"], val=wine["val"])
    else:
        model = uqhole.Classifier(kind, max_epochs=3).fit(*wine["train"]).model_
    model.save("saved")
    return model


@pytest.mark.parametrize("kind", ["mended", "GaussianProcess", "MCDropout"])
def test_a_saved_model_predicts_tests_and_validates_on_the_command_line(wine, kind, tmp_path):
    model, (x, y) = saved(kind, wine), wine["test"]
    for command, option in (("predict", "predict"), ("test", "test"), ("validate", "val")):
        flags = [
            f"--data.{option}",
            "test.csv",
            *([] if command == "predict" else ["--data.target", "target"]),
        ]
        assert main([command, "--ckpt_path", "saved", *flags, "--out", command]) == 0
        scores = pd.read_csv(f"{command}/scores.csv")
        assert scores["epistemic"].to_numpy() == pytest.approx(model.predict(x)["epistemic"], abs=1e-6)
    accuracy = np.mean(model.predict(x)["prediction"] == y)
    assert read_json(tmp_path / "test/metrics.json")["test/accuracy"] == pytest.approx(accuracy)
    assert read_json(tmp_path / "validate/metrics.json")["val/accuracy"] == pytest.approx(accuracy)
    assert main(["report", "test"]) == main(["report", "predict"]) == 0


def test_a_saved_model_trains_on_and_is_mended_by_fit(wine, refusal):
    model, x = saved("DeepEnsemble", wine), wine["test"][0]
    given = {
        "ckpt_path": "saved",
        "data.dataset": "train.csv",
        "data.test": "test.csv",
        "data.target": "target",
    }
    mended = uqhole.load(uqhole.fit(given | {"model": "ResidualGP"}).folder)
    assert mended.predict(x)["prediction"].equals(model.predict(x)["prediction"])
    further = uqhole.fit(given | {"trainer.max_epochs": 3})
    assert further.metrics["test/nll"] < model.evaluate(*wine["test"])["test/nll"]
    assert "--data.dataset" in refusal("fit", "--ckpt_path", "saved")
    assert "cannot change its 'model.members'" in refusal(
        "test", "--ckpt_path", "saved", "--model.members", 2
    )


def test_predict_gives_a_runs_random_method_the_numbers_of_the_loaded_model(wine):
    run = uqhole.fit({"model": "MCDropout", "data.dataset": "train.csv", "trainer.max_epochs": 2})
    x = wine["test"][0]
    found = uqhole.predict(run.folder, x).scores["epistemic"]
    assert found.to_numpy() == pytest.approx(uqhole.load(run.folder).predict(x)["epistemic"])


@pytest.mark.parametrize(
    "command", [("fit", "--model", "ResidualGP"), ("test", "--conformal_coverage", 0.9)], ids=["mend", "test"]
)
def test_a_finished_run_is_not_calibrated_on_its_training_rows(wine, refusal, command):
    run = uqhole.fit({"data.dataset": "train.csv", "trainer.max_epochs": 1})
    assert "are training rows" in refusal(*command, "--ckpt_path", run.checkpoint, "--data.val", "train.csv")
