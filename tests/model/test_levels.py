"""A trend, from a table to a served model. The truth is the formula that made the table."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import uqhole
from uqhole.data.module import DataModule
from uqhole.studies.check.supplied import TrainedBy

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=400), "b": RANDOM.normal(size=400)})
TRUTH = 0.1 * np.arange(400) + 2 * X["b"]
Y = (TRUTH + RANDOM.normal(size=400)).rename("y")
EARLY, LATE = slice(300), slice(300, None)


def fitted(method="GaussianProcess", x=X, y=Y, **options):
    return uqhole.Regressor(method, conformal_coverage=0.9, **options).fit(x[EARLY], y[EARLY]).model_


def coverage(found, y):
    return y.between(found["lower"], found["upper"]).mean()


def with_weekday():
    weekday = FunctionTransformer(lambda x: x.assign(date=x["date"].dt.weekday))
    return make_pipeline(weekday, LinearRegression())


@pytest.fixture(scope="module")
def model():
    return fitted()


@pytest.mark.parametrize(
    "method", ["GaussianProcess", "Estimator", "MendedEstimator", "DeepEnsemble", "LastLayerLaplace"]
)
def test_every_kind_of_method_follows_it(method):
    found = fitted(method, max_epochs=30).predict(X[LATE])
    assert np.sqrt(np.mean((found["prediction"] - TRUTH[LATE]) ** 2)) < 1
    assert coverage(found, Y[LATE]) > 0.8 and (found["upper"] - found["lower"]).mean() < 6


def test_later_rows_are_less_certain_and_no_more_novel(model):
    found = model.predict(
        pd.DataFrame({"date": pd.to_datetime("2020-11-02") + pd.to_timedelta([0, 140, 700], "D"), "b": 0})
    )
    assert found["epistemic"].is_monotonic_increasing and found["epistemic"][2] > 5 * found["epistemic"][0]
    assert found["novelty"].nunique() == 1 and not model.monitor(X[LATE]).drifted


def test_samples_have_the_level_and_its_variance(model):
    (chunk,) = model.adapter.read(X[LATE])[1]
    samples = model.sample(X[LATE])[..., 0]
    own = model.sampler.likelihood.export(model.draw(chunk.x).samples)[..., 0]
    expected = own.var(0, correction=0) + model.preparation.level(chunk.raw).shift_std[:, 0] ** 2
    torch.testing.assert_close(samples.var(0, correction=0), expected, rtol=1e-3, atol=0)


def test_a_row_stands_alone_and_saving_changes_nothing(model, tmp_path):
    rows = X[LATE].copy()
    rows.loc[300, "date"] = pd.NaT
    found = model.predict(rows)
    assert found["prediction"][300] == pytest.approx(15 + 2 * X["b"][300], abs=1)
    pd.testing.assert_frame_equal(model.predict(rows[7:8]), found[7:8], rtol=1e-4)
    for copy in (uqhole.load(model.save(tmp_path / "model")), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.predict(rows), found)
    numbers = np.column_stack([(rows["date"] - pd.Timestamp(0)).dt.days, rows["b"]])
    exported = torch.export.load(model.export(tmp_path / "model.pt2")).module()(torch.from_numpy(numbers))
    for name in ("prediction", "epistemic", "novelty"):
        np.testing.assert_allclose(exported[name], found[name], rtol=1e-3)


def test_dates_alone_are_fitted():
    found = fitted(x=X[["date"]][::7], y=(Y - 2 * X["b"])[::7], val_size=12).predict(
        pd.DataFrame({"date": [X["date"][0] + pd.Timedelta(days=500)]})
    )
    assert found["prediction"][0] == pytest.approx(50, abs=1.5)


def test_each_of_several_quantities_has_its_own_trend_or_none():
    grown = np.exp(0.006 * np.arange(400) + 0.3 * X["b"])
    y = pd.DataFrame({"up": Y, "flat": Y - 0.1 * np.arange(400), "grown": grown * np.exp(0.05 * (Y - TRUTH))})
    found = fitted(y=y).predict(X[LATE])
    assert (found["prediction_up"] - TRUTH[LATE]).abs().mean() < 0.6
    assert (found["prediction_flat"] - 2 * X["b"][LATE]).abs().mean() < 0.6
    assert (found["prediction_grown"] / grown[LATE] - 1).abs().mean() < 0.05


def test_a_mend_keeps_the_predictions_and_widens_its_intervals(tmp_path):
    own = with_weekday().fit(X[:250], Y[:250])
    mended = uqhole.mend(own, X[:250], Y[:250], val=(X[250:300], Y[250:300]))
    found = mended.predict(X[LATE])
    assert (found["prediction"] == own.predict(X[LATE])).all() and coverage(found, Y[LATE]) > 0.8
    np.testing.assert_allclose(found["epistemic"] ** 0.5, TRUTH[LATE] - found["prediction"], rtol=0.2)
    pd.testing.assert_frame_equal(uqhole.load(mended.save(tmp_path), trained=own).predict(X[LATE]), found)


def test_a_mend_sees_the_trend_in_dates_that_its_model_drops():
    own = make_pipeline(make_column_transformer(("passthrough", ["b"])), LinearRegression())
    mended = uqhole.mend(own.fit(X[:250], Y[:250]), X[:250], Y[:250], val=(X[250:300], Y[250:300]))
    assert coverage(mended.predict(X[LATE]), Y[LATE]) > 0.8


def test_recalibrating_on_later_rows_finds_the_noise_and_not_the_level():
    found = fitted().recalibrate(X[300:360], Y[300:360]).predict(X[360:])
    assert found["aleatoric"].mean() == pytest.approx(1, rel=0.5) and coverage(found, Y[360:]) > 0.8


def test_a_checks_trial_of_training_code_predicts_as_the_mend_that_is_handed_over():
    code = TrainedBy(lambda x, y, seed: with_weekday().fit(x, y), False, False)
    found = fitted(uqhole.MendedEstimator(code)).predict(X[LATE])
    np.testing.assert_allclose(
        found["prediction"], with_weekday().fit(X[:270], Y[:270]).predict(X[LATE]), 1e-5
    )


def test_a_frozen_estimator_gains_no_level():
    own = with_weekday().fit(X[EARLY], Y[EARLY])
    found = fitted(uqhole.Estimator(FrozenEstimator(own))).predict(X[LATE])
    np.testing.assert_allclose(found["prediction"], own.predict(X[LATE]), rtol=1e-5)


def plain_trainer():
    return Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)


def rmse_of(method, data):
    return plain_trainer().test(method, datamodule=data, verbose=False)[0]["test/rmse"]


def test_under_a_plain_trainer_each_method_gets_the_targets_that_it_learns():
    data, own = DataModule(X.assign(y=Y), target="y"), with_weekday().fit(X[EARLY], Y[EARLY])
    process, frozen = uqhole.GaussianProcess(), uqhole.Estimator(FrozenEstimator(own))
    for method in (process, frozen):
        plain_trainer().fit(method, datamodule=data)
    rows = data.testing["test"].rows.numpy()
    error = np.sqrt(np.mean((own.predict(X) - Y).iloc[rows] ** 2))
    assert rmse_of(frozen, data) == pytest.approx(error, rel=1e-4) and error > 10
    assert rmse_of(process, data) < 1.5


def test_a_checkpoint_with_no_trend_gains_none_from_fresh_data(tmp_path):
    data, method = DataModule(X.assign(y=Y), target="y"), uqhole.GaussianProcess()
    method.keeps_trend = True  # as every method of an earlier release did
    (trainer := plain_trainer()).fit(method, datamodule=data)
    trainer.save_checkpoint(tmp_path / "old.ckpt")
    loaded = uqhole.GaussianProcess.load_from_checkpoint(tmp_path / "old.ckpt")
    assert rmse_of(loaded, DataModule(X.assign(y=Y), target="y")) == pytest.approx(rmse_of(method, data))


def test_a_network_that_was_trained_elsewhere_gains_no_level():
    data = DataModule(X.assign(y=Y), target="y")
    assert data.preparation.trend
    data.keep_as_written()
    assert data.preparation.trend is None


def test_scores_hold_nothing_that_only_novelty_needs(model):
    assert not {"undated", "unexplained"} & model.scores(X[LATE]).keys()


def test_rows_that_stand_in_for_the_test_set_do_not_inform_the_level():
    def trend(y, **options):
        return DataModule(X.assign(y=y), target="y", **options).preparation.trend

    moved = Y + 30 * (X.index >= 295)
    assert trend(Y, test_on_validation=True) == trend(moved, test_on_validation=True)
    assert trend(Y) == trend(Y + 30 * (X.index >= 320)) != trend(moved)


def test_a_run_tests_and_resumes_with_the_trend(tmp_path):
    X.assign(y=Y).to_csv(table := tmp_path / "table.csv", index=False)
    options = {"data": {"dataset": str(table), "target": "y"}, "model": "DeepEnsemble"}
    uqhole.fit(options, {"trainer.max_epochs": 15}, out=tmp_path / "first")
    uqhole.fit(
        {"ckpt_path": str(tmp_path / "first/checkpoints/last.ckpt"), "trainer.max_epochs": 30},
        out=tmp_path / "more",
    )
    served = uqhole.load(tmp_path / "more").predict(X[320:])["prediction"]
    assert (served - TRUTH[320:]).abs().mean() < 0.7
    scores = pd.read_csv(tmp_path / "more/scores.csv")
    np.testing.assert_allclose(scores["prediction"], served, rtol=1e-4)


def test_a_date_long_before_training_is_flagged_and_no_later_one_is(model, tmp_path):
    days = ["1900-01-01", "2012-03-01", "2019-12-01", "2021-03-01", "2060-03-01"]
    rows = pd.DataFrame({"date": pd.to_datetime(days), "b": 0.0})
    mended = uqhole.mend(with_weekday().fit(X[:250], Y[:250]), X[:250], Y[:250], val=(X[250:300], Y[250:300]))
    for each in (model, uqhole.load(model.save(tmp_path)), mended):
        found = each.predict(rows)
        assert found["flagged"][:2].all() and not found["reason"][2:].str.startswith("date is").any()
        assert found["reason"][0].startswith("date is 1900-01-01; training had 20")
    assert not model.predict(rows)["flagged"][2:].any()


def test_after_a_step_the_model_is_called_biased():
    stepped = fitted()
    assert "biased" not in str(stepped.monitor(X[LATE], Y[LATE]))
    said = str(stepped.monitor(X[LATE], Y[LATE] - 40))
    assert "100% of the labels lie below" in said and "Call recalibrate" not in said
    mean = (Y[LATE] + 40 - stepped.predict(X[LATE])["prediction"]).mean()
    with pytest.warns(
        uqhole.UserNotice, match=f"biased.*above their predictions, by {mean:.3g} .*Fit it again"
    ):
        stepped.recalibrate(X[LATE], Y[LATE] + 40)
