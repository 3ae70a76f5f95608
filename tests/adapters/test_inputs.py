"""A value means the same in every container, and the same when served as when trained."""

import sqlite3
from collections import namedtuple
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import torch
from PIL import Image

import uqhole
from tests.helpers import BRISK, LINEAR, TINY, fitted, plane, served

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
ANSWER = ["prediction", "epistemic", "flagged", "reason"]


def random_rows(random, count, gaps):
    """Numbers, Booleans, categories, dates and durations, as Python's own values."""
    start = pd.Timestamp("2021-01-01")
    draws = {
        "mass": lambda: round(random.uniform(1, 3), int(random.integers(1, 4))),
        "count": lambda: int(random.integers(-5, 3000)),
        "member": lambda: bool(random.integers(2)),
        "colour": lambda: str(random.choice(["red", "Sky blue", "é,1"])),
        "seen": lambda: (start + pd.Timedelta(minutes=int(random.integers(10**6)))).to_pydatetime(),
        "day": lambda: (start + pd.Timedelta(days=int(random.integers(400)))).date(),
        "wait": lambda: pd.Timedelta(minutes=int(random.integers(3000))).to_pytimedelta(),
    }
    return [
        {k: None if random.random() < gaps else draw() for k, draw in draws.items()} for _ in range(count)
    ]


def containers(records, random):
    frame = pd.DataFrame(records)
    frame = frame[list(random.permutation(frame.columns))]
    frame.to_csv("rows.csv", index=False)
    frame.to_csv("commas.csv", index=False, sep=";", decimal=",")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), "rows.parquet")
    frame.to_excel("rows.xlsx", index=False)
    row = namedtuple("Row", records[0])
    return {
        "pandas": frame,
        "nullable": frame.convert_dtypes(),
        "arrow types": frame.convert_dtypes(dtype_backend="pyarrow"),
        "objects": frame.astype(object).where(frame.notna(), pd.NA),
        "polars": polars.DataFrame(records),
        "lazy polars": polars.DataFrame(records).lazy(),
        "arrow": pyarrow.Table.from_pylist(records).select(list(frame)),
        "records": records,
        "named tuples": [row(**record) for record in records],
    } | {name: name for name in ("rows.csv", "commas.csv", "rows.parquet", "rows.xlsx")}


@pytest.mark.parametrize("seed", range(4))
def test_every_container_gives_one_answer(seed):
    random = np.random.default_rng(seed)
    train = [row | {"target": round(random.normal(), 2)} for row in random_rows(random, 80, 0.1 * (seed % 2))]
    new = random_rows(random, 12, 0.2)
    new[3], new[5]["mass"], new[7]["colour"] = dict.fromkeys(new[0]), 1e4, "teal"
    models = {name: served(given, LINEAR) for name, given in containers(train, random).items()}
    expected = models["pandas"].predict(new)[ANSWER]
    assert expected["flagged"][[3, 5, 7]].all()
    for name, given in containers(new, random).items():
        for model in (models["pandas"], models["commas.csv"], models[name]):
            pd.testing.assert_frame_equal(model.predict(given)[ANSWER], expected, atol=1e-5, obj=name)


@pytest.mark.parametrize("other", [pd.NA, None, "2,5", "n/a", Decimal("2.5")])
def test_a_number_is_never_read_again_as_text(other):
    plane().round(3).to_csv("t.csv", sep=";", decimal=",", index=False)
    run = fitted("t.csv", LINEAR)
    model, rows = uqhole.load(run.folder), pd.DataFrame({"a": [1.255, other], "b": 0, "c": 0})
    for found in (model.predict(rows), uqhole.predict(run.checkpoint, rows, BRISK).scores):
        assert found["prediction"][0] == pytest.approx(2.51, abs=0.1)
    with pytest.raises(uqhole.UserError, match="would be thousands"):
        model.predict({"a": "1.255", "b": 0, "c": 0})


@pytest.mark.parametrize(
    "labels", [[False, True], ["False", "True"], ["1", "2"], [3, 7], ["30 days", "60 days"]], ids=repr
)
def test_labels_keep_their_type(labels):
    x = plane().drop(columns="target")
    y = pd.Series(np.array(labels, object)[(x.a > 0) * 1]).infer_objects()
    linear = LINEAR | {"model.estimator": "sklearn.linear_model.LogisticRegression"}
    for data in (x.assign(target=y), (x.to_numpy(), y.to_numpy())):
        run = fitted(data, linear)
        model = uqhole.load(run.folder)
        assert repr(model.classes) == repr(labels)
        assert (model.predict(x)["prediction"] == y).mean() > 0.95
        assert (run.scores["label"] == y[run.scores["index"]].to_numpy()).all()


