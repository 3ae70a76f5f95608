"""What people really hand to ``limit_error``, ``monitor`` and ``select``."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import uqhole
from tests.data.text.test_texts import tickets
from tests.helpers import plane, served
from uqhole.errors import collecting

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
X, PROCESS = list("abc"), {"model": "GaussianProcess"}


def signs(seed):
    return plane(seed=seed).assign(target=lambda rows: np.where(rows["target"] > 0, "up", "down"))


def test_an_error_limit_refuses_the_training_rows():
    train, new = signs(0), signs(1)
    x, y = train[X], train["target"]
    mended = uqhole.mend(LogisticRegression().fit(x, y), x, y)
    for model in (served(train, PROCESS), uqhole.Classifier().fit(x, y).model_, mended):
        with pytest.raises(uqhole.UserError, match="are training rows"):
            model.limit_error(0.1, train, "target")
        assert model.limit_error(0.1, new, "target").automated > 0.7


def test_several_quantities_are_matched_by_name_and_have_a_tolerance_each():
    train, new = (plane(seed=n).assign(big=lambda rows: 1000 * rows["target"]) for n in (0, 1))
    model = uqhole.Regressor().fit(train[X], train[["target", "big"]]).model_
    assert model.evaluate(new[X], new[["big", "target"]])["test/r2"] > 0.95
    limit = model.limit_error(0.1, new, ["big", "target"], tolerance={"big": 800, "target": 0.8})
    assert limit.tolerance == [0.8, 800] and limit.automated > 0.7
    assert not model.limit_error(0.1, new, ["big", "target"], tolerance=[800, 0.8]).automated
    with pytest.raises(uqhole.UserError, match="one for each of the 2"):
        model.limit_error(0.1, new, ["big", "target"], tolerance=[1, 2, 3])


def test_a_new_class_counts_against_the_coverage():
    train, new = signs(0), signs(1)
    model = uqhole.Classifier(conformal_coverage=0.9).fit(train[X], train["target"]).model_
    sets = model.predict(new)["conformal_set"]
    new.loc[:199, "target"] = "sideways"
    found = model.monitor(new, "target")
    covered = [label in inside for label, inside in zip(new["target"], sets, strict=True)]
    assert found.broken == ["coverage"] and found.promises["coverage"] == pytest.approx(np.mean(covered))


def test_texts_that_go_missing_are_drift():
    train = tickets().assign(size=lambda rows: np.arange(len(rows)) % 7)
    train.loc[:3, "Body"] = ""
    assert served(train, PROCESS).monitor(train[::2].assign(Body="")).columns == ["Body"]


def test_a_partly_labelled_file_is_both_the_labelled_rows_and_the_pool():
    signs(0).assign(target=lambda rows: rows["target"].where(rows.index < 50)).to_csv(
        "sheet.csv", index=False
    )
    chosen = uqhole.select("sheet.csv", "sheet.csv", 10, target="target")
    assert len(chosen) == 10 and chosen.index.min() >= 50


def test_labels_come_from_a_files_column_and_training_rows_get_a_notice():
    train, val, new = (plane(300, seed=n).assign(target=lambda f: f["target"] > 0) for n in range(3))
    trained = LogisticRegression().fit(train.iloc[:, :3], train["target"])
    model = uqhole.mend(trained, train.iloc[:, :3], train["target"].to_numpy(), val=(val, val["target"]))
    new.rename(columns={"target": "Survived"}).to_csv("new.csv", index=False)
    with collecting([]) as notices:
        limit = model.limit_error(0.25, "new.csv", "Survived")
        assert limit.by_class.equals(model.limit_error(0.25, new, "target").by_class)
        assert model.monitor("new.csv", "Survived") == model.monitor(new, "target")
        assert model.evaluate("new.csv", "Survived")["test/nll"] == pytest.approx(
            model.evaluate(new, "target")["test/nll"]
        )
    assert "training rows" not in str(notices) and "Its one row is" in str(model.monitor(new[:1], "target"))
    with pytest.raises(uqhole.UserError, match="Did you mean 'Survived'"):
        model.evaluate("new.csv", "survive")
    for look in (model.evaluate, model.monitor, model.slices):
        with pytest.warns(UserWarning, match="are training rows"):
            look(train, "target")


@pytest.fixture(scope="module")
def limited():
    train = signs(0)
    trained = LogisticRegression().fit(train[X], train["target"])
    model = uqhole.mend(trained, train, "target", val=signs(2), inducing=30)
    model.limit_error(0.3, signs(3), "target", per_class=True)
    return model


def test_a_word_for_a_late_label_is_named_and_the_other_labels_are_checked_apart(limited):
    x, late = signs(1)[X], signs(1)["target"][:150].reindex(range(400))
    said = str(limited.monitor(x, late.fillna("pending")))
    assert "no class 'pending', which is the label of 250 of the rows" in said and "recalibrate" not in said
    coverage = limited.monitor(x, late).promises["coverage"]
    assert f"The other labels contradict no promise: coverage is {coverage:.0%}" in said
    with pytest.raises(uqhole.UserError, match=r"'pending'.*leave a gap"):
        limited.recalibrate(x, late.fillna("pending"))
    with pytest.raises(uqhole.UserError, match=r"150 labels.*keep a gap"):
        limited.monitor(x, late.dropna())


def test_the_worst_class_is_named_with_its_few_answers(limited):
    found = limited.predict(x := signs(1)[X]).query("not defer")["prediction"]
    rows = [*found.index[found == "down"][:3], found.index[found == "up"][0]]
    drift = limited.monitor(x.loc[rows], ["up"] * 4)
    assert "3 of the 4 answers that were not deferred in the worst class, 'up', are wrong" in str(drift)
    assert "error" not in drift.broken and "may be chance" in str(drift)


def test_a_limit_that_no_more_rows_would_meet_asks_for_a_new_fit():
    train, new = plane(), plane(seed=1)
    model = uqhole.mend(LinearRegression().fit(train[X], train["target"]), train, "target", inducing=30)
    assert model.limit_error(0.1, new, "target", tolerance=1).automated
    said = str(model.recalibrate(new[X], new["target"] + 3).error_limit)
    assert "Fit the model again" in said and "hold out more" not in said
