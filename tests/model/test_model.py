import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader

import uqhole
from tests.helpers import SMALL, fit
from tests.methods.built_in import QUICK, can, quick
from tests.plugins import Blobs, NoisyInputs

NUMBERS = ["total", "aleatoric", "epistemic"]


def birds(count=200):
    random = np.random.default_rng(0)
    kind = np.arange(count) % 3
    frame = pd.DataFrame(
        {
            "Wing": 1e6 + 5 * kind + random.normal(size=count),
            "colour": random.choice(["red", "Blue"], count),
            "beak": np.where(np.arange(count) % 9 == 0, np.nan, random.normal(size=count)),
            "target": np.array(["tit", "=owl", "wren"])[kind],
        }
    )
    return frame.set_axis([f"bird {n}" for n in range(count)])


def trained(*layers, frame=None):
    frame = birds() if frame is None else frame
    options = {key: value for layer in layers for key, value in layer.items()}
    return uqhole.fit(SMALL | options | {"data.dataset": frame})


def test_predict_repeats_the_runs_scores_keeps_the_index_and_writes_nothing(monkeypatch):
    run = trained({"temperature_scaling": True, "conformal_coverage": 0.8, "data.val_size": 40})
    frame, files = birds().iloc[run.scores["index"]], set(Path().rglob("*"))
    monkeypatch.setattr(Trainer, "__init__", None)
    model = uqhole.load(run.folder)
    found = model.predict(frame)
    assert found.index.equals(frame.index) and set(Path().rglob("*")) == files
    shared = [name for name in run.scores if name not in ("set", "index")]
    assert {"p_=owl", "scaled_p_tit", "conformal_set"} <= set(shared)
    pd.testing.assert_frame_equal(
        found[shared].reset_index(drop=True), run.scores[shared], check_dtype=False, atol=1e-6
    )
    assert found[["p_=owl", "p_tit", "p_wren"]].sum(axis=1).tolist() == pytest.approx([1] * len(frame))
    assert found["flagged"].equals(found["epistemic"] > model.threshold)


def test_every_form_of_input_gives_the_same():
    model, frame = uqhole.load(trained().checkpoint), birds(6).drop(columns="target")
    frame.to_csv("new.csv", index=False)
    expected = model.predict(frame)[NUMBERS].to_numpy()
    records = json.loads(frame.to_json(orient="records", double_precision=15))
    for inputs in (
        "new.csv",
        Path("new.csv"),
        records,
        frame.to_numpy(),
        frame.iloc[:, ::-1],
        frame.to_dict("list"),
    ):
        assert model.predict(inputs)[NUMBERS].to_numpy() == pytest.approx(expected, abs=1e-6)
    for one in (records[0], frame.iloc[0], frame.to_numpy()[0], frame.to_numpy().tolist()[0]):
        assert model.predict(one)[NUMBERS].to_numpy() == pytest.approx(expected[:1], abs=1e-6)
    assert list(model.predict(frame[:0])) == list(model.predict(frame)) and model.predict([]).empty
    for wrong, message in [
        (frame.drop(columns="Wing"), "no column 'wing'"),
        (np.zeros((2, 7)), "takes 3 columns"),
        (frame.assign(beak="long"), "'long' is not a number"),
        (frame.assign(beak=np.inf), "infinite"),
    ]:
        with pytest.raises(uqhole.UserError, match=message):
            model.predict(wrong)


@pytest.mark.parametrize("name", QUICK)
def test_a_row_stands_alone_in_any_batch_thread_or_exported_program(name):
    model, frame = uqhole.load(trained(quick(name)).folder), birds(9).drop(columns="target")
    state, together = torch.get_rng_state(), model.predict(frame)
    with ThreadPoolExecutor(4) as pool:
        apart = pd.concat(pool.map(model.predict, [frame[n : n + 1] for n in range(9)]))
    # These two's novelty magnifies float32's rounding to 2e-5.
    rounding = 1e-4 if name in ("SNGP", "Evidential") else 1e-5
    pd.testing.assert_frame_equal(apart, together, rtol=rounding, atol=1e-6)
    assert (together["epistemic"].max() > 0) == (name != "Deterministic")
    assert torch.equal(state, torch.get_rng_state())
    if not can(name).exports:
        with pytest.raises(uqhole.UserError, match=r"not PyTorch throughout|no one network or estimator"):
            model.export("model.pt2")
        return
    program = torch.export.load(model.export("model.pt2")).module()
    numbers = torch.tensor(frame.assign(colour=(frame["colour"] == "red") * 1.0).to_numpy())
    for count in (1, 9):
        outputs = program(numbers[:count])
        assert [model.classes[n] for n in outputs["prediction"]] == together["prediction"][:count].tolist()
        for column in NUMBERS:
            assert outputs[column].numpy() == pytest.approx(together[column][:count], abs=1e-6)
    pd.testing.assert_frame_equal(model.predict(frame), together)


