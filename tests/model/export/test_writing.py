"""An exported file gives predict's numbers on rows that its own check never saw."""

import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from torch import nn
from xgboost import XGBRegressor

import uqhole
from uqhole.model.export.program import Program

NUMBERS, WORDS = ["age", "body mass"], ["site"]
TRAIN, VAL, NEW = slice(300), slice(300, 600), slice(600, None)


def patients():
    random = np.random.default_rng(0)
    x = pd.DataFrame(
        {"age": random.normal(50, 10, 700).round(), "site": random.choice(["Hull", "York", "Ely"], 700)}
    )
    x["body mass"] = random.normal(25, 3, 700).round(1)
    return x, (x["age"] - 50) / 3 + 2 * (x["site"] == "York") + random.normal(size=700)


X, AMOUNT = patients()
GRADE = pd.cut(AMOUNT, [-np.inf, -1, 2, np.inf], labels=["low", "mid", "high"]).astype(str)
SICK = AMOUNT > 0.5


def mended(estimator, x, y):
    model = uqhole.mend(estimator.fit(x[TRAIN], y[TRAIN]), x[TRAIN], y[TRAIN], val=(x[VAL], y[VAL]))
    model.limit_error(0.2, x[VAL], y[VAL], tolerance=None if model.classes else 2.0)
    return model