def test_a_files_booleans_are_booleans():
    plane().assign(target=lambda frame: np.where(frame.a > 0, "TRUE", "FALSE")).to_csv("t.csv", index=False)
    found = served("t.csv").predict("t.csv")
    assert found["prediction"].dtype == found["label"].dtype == bool


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ([False, True], [0, 1]),
        ([False, True], [0.0, 1.0]),
        ([0, 1], [False, True]),
        ([0, 1], ["false", "TRUE"]),
        (pd.Categorical(np.float32([0.1, 0.7])), [0.1, 0.7]),
        (pd.Categorical([0.1, 0.7]), np.float32([0.1, 0.7]).astype(float)),
        (pd.to_timedelta(["90min", "30h"]), ["01:30:00", "P1DT6H"]),
    ],
)
def test_equal_values_match(trained, given):
    which = np.arange(100) % 2
    frame = plane(100).assign(c=pd.Series(trained).iloc[which].array, target=10.5 * which)
    found = served(frame, LINEAR).predict(pd.DataFrame({"a": 0, "b": 0, "c": given}))
    assert found["prediction"].tolist() == pytest.approx([0, 10.5], abs=0.4)
    assert not found["reason"].str.contains("training").any()


def test_a_duration_is_a_number_as_an_input_and_as_the_target():
    minutes = np.random.default_rng(0).integers(5000, size=200)
    frame = pd.DataFrame(
        {"wait": pd.to_timedelta(minutes, "min"), "target": pd.to_timedelta(2 * minutes, "min")}
    )
    found = served(frame, LINEAR).predict({"wait": pd.Timedelta(days=1)})
    assert found["prediction"][0] == pytest.approx(2, abs=0.02)


def test_one_record_gets_one_row_and_a_dictionary_of_columns_one_each():
    model, record = served(plane(), LINEAR), {"a": 1, "b": 0, "c": 0}
    with sqlite3.connect(":memory:") as base:
        base.row_factory = sqlite3.Row
        stored = base.execute("select 0 as c, 0 as b, 1 as a").fetchone()
    for one in (record | {"tags": ["x", "y", "z"]}, namedtuple("Row", "c b a")(0, 0, 1), stored, [stored]):
        assert model.predict(one)["prediction"].tolist() == pytest.approx([2], abs=0.1)
    assert model.predict(record | {"a": [1, 2]})["prediction"].tolist() == pytest.approx([2, 4], abs=0.2)
    with pytest.raises(uqhole.UserError, match="different lengths"):
        model.predict(record | {"a": [1, 2], "b": [1]})


@pytest.mark.parametrize("quoted", [False, True], ids=["plain", "a cell of two lines"])
def test_a_results_index_is_its_row_in_the_file(quoted):
    run, note = fitted(plane(), LINEAR), '"x\ny"' if quoted else "x"
    Path("new.csv").write_text(f"Title\n\na,b,c,note\n1,0,0,{note}\n,,,\n2,0,0,x\n\n-1,0,0,x\n,,,\n\n")
    loaded = uqhole.load(run.folder).predict("new.csv")
    for found in (loaded, uqhole.predict(run.checkpoint, "new.csv", BRISK).scores.set_index("index")):
        assert found.index.tolist() == [0, 1, 2, 4] and found["reason"][1] == "every input is missing"
        assert found["prediction"][[0, 2, 4]].tolist() == pytest.approx([2, 4, -2], abs=0.2)


