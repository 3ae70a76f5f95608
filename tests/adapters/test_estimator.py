"""A user's estimator gets the user's own rows, and is watched by the columns that it uses."""

import cProfile
import datetime

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import uqhole
from uqhole.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


def mend(*arguments, **options):
    return uqhole.mend(*arguments, inducing=20, samples=10, **options)


def sales(count=120):
    random = np.random.default_rng(0)
    records = [
        {
            "size": float(random.normal()),
            "kind": [None, "x", "y"][row % 3],
            "open": bool(random.integers(2)),
            "day": datetime.date(2024, 1, 1) + datetime.timedelta(int(random.integers(300))),
        }
        for row in range(count)
    ]
    return records, np.array([row["size"] + 5 * (row["kind"] is None) + row["open"] for row in records])


class Spy(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        self.given_ = []
        return self

    def predict(self, x):
        self.given_.append(x)
        return np.zeros(x.shape[0] if hasattr(x, "shape") else len(x))


FRAMES = {"pandas": pd.DataFrame, "polars": polars.DataFrame, "arrow": pyarrow.Table.from_pylist}


@pytest.mark.parametrize("container", FRAMES)
def test_rows_of_any_form_arrive_as_the_training_rows_did(container):
    records, y = sales()
    own = FRAMES[container](records)
    model = mend(spy := Spy().fit(own, y), own)
    pd.DataFrame(records).to_csv("rows.csv", index=False)
    for rows in (*(make(records) for make in FRAMES.values()), records, "rows.csv"):
        model.predict(rows)
        given = spy.given_[-1]
        assert type(given) is type(own)
        if container == "pandas":
            assert given["day"].tolist() == own["day"].tolist()
            pd.testing.assert_frame_equal(given, own, check_dtype=False)
        else:
            assert polars.DataFrame(given).to_dicts() == records


@pytest.mark.parametrize("make", [np.float32, np.int16, sparse.csr_array])
def test_an_array_keeps_its_type(make):
    x = make(np.random.default_rng(0).integers(9, size=(40, 3)))
    mend(spy := Spy().fit(x, None), x).predict(x)
    assert type(spy.given_[-1]) is type(x) and {rows.dtype for rows in spy.given_[-1:]} == {x.dtype}


def test_records_reach_a_model_that_takes_records():
    records, y = sales()
    records = [{"size": row["size"]} | ({"kind": row["kind"]} if row["kind"] else {}) for row in records]
    trained = make_pipeline(DictVectorizer(), Ridge()).fit(records, y)
    model = uqhole.load(mend(trained, records, y).save("stored"))
    for rows in (records, pd.DataFrame(records)):
        np.testing.assert_allclose(model.predict(rows)["prediction"], trained.predict(records))
    assert model.predict(records[0])["prediction"].item() == pytest.approx(trained.predict(records)[0])


def test_a_step_that_writes_to_its_input_never_gets_the_callers_frame():
    values = np.random.default_rng(0).normal(50, 10, (60, 2))
    trained = make_pipeline(StandardScaler(copy=False), LogisticRegression())
    trained.fit(pd.DataFrame(values.copy()), values[:, 0] > 50)
    found = mend(trained, x := pd.DataFrame(values.copy())).predict(x)
    assert np.array_equal(x, values) and (found["prediction"] == trained.predict(x)).all()


@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer(("passthrough", ["size"])),
        FunctionTransformer(pd.DataFrame.filter, kw_args={"items": ["size"]}),
    ],
)
def test_a_dropped_column_is_neither_watched_nor_stored(step):
    size = np.random.default_rng(0).normal(size=60)
    x = pd.DataFrame({"name": ["Ada Byron", "Max Born"] * 30, "size": size, "batch": 7})
    trained = TransformedTargetRegressor(make_pipeline(step, Ridge())).fit(x, size)
    model = mend(trained, x, size)
    pd.testing.assert_frame_equal(model.predict(x.assign(name="New", batch=1e6)), model.predict(x))
    assert b"ada byron" not in next(model.save("stored").rglob("*.ckpt")).read_bytes().lower()