@pytest.mark.parametrize(
    ("name", "target"), [("GaussianProcess", "target"), ("GaussianProcess", "Wing"), ("MCDropout", "target")]
)
def test_onnxruntime_gives_what_the_model_gives(name, target):
    onnxruntime = pytest.importorskip("onnxruntime")
    table = birds() if target == "target" else birds().drop(columns="target")
    model = uqhole.load(trained(quick(name) | {"data.target": target}, frame=table).folder)
    frame = table[:9].drop(columns=target)
    frame.loc[4, "beak"] = 1e6
    session = onnxruntime.InferenceSession(model.export("model.onnx"))
    about = json.loads(session.get_modelmeta().custom_metadata_map["uqhole.json"])
    assert about["columns"] == list(frame) and about["categories"] == {"colour": ["Blue", "red"]}
    assert about["classes"] == model.classes
    feed = {"inputs": frame.drop(columns="colour").to_numpy(), "categories": frame[["colour"]].to_numpy()}
    expected = model.predict(frame)
    assert expected["flagged"][4] and not expected["flagged"].all()
    for count in (1, 9):
        *outputs, flagged = session.run([*NUMBERS, "flagged"], {k: v[:count] for k, v in feed.items()})
        assert np.stack(outputs, 1) == pytest.approx(expected[NUMBERS][:count].to_numpy(), rel=1e-3, abs=1e-5)
        assert flagged.tolist() == expected["flagged"][:count].tolist()


class OddDraws(NoisyInputs):
    def sample(self, x):
        return torch.stack([self.network(x + torch.empty_like(x).normal_()) for _ in range(3)])


@pytest.mark.parametrize("method", [NoisyInputs, OddDraws])
def test_a_plugins_own_draws_do_not_depend_on_the_batch_either(method):
    model, frame = uqhole.load(trained({"model": method}).folder), birds(5)
    pd.testing.assert_frame_equal(model.predict(frame[::-1])[::-1], model.predict(frame), atol=1e-6)
    assert model.predict(frame)["epistemic"].min() > 0


def test_exported_images_and_regression_run_without_uqhole():
    pixels = np.random.default_rng(0).integers(256, size=(150, 3, 8, 8), dtype=np.uint8)
    convolutional = {"model": "MCDropout", "model.samples": 3, "model.backbone": "tests.plugins.ConvNet"}
    model = uqhole.load(trained(convolutional, frame=(pixels, 100 + pixels.mean((1, 2, 3)))).folder)
    model.export("model.pt2")
    np.save("pixels.npy", pixels[:5])
    script = (
        "import sys; sys.modules['uqhole'] = sys.modules['tests'] = None; import torch, numpy\n"
        "out = torch.export.load('model.pt2').module()(torch.from_numpy(numpy.load('pixels.npy')))\n"
        "numpy.savez('out.npz', **{name: values.numpy() for name, values in out.items()})"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    expected, found = model.predict(pixels[:5]), np.load("out.npz")
    for column in ("prediction", *NUMBERS):
        assert found[column] == pytest.approx(expected[column], rel=1e-4)
    assert model.sample(pixels[:5]).mean(0)[:, 0].tolist() == pytest.approx(expected["prediction"].tolist())


def test_a_plain_trainers_checkpoint_loads_and_takes_inputs_as_they_were_trained_on():
    method, trainer = uqhole.DeepEnsemble(members=2), Trainer(accelerator="cpu", max_epochs=1, logger=False)
    trainer.fit(method, DataLoader(Blobs(50), 10))
    model, x = uqhole.load(trainer.checkpoint_callback.best_model_path), torch.randn(600, 4)
    torch.testing.assert_close(model.sample(x), method.sample(x))
    assert model.predict(x)["flagged"].isna().all()
    with pytest.raises(uqhole.UserError, match=r"shape \[examples, 4\]"):
        model.predict(np.zeros((2, 5)))


def test_scores_csv_keeps_probabilities_up_to_a_hundred_classes():
    for classes, kept in ((100, True), (101, False)):
        np.savez("many.npz", x=np.random.default_rng(0).normal(size=(1010, 2)), y=np.arange(1010) % classes)
        folder, _ = fit({"data.dataset": "many.npz", "data.train_size": 200, "trainer.max_epochs": 1})
        assert ("p_99" in pd.read_csv(folder / "scores.csv")) == kept


def test_a_folder_with_no_model_says_so():
    Path("sweep/cells").mkdir(parents=True)
    for path, message in (("sweep", "holds a sweep"), (".", "no checkpoint"), ("absent", "no checkpoint")):
        with pytest.raises(uqhole.UserError, match=message):
            uqhole.load(path)