def exported(model, *example):
    """The session, and what export said."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        path = model.export("model.onnx", *example)
    return onnxruntime.InferenceSession(path), " ".join(str(own.message) for own in said)


def run(session, **feed):
    return dict(zip([own.name for own in session.get_outputs()], session.run(None, feed), strict=True))


def by_name(rows):
    words = {"categories": rows[WORDS].astype(object).fillna("").to_numpy()} if "site" in rows else {}
    return {"inputs": rows[NUMBERS].to_numpy(float)} | words


def assert_same(found, model, rows):
    expected = model.predict(rows)
    if model.classes:
        classes = np.array(model.classes)
        assert classes[found["prediction"]].tolist() == expected["prediction"].tolist()
        assert [classes[own].tolist() for own in found["conformal_set"]] == list(
            map(json.loads, expected["conformal_set"])
        )
        np.testing.assert_allclose(found["probabilities"], expected[[f"p_{c}" for c in classes]], atol=1e-4)
    for name in expected.select_dtypes(float).filter(regex="^(?!p_)"):
        np.testing.assert_allclose(found[name], expected[name], rtol=5e-3, atol=1e-4, err_msg=name)
    for name in ("flagged", "defer"):
        assert found[name].tolist() == expected[name].tolist()
    assert 0 < found["defer"].mean() < 1


def encoded(last):
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_pipeline(make_column_transformer((words, WORDS), (numbers, NUMBERS)), last)


GAPPY = X.mask(np.random.default_rng(1).random(X.shape) < 0.05)
CONVERTED = {
    "a Pipeline with gaps": (encoded(LogisticRegression()), GAPPY, GRADE),
    "a Pipeline round XGBoost": (encoded(XGBRegressor(n_estimators=20, n_jobs=1)), X, AMOUNT),
    "boosting": (HistGradientBoostingClassifier(max_iter=20), GAPPY[NUMBERS], SICK),
    "boosting on categories": (
        HistGradientBoostingClassifier(max_iter=20),
        GAPPY.astype({"site": pd.CategoricalDtype(["York", "Ely", "Hull"])}),
        GRADE,
    ),
    "boosting of counts": (
        HistGradientBoostingRegressor("poisson", max_iter=20),
        X[NUMBERS],
        AMOUNT.abs().round(),
    ),
    "a forest": (RandomForestClassifier(10, random_state=0), X[NUMBERS], SICK),
    "a code for gaps": (
        make_pipeline(SimpleImputer(missing_values=-999), Ridge()),
        GAPPY[NUMBERS].fillna(-999),
        AMOUNT,
    ),
    "margins": (make_pipeline(StandardScaler(), LinearSVC()), X[NUMBERS], SICK),
    "LightGBM": (
        LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1),
        X.astype({"site": "category"}),
        GRADE,
    ),
    "CatBoost": (
        CatBoostRegressor(30, verbose=0, allow_writing_files=False, thread_count=1),
        X[NUMBERS],
        AMOUNT,
    ),
}


@pytest.mark.parametrize("name", CONVERTED)
def test_an_estimator_leaves_with_its_mend(name):
    estimator, x, y = CONVERTED[name]
    session, said = exported(model := mended(estimator, x, y))
    assert not said
    assert_same(run(session, **by_name(x[NEW])), model, x[NEW])


def test_it_flags_what_predict_flags_or_refuses():
    session, _ = exported(model := mended(encoded(Ridge()), X, AMOUNT))
    rows = X[NEW][~model.predict(X[NEW])["flagged"]][:6].reset_index(drop=True)
    rows.loc[0, "site"], rows.loc[1, "site"], rows.loc[2, "age"], rows.loc[3, "age"] = (
        "Paris",
        None,
        900,
        np.nan,
    )
    assert model.predict(rows)["flagged"].tolist() == [True] * 4 + [False] * 2
    rows.loc[4, "age"] = np.inf
    with pytest.raises(uqhole.UserError, match="infinite"):
        model.predict(rows)
    found = run(session, **by_name(rows))
    assert found["flagged"].tolist() == [True] * 5 + [False] and found["defer"][:5].all()
    respelt = rows[5:].assign(site=rows["site"][5].upper() + " ")
    assert run(session, **by_name(respelt))["flagged"].tolist() == model.predict(respelt)["flagged"].tolist()
    assert str(Path(uqhole.__file__).parent).encode() not in Path("model.onnx").read_bytes()


def test_a_model_that_holds_rows_stays_out_of_the_file():
    x = X[NUMBERS]
    session, said = exported(model := mended(neighbours := KNeighborsClassifier(), x, SICK))
    assert "keep_rows" in said and "`outputs`" in said
    outputs = neighbours.predict_proba(x[NEW])
    assert_same(run(session, **by_name(x[NEW]), outputs=outputs), model, x[NEW])
    program = torch.export.load(model.export("model.pt2")).module()
    with zipfile.ZipFile("model.pt2") as files:
        assert not any(
            str(Path(uqhole.__file__).parent).encode() in files.read(name) for name in files.namelist()
        )
    found = program(torch.tensor(x[NEW].to_numpy()), torch.tensor(outputs))
    assert_same({name: own.numpy() for name, own in found.items()}, model, x[NEW])


def test_a_model_with_no_converter_gives_its_outputs():
    x, pipeline = (
        X[NUMBERS],
        make_pipeline(FunctionTransformer(np.log1p), StandardScaler(), LogisticRegression()),
    )
    session, said = exported(model := mended(pipeline, x, GRADE))
    assert "Pipeline is not in model.onnx" in said
    assert_same(run(session, **by_name(x[NEW]), outputs=pipeline.predict_proba(x[NEW])), model, x[NEW])


def test_a_model_with_a_variance_of_its_own_keeps_it():
    x, options = X[NUMBERS], {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    boosting = CatBoostRegressor(30, loss_function="RMSEWithUncertainty", **options)
    (model := mended(boosting, x, AMOUNT)).limit_error(0.2, x[VAL], AMOUNT[VAL], tolerance=2.5)
    session, _ = exported(model)
    assert_same(run(session, **by_name(x[NEW]), outputs=boosting.predict(x[NEW])), model, x[NEW])


def test_a_tuned_threshold_keeps_its_predictions():
    x, tuned = X[NUMBERS], FixedThresholdClassifier(LogisticRegression(), threshold=0.3)
    session, said = exported(model := mended(tuned, x, SICK))
    given = {"outputs": tuned.predict_proba(x[NEW]), "classes": tuned.predict(x[NEW]).astype(np.int64)}
    assert "`classes`" in said
    assert_same(run(session, **by_name(x[NEW]), **given), model, x[NEW])


OF_RUNS = {
    "boosting": ({"model.prepared": True, "model.estimator": {"max_iter": 20}}, GRADE),
    "boosting of a quantity": ({"model.prepared": True, "model.estimator": {"max_iter": 20}}, AMOUNT),
    "a model that takes no words": ({"model.estimator": LogisticRegression(max_iter=500)}, GRADE),
    "a Pipeline": ({"model.estimator": encoded(Ridge())}, AMOUNT),
}


@pytest.mark.parametrize("name", OF_RUNS)
def test_the_estimator_of_a_run_leaves_too(name):
    settings, y = OF_RUNS[name]
    data = {"data.dataset": X.assign(target=y)[:600], "conformal_coverage": 0.9}
    model = uqhole.load(uqhole.fit({"model": "MendedEstimator"} | settings, data, out="run").folder)
    model.limit_error(0.15 if y is AMOUNT else 0.3, X[NEW], y[NEW], tolerance=2.0 if y is AMOUNT else None)
    assert_same(run(exported(model)[0], **by_name(X[NEW])), model, X[NEW])


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("other", [X["body mass"] * 100, X["body mass"] > 25], ids=["quantities", "labels"])
def test_a_run_leaves_with_an_estimator_for_each_target(other, prepared):
    table = X.assign(a=(SICK * 1 if other.dtype == bool else AMOUNT), b=other * 1)[:600]
    settings = {"model": "MendedEstimator", "model.estimator": {"max_iter": 20}, "model.prepared": prepared}
    model = uqhole.load(
        uqhole.fit(settings, {"data.dataset": table, "data.target": ["a", "b"]}, out="run").folder
    )
    found, expected = run(exported(model)[0], **by_name(X[NEW])), model.predict(X[NEW])
    np.testing.assert_allclose(found["prediction"], expected[["prediction_a", "prediction_b"]], 1e-5, 1e-4)
    np.testing.assert_allclose(found["epistemic"], expected["epistemic"], 5e-3, 1e-4)


def test_boosting_on_dates_alone_learns_their_season_and_leaves():
    days = np.arange(16_000.0, 18_000)
    table = pd.DataFrame(
        {"date": pd.to_datetime(days, unit="D"), "target": np.sin(days * 2 * np.pi / 365.25)}
    )
    model = uqhole.load(
        uqhole.fit({"model": "MendedEstimator", "data.dataset": table[:1600]}, out="run").folder
    )
    found = run(exported(model)[0], inputs=days[1600:, None])
    np.testing.assert_allclose(found["prediction"], table["target"][1600:], atol=0.1)


def test_boosting_on_durations_alone_leaves():
    days = np.random.default_rng(0).uniform(0, 6, 1100)
    table = pd.DataFrame({"wait": pd.to_timedelta(days, "D"), "target": np.sin(days)})
    settings = {"model": "MendedEstimator", "data.dataset": table[:1000]}
    found = run(exported(uqhole.load(uqhole.fit(settings, out="run").folder))[0], inputs=days[1000:, None])
    np.testing.assert_allclose(found["prediction"], table["target"][1000:], atol=0.2)


def test_a_runs_estimator_gets_the_rows_as_the_reader_leaves_them():
    table = X.assign(target=AMOUNT, age=X["age"].mask(X["age"] > 60, -999))
    settings = {"model": "MendedEstimator", "model.estimator": {"max_iter": 20}, "data.missing": [-999]}
    model = uqhole.load(uqhole.fit(settings, {"data.dataset": table[:600]}, out="run").folder)
    rows = table[NEW].drop(columns="target").assign(site=lambda own: own["site"].str.upper())
    found = run(exported(model)[0], **by_name(rows))
    np.testing.assert_allclose(found["prediction"], model.predict(rows)["prediction"], atol=1e-4)


def test_a_runs_pipeline_gets_a_numbered_date_as_it_was_written():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        np.random.default_rng(2).integers(1000, size=700), "D"
    )
    x = X.assign(date=days.strftime("%Y%m%d").astype(int))
    encoder = make_column_transformer((OneHotEncoder(), WORDS), (StandardScaler(), ["date", "age"]))
    settings = {"model": "MendedEstimator", "model.estimator": make_pipeline(encoder, Ridge())}
    table = x.assign(target=AMOUNT + days.year)[:600]
    model = uqhole.load(uqhole.fit(settings, {"data.dataset": table}, out="run").folder)
    found = run(
        exported(model)[0], **by_name(x[NEW]) | {"inputs": x[NEW][[*NUMBERS, "date"]].to_numpy(float)}
    )
    np.testing.assert_allclose(found["prediction"], model.predict(x[NEW])["prediction"], rtol=1e-6)


def test_a_runs_boosting_keeps_its_gaps_and_a_numbered_date():
    days = pd.date_range("2020-01-01", periods=700).strftime("%Y%m%d").astype(int)
    x = GAPPY[NUMBERS].assign(
        date=np.where(X.index % 9 == 0, -999, np.random.default_rng(2).permutation(days))
    )
    y = 9.0 * x["age"].isna() + 5 * (x["date"] > 2021_0000) + 2 * (x["date"] < 0)
    settings = {
        "model": "MendedEstimator",
        "model.estimator": {"min_samples_leaf": 3},
        "data.missing": [-999],
    }
    data = {"data.dataset": x.assign(target=y)[:600], "data.split": "random", "data.task": "regression"}
    model = uqhole.load(uqhole.fit(settings, data, out="run").folder)
    found = run(exported(model)[0], inputs=x[NEW].to_numpy(float))["prediction"]
    np.testing.assert_allclose(found, model.predict(x[NEW])["prediction"], atol=1e-4)
    assert np.mean(abs(found - y[NEW]) < 0.5) > 0.95


@pytest.mark.parametrize("dtype", [object, "category"])
def test_every_spelling_that_training_often_had_is_familiar(dtype):
    x = X.assign(site=X["site"].mask(X.index % 2 == 0, X["site"] + "  ")).astype({"site": dtype})
    model = mended(encoded(Ridge()), x, AMOUNT)
    assert_same(run(exported(model)[0], **by_name(x[NEW])), model, x[NEW])


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.lookup, self.head = nn.Embedding(20, 8, padding_idx=0), nn.Linear(8, 2)

    def forward(self, input_ids, attention_mask):
        return self.head((self.lookup(input_ids) * attention_mask[..., None]).sum(1))


def texts(count, length):
    ids = torch.randint(1, 20, (count, length)) * (
        torch.arange(length) < torch.randint(2, length, (count, 1))
    )
    return {"input_ids": ids, "attention_mask": (ids > 0).long()}


def test_a_network_leaves_with_its_mend():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.Flatten(), nn.Linear(96, 3))
    x = torch.randn(700, 1, 6, 6)
    y = network.eval()(x).argmax(1)
    model = uqhole.mend(network.train(), x[TRAIN], y[TRAIN], val=(x[VAL], y[VAL]))
    model.limit_error(0.1, x[VAL], y[VAL])
    session, _ = exported(model)
    assert_same(run(session, inputs=x[NEW].numpy()), model, x[NEW])
    assert run(session, inputs=np.full((1, 1, 6, 6), np.nan, "f4"))["flagged"].all()
    assert network.training and all(weights.requires_grad for weights in network.parameters())


def test_a_network_of_ids_needs_an_example_and_then_takes_any_length():
    torch.manual_seed(0)
    network, train, val, new = Words(), texts(300, 8), texts(300, 8), texts(100, 11)
    model = uqhole.mend(
        network, train, network(**train).argmax(1), val=(val, labels := network(**val).argmax(1))
    )
    model.limit_error(0.1, val, labels)
    with pytest.raises(uqhole.UserError, match=r"export\(path, example\)"):
        model.export("model.onnx")
    session, _ = exported(model, val)
    assert_same(run(session, **{name: own.numpy() for name, own in new.items()}), model, new)


def test_a_file_that_disagrees_is_not_written(monkeypatch):
    model, forward = mended(Ridge(), X[NUMBERS], AMOUNT), Program.forward

    def skewed(self, *inputs):
        found = forward(self, *inputs)
        return found | {"upper": found["upper"] + 0.2}

    monkeypatch.setattr(Program, "forward", skewed)
    Path("model.pt2").write_text("kept")
    with pytest.raises(uqhole.UserError, match=r"`upper` differs from predict's by up to 0\.2"):
        model.export("model.pt2")
    assert Path("model.pt2").read_text() == "kept"


def test_rows_that_tie_with_a_limit_keep_their_sets_and_flags():
    x = (X[NUMBERS] / 8).round().assign(age=X["age"] // 15)  # a few distinct rows, so many ties
    boosting = HistGradientBoostingClassifier(max_iter=20).fit(x[TRAIN], SICK[TRAIN])
    model = uqhole.mend(boosting, x[TRAIN], SICK[TRAIN], val=(x[VAL], SICK[VAL]))
    found = run(exported(model)[0], **by_name(x[NEW]))
    for name in ("conformal_size", "flagged"):
        assert found[name].tolist() == model.predict(x[NEW])[name].tolist()
