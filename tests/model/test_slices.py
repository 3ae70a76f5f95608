import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import uqhole
from tests.helpers import fitted, plane
from uqhole.model.slices import slices_of
from uqhole.studies.report import slices


def mended(estimator, target):
    train, val, new = (plane(300, seed=seed) for seed in range(3))
    trained = estimator.fit(train.iloc[:, :3], target(train))
    model = uqhole.mend(trained, train.iloc[:, :3], target(train), val=(val, target(val)), inducing=30)
    return model, new.drop(columns="target"), target(new)


def answer(rows):
    return pd.Series(np.where(rows["target"] + rows["c"] ** 2 > 2, "yes", "no"))


def test_a_quantity_is_sliced_by_fifths_of_its_predictions():
    model, x, y = mended(LinearRegression(), lambda rows: rows["target"])
    found, rows = model.slices(x, y), model.predict(x)
    fifths = pd.qcut(rows["prediction"], 5, labels=False)
    expected = {
        "error": (rows["prediction"] - y).abs(),
        "coverage": (rows["lower"] <= y) & (y <= rows["upper"]),
        "width": rows["upper"] - rows["lower"],
        "flagged": rows["flagged"],
    }
    assert list(found) == ["rows", *expected] and found["rows"].tolist() == [60] * 5
    for name, values in expected.items():
        assert found[name].tolist() == pytest.approx(values.groupby(fifths).mean().tolist())
    assert found.index[0].startswith(f"{rows['prediction'].min():.3g} to ")


def test_classes_are_sliced_by_the_truth_with_late_and_new_labels_apart():
    model, x, y = mended(LogisticRegression(), answer)
    y[:10], y[10:15] = None, "maybe"
    found, rows = model.slices(x, y), model.predict(x)
    assert set(found.index) == {"no", "yes", "(new class)", "(missing)"}
    assert found.loc["yes", "error"] == (rows["prediction"][y == "yes"] != "yes").mean() > 0
    sets = rows["conformal_set"][y == "yes"].map(json.loads)
    assert found.loc["yes", "coverage"] == np.mean(["yes" in own for own in sets])
    assert found.loc["(new class)", ["rows", "error", "coverage"]].tolist() == [5, 1, 0]
    assert found.loc["(missing)", "labelled"] == 0 and np.isnan(found.loc["(missing)", "error"])


def test_any_column_slices_a_frame_and_its_file_alike():
    model, x, y = mended(LogisticRegression(), answer)
    rows = x.assign(
        left=y,
        region=["north", "south", None] * 100,
        rooms=[1, 2, 10] * 100,
        debt=np.r_[np.zeros(270), np.arange(1, 31)],
        day=pd.date_range("2020-01-01", periods=300),
    )
    rows.to_csv("new.csv", index=False)
    names = {
        "region": ["north", "south", "(missing)"],
        "rooms": [1, 2, 10],
        "debt": ["0", "1 to 30"],
        "flagged": [False, True],
    }
    for by in (*names, "day", "a"):
        found = model.slices(rows, "left", by=by)
        pd.testing.assert_frame_equal(found, model.slices("new.csv", "left", by=by))
        assert found.index.tolist() == names[by] if by in names else found["rows"].tolist() == [60] * 5
    wrong = model.predict(x)["prediction"] != y
    assert model.slices(x, y, by=np.arange(300) < 50).loc[True, "error"] == wrong[:50].mean()
    with pytest.raises(uqhole.UserError, match="Did you mean 'region'"):
        model.slices("new.csv", "left", by="regon")
    with pytest.raises(uqhole.UserError, match="each of the 300 rows"):
        model.slices(x, y, by=[1, 2])


def test_several_quantities_each_have_their_slices():
    model, x, y = mended(LinearRegression(), lambda rows: rows[["target"]].assign(big=100 * rows["target"]))
    found = model.slices(x, y, by=x["a"] > 0)
    errors = (model.predict(x)["prediction_big"] - y["big"]).abs()
    assert found.loc[("big", True), "error"] == pytest.approx(errors[x["a"] > 0].mean())
    assert found.loc["big", "error"].tolist() == pytest.approx((100 * found.loc["target", "error"]).tolist())
    x.join(y).to_csv("new.csv", index=False)
    pd.testing.assert_frame_equal(model.slices("new.csv", ["big", "target"]), model.slices(x, y))


def test_close_ranges_keep_different_names():
    rows = pd.DataFrame({"label": 0.0, "prediction": 1000 + np.arange(50) / 1000})
    assert slices_of(rows, has_classes=False).index.nunique() == 5


@pytest.mark.parametrize("targets", [["target"], ["target", "other"]])
def test_a_report_draws_the_slices_that_the_model_gives(targets, monkeypatch):
    drawn, frame = [], plane(400).assign(target=lambda f: (f["target"] > 0).astype(int))
    frame = frame.assign(other=(frame["c"] > 1).astype(int)) if len(targets) > 1 else frame
    options = {"model": "GaussianProcess", "data.val_size": 100, "conformal_coverage": 0.9}
    run = fitted(frame, options, {"data.target": targets} if len(targets) > 1 else {})
    draw = slices.slice_bars
    monkeypatch.setattr(slices, "slice_bars", lambda *given: drawn.append(given) or draw(*given))
    assert "Slices" in uqhole.write_report(run.folder).read_text()
    expected = uqhole.load(run.folder).slices(frame.iloc[run.scores.query("set == 'test'")["index"]])
    assert drawn[0][0].to_numpy() == pytest.approx(expected.to_numpy()) and drawn[0][2] == 0.9


def test_dates_as_text_are_sliced_as_dates():
    model, x, y = mended(LinearRegression(), lambda rows: rows["target"])
    days = pd.Series(pd.date_range("2020-01-01", periods=300), name="day")
    expected = model.slices(x, y, by=days)
    for written in (days.dt.strftime("%Y-%m-%d"), days.dt.strftime("%d/%m/%Y"), days.dt.date):
        pd.testing.assert_frame_equal(model.slices(x.assign(day=written), y, by="day"), expected)
        pd.testing.assert_frame_equal(model.slices(x, y, by=written), expected)
    assert expected["rows"].tolist() == [60] * 5
