"""Every entry point takes the same forms of data, and gives the same answers for each."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import uqhole
from tests.data.text.test_texts import tickets
from tests.helpers import plane
from uqhole.studies.check.study import CheckStudy

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
TEXTS = tickets(120, topics=("card", "loan")).set_axis(["text", "target"], axis=1)
TABLE = plane(120).assign(target=lambda rows: np.where(rows["a"] > 0, "up", "down"))
FORMS = {  # the rows, their plain form, and the form on trial
    "sparse": (TABLE, np.asarray, lambda x: sparse.csr_matrix(x.to_numpy())),
    "lists": (TABLE, np.asarray, lambda x: x.to_numpy().tolist()),
    "polars": (TABLE, pd.DataFrame, polars.from_pandas),
    "records": (TABLE, pd.DataFrame, lambda x: x.to_dict("records")),
    "texts": (TEXTS, pd.DataFrame, lambda x: x["text"].tolist()),
}
each_form = pytest.mark.parametrize("name", FORMS)


def parts(name, plain=False):
    """Training inputs and labels, then new ones."""
    rows, form = FORMS[name][0], FORMS[name][1 if plain else 2]
    x, y = rows.drop(columns="target"), rows["target"].to_numpy(str)
    return form(x[:80]), y[:80], form(x[80:]), y[80:]


@cache
def classifier(name, plain=False):
    return uqhole.Classifier(val_size=20, conformal_coverage=0.8).fit(*parts(name, plain)[:2])


@each_form
def test_the_estimators_and_their_model(name):
    (x, y, new, truth), plain = parts(name), parts(name, plain=True)[2]
    ours, theirs = classifier(name), classifier(name, plain=True)
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(plain))
    assert ours.model_.evaluate(new, truth)["test/nll"] == theirs.model_.evaluate(plain, truth)["test/nll"]
    assert ours.model_.monitor(new, truth) == theirs.model_.monitor(plain, truth)
    assert uqhole.Regressor().fit(x, 1.0 * (y == y[0])).score(new, 1.0 * (truth == y[0])) > 0.4


@each_form
def test_fit_and_predict(name):
    x, y, new, truth = parts(name)
    run = uqhole.fit({"model": "GaussianProcess", "data.dataset": (x, y), "data.test": (new, truth)})
    found = uqhole.predict(run.checkpoint, new).scores["prediction"]
    assert (found == truth).mean() == pytest.approx(run.metrics["test/accuracy"])
    assert run.metrics["test/accuracy"] > 0.8


@each_form
def test_check_understands_the_same_data(name, monkeypatch):
    """Its trials get only the stored copy, so they are not run."""

    def stop(study, folder):
        raise StopIteration(study)

    monkeypatch.setattr(CheckStudy, "execute", stop)
    stored = []
    for out, plain in (("ours", False), ("theirs", True)):
        with pytest.raises(StopIteration):
            uqhole.check(parts(name, plain)[:2], out=out, workers=1)
        (path,) = Path(out).glob("data/*/*")
        stored.append(uqhole.DataModule(str(path)).sources.training.digest)
    assert stored[0] == stored[1]


@each_form
def test_mend(name):
    x, y, new, truth = parts(name)
    steps = [TfidfVectorizer()] if name == "texts" else []
    own = parts(name, plain=name == "records")  # which scikit-learn does not take
    trained = make_pipeline(*steps, LogisticRegression()).fit(own[0], y)
    model = uqhole.mend(trained, x, y, val=(new, truth))
    assert model.predict(new)["prediction"].tolist() == trained.predict(own[2]).tolist()


@each_form
def test_select(name):
    (x, y, pool, _), (plain, _, plain_pool, _) = parts(name), parts(name, plain=True)
    for model in (None, classifier(name).model_):
        chosen = uqhole.select((x, y), pool, 5, model=model)
        np.testing.assert_array_equal(chosen, uqhole.select((plain, y), plain_pool, 5, model=model))


def test_a_list_of_texts_stands_for_a_tables_only_input():
    labelled, pool = TEXTS[:80].rename(columns={"text": "Body"}), parts("texts")[2]
    right = uqhole.select(TEXTS[:80], pool, 5)
    pd.testing.assert_frame_equal(uqhole.select(labelled, pool, 5), right)


def test_a_sparse_matrix_beyond_the_memory_limit_is_refused():
    x, y = sparse.eye(100_000, format="csr"), np.arange(100_000) % 2
    for call in (
        lambda: uqhole.fit({"data.dataset": (x, y)}),
        lambda: uqhole.Classifier().fit(x, y),
        lambda: uqhole.select(None, x, 5),
        lambda: uqhole.mend(LogisticRegression().fit(x[:10], y[:10]), x, y),
        lambda: classifier("sparse").model_.predict(x),
    ):
        with pytest.raises(uqhole.UserError, match=r"sparse matrix .* 80\.0 GB"):
            call()


@pytest.mark.parametrize("gap", [None, np.nan, ""])
def test_monitor_checks_its_promises_on_the_labels_that_have_arrived(gap):
    model, (_, _, new, truth) = classifier("polars", plain=True).model_, parts("polars", plain=True)
    partial = np.array([*[gap] * 15, *truth[15:]], object)
    for found in (model.monitor(new, partial), model.monitor(new.assign(y=partial))):
        assert found.rows == 40 and found.p_value == model.monitor(new).p_value
        assert found.promises == model.monitor(new[15:], truth[15:]).promises != {}
    assert model.monitor(new, [gap] * 40) == model.monitor(new)