def test_one_image_in_any_form_is_read_as_from_a_folder():
    random = np.random.default_rng(0)
    for n in range(20):
        (folder := Path("pictures", "ab"[n % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(48, 64, 3), dtype=np.uint8)).save(
            path := folder / f"{n}.png"
        )
    model, pixels = served("pictures", TINY), np.asarray(Image.open(path))
    expected = model.predict("pictures").set_index("file")["p_a"]["b/19.png"]
    (tags := Image.Exif())[274] = 3  # stored upside down
    Image.open(path).rotate(180).save("turned.png", exif=tags)
    turned = Image.open("turned.png")
    for one in (path, str(path), [path], turned, [turned], pixels, [pixels], pixels.transpose(2, 0, 1)):
        assert model.predict(one)["p_a"].tolist() == pytest.approx([expected], abs=1e-6)
    assert len(model.predict([path, "turned.png"])) == len(model.predict(np.stack([pixels] * 2))) == 2
    assert len(model.predict(pixels[:32, :32])) == len(model.predict(pixels[..., 0])) == 1


def test_an_export_is_not_passed_off_as_another_format():
    with pytest.raises(uqhole.UserError, match=r"no \.tflite file\. Name it m\.pt2"):
        served(plane()).export("m.tflite")
    assert not Path("m.tflite").exists()


def test_a_frame_of_plain_numbers_is_read_at_once_and_as_the_reader_would(monkeypatch):
    random = np.random.default_rng(0)
    x = pd.DataFrame(
        {"b": random.normal(size=80), "A": random.integers(9, size=80), "c": random.random(80, "f4")}
    )
    model = uqhole.Classifier().fit(x, x["b"] > 0).model_
    rows = x[["c", "b", "A"]].iloc[::-7].assign(b=lambda own: own["b"].where(own["A"] > 2))
    with monkeypatch.context() as patch:
        patch.setattr("uqhole.data.sources.Reader.read", None)
        quick = model.predict(rows)
    pd.testing.assert_frame_equal(quick, model.predict(rows.rename(columns=str.upper)), check_exact=True)
    for wrong, message in ((rows.assign(b=np.inf), "infinite"), (rows[["c", "b", "A", "A"]], "two columns")):
        with pytest.raises(uqhole.UserError, match=message):
            model.predict(wrong)


def table_with_codes():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(120, 2)), columns=["wind", "heat"])
    frame["target"] = frame["wind"] + frame["heat"]
    frame.loc[::10, "wind"] = -999
    return frame


def exported_predictions(model, rows):
    program = torch.export.load(model.export("model.pt2")).module()
    return program(torch.tensor(rows, dtype=torch.float64))["prediction"].numpy()


@pytest.mark.parametrize("missing", [[-999, "n.d."], {"Wind": [-999]}])
def test_a_named_code_is_a_gap_in_every_form_of_row_and_once_exported(missing):
    options = {"model": "GaussianProcess", "data.dataset": table_with_codes(), "data.missing": missing}
    model = uqhole.load(uqhole.fit(overrides=options).folder)
    row = {"wind": -999.0, "heat": 0.5}
    as_gap = model.predict(row | {"wind": np.nan})["prediction"].item()
    for given in (row, pd.DataFrame([row]), [[-999, 0.5]]):
        assert model.predict(given)["prediction"].item() == pytest.approx(as_gap)
    assert exported_predictions(model, [[-999, 0.5]]) == pytest.approx([as_gap], abs=1e-4)


def test_an_unknown_category_is_a_rare_one_once_exported_too():
    frame = table_with_codes().drop(columns="wind").assign(site=["a", "b"] * 58 + ["c", "d", "e", "f"])
    frame.loc[116:, "target"] += 5
    model = uqhole.load(uqhole.fit(overrides={"model": "GaussianProcess", "data.dataset": frame}).folder)
    served = model.predict([{"heat": -1.0, "site": "z"}, {"heat": 0.5, "site": "z"}])["prediction"]
    assert exported_predictions(model, [[-1, -1], [0.5, -1]]) == pytest.approx(served.to_numpy(), abs=1e-4)


def test_known_categories_are_read_at_once_and_as_the_reader_would(monkeypatch):
    random = np.random.default_rng(0)
    x = pd.DataFrame({"room": random.choice(["Lab", "hall", "Attic"], 90), "b": random.normal(size=90)})
    x["wing"], x["A"] = pd.Categorical(random.choice(["west", "east"], 90)), random.integers(9, size=90)
    model, rows = uqhole.Classifier().fit(x, x["b"] > 0).model_, x[["A", "wing", "b", "room"]][::-7]
    with monkeypatch.context() as patch:
        patch.setattr("uqhole.data.sources.Reader.read", None)
        quick = model.predict(rows)
    pd.testing.assert_frame_equal(quick, model.predict(rows.assign(room=rows["room"].str.upper())))