def test_a_dropped_column_of_an_array_is_not_watched():
    x = np.random.default_rng(0).normal(size=(60, 3))
    trained = make_pipeline(make_column_transformer(("passthrough", [0, 2])), Ridge()).fit(x, x[:, 0])
    model = uqhole.load(mend(trained, x).save("stored"))
    pd.testing.assert_frame_equal(model.predict(x + np.array([0, 99, 0])), model.predict(x))
    assert model.predict(x + np.array([0, 0, 99]))["flagged"].all()


@pytest.mark.parametrize("ids", [np.arange(300), np.arange(300) % 30, [f"s{n % 30}" for n in range(300)]])
def test_an_input_that_looks_like_an_identifier_is_watched(ids):
    x = pd.DataFrame({"store_id": ids, "size": np.random.default_rng(0).normal(size=300)})
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["store_id"]), remainder="passthrough"
    )
    model = mend(make_pipeline(encoder, Ridge()).fit(x, x["size"]), x)
    assert model.predict(x.assign(store_id=9000))["reason"].str.startswith("store_id is").all()
    assert model.predict(x)["flagged"].mean() < 0.3


def test_the_commands_read_a_files_label_column():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    y = pd.Series(np.where(x["a"] + x["b"] ** 2 > 1, "sick", "well"), name="state")
    mend(trained := LogisticRegression().fit(x, y), x, y).save("stored")
    x.assign(state=y).to_csv("rows.csv", index=False)
    assert main(["predict", "--ckpt_path", "stored", "--data.predict", "rows.csv", "--out", "served"]) == 0
    scores = pd.read_csv("served/scores.csv")
    assert (
        scores["label"].tolist() == y.tolist()
        and scores["prediction"].tolist() == trained.predict(x).tolist()
    )
    assert main(["test", "--ckpt_path", "stored", "--data.test", "rows.csv", "--out", "tested"]) == 0
    assert pd.read_json("tested/metrics.json", typ="series")["test/accuracy"] == pytest.approx(
        trained.score(x, y)
    )


def test_a_model_that_is_mended_under_a_profiler_is_stored_as_any_other():
    x = np.random.default_rng(0).normal(size=(40, 2))
    with cProfile.Profile():
        model = mend(trained := Ridge().fit(x, x[:, 0]), x)
    np.testing.assert_allclose(uqhole.load(model.save("stored")).predict(x)["prediction"], trained.predict(x))


def test_skewed_labels_are_not_taken_for_their_logarithms():
    x = np.random.default_rng(0).normal(size=(200, 1))
    price = np.exp(6 + x[:, 0])
    with pytest.raises(uqhole.UserError, match="in the units"):
        mend(Ridge().fit(x, np.log(price)), x, price)


HOLDERS = {
    "words": lambda frame: frame,
    "categories": lambda frame: frame.astype({"site": "category"}),
    "polars": polars.from_pandas,
    "records": lambda frame: frame.to_dict("records"),
    "an array": lambda frame: frame.to_numpy(),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_spelling_that_the_estimator_never_saw_is_flagged(holder):
    x = pd.DataFrame({"site": ["Ely", "York"] * 50, "age": np.arange(100.0) % 7})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0]), remainder="passthrough")
    pipeline = make_pipeline(DictVectorizer() if holder == "records" else encoder, Ridge())
    y, x = 5.0 * (x["site"] == "York"), HOLDERS[holder](x)
    new = HOLDERS[holder](pd.DataFrame({"site": ["York", "York ", "york"], "age": 3.0}))
    found = mend(pipeline.fit(x, y), x, y).predict(new)
    np.testing.assert_allclose(found["prediction"], pipeline.predict(new))
    assert found["reason"].str.partition(" is ")[2].tolist()[1:] == [
        f"{own!r}, which training seldom or never had" for own in ("York ", "york")
    ]
    assert "never had" not in found["reason"][0]
