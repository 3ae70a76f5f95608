"""What a column is taken for, and that the training file's decisions hold for every later one."""

import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest

import uqhole
from tests.helpers import fit
from uqhole import DataModule, UserError, UserNotice
from uqhole.errors import collecting

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
ROWS = 60
X = np.random.default_rng(0).normal(size=ROWS).round(2)
QUICK = {"data.dataset": "t.csv", "data.train_size": None, "model.members": 2}


def table(c, target="ab", **others):
    return pd.DataFrame({"c": np.resize(c, ROWS), "x": X, "target": np.resize(list(target), ROWS), **others})


def read(frame=None, name="t.csv", write=None, **options):
    """The module, the raw inputs, and the notices."""
    if frame is not None:
        frame.to_csv(name, **{"index": False} | (write or {}))
    with collecting([]) as notices:
        data = DataModule(name, **options)
        return data, data.training.train.source.inputs.numpy(), notices


def test_the_decimal_option_wins_and_ignored_columns_have_no_say():
    frame = table(["1.411", "2.512"], app="2.10").assign(x=range(ROWS))
    assert read(frame, write={"sep": ";"}, decimal=",", ignore=["app"])[1][0, 0] == 1411
    with pytest.raises(UserError, match=r"Set data\.decimal"):
        read(ignore=["app"])


def test_a_model_reads_numbers_as_its_training_file_was_read():
    table(["1.200", "3.400"]).to_csv("t.csv", sep=";", decimal=",", index=False)
    folder, metrics = fit(QUICK)
    assert any("'1.200' in the column 'c' is read as thousands" in notice for notice in metrics["notices"])
    assert "is read as thousands" in uqhole.write_report(folder).read_text()
    Path("new.csv").write_text("c;x;version\n1.200;1;2.10\n")
    Path("points.csv").write_text("c,x\n1200.000,1.0\n")
    model = uqhole.load(folder)
    expected = model.predict({"c": 1200, "x": 1})["confidence"].item()
    assert (
        model.predict("new.csv")["confidence"].item()
        == model.predict("points.csv")["confidence"].item()
        == expected
    )


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_a_file_with_no_header_keeps_its_first_row(separator):
    frame, bare = table([1.5, 2.5, 4]), {"header": False, "sep": separator}
    _, inputs, notices = read(frame, "t.data", bare, target="column_3")
    assert inputs[:, 1].tolist() == X.tolist() and "no header" in notices[0]
    with pytest.raises(UserError, match="It has no header"):
        read(name="t.data", target="a")
    frame.drop(columns="target").to_csv("new.data", index=False, **bare)
    data, named, _ = read(name="t.data", columns=list(frame), ood=["new.data"])
    assert named.tolist() == inputs.tolist() == data.testing["new"].inputs.tolist()


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [2001, 2002, 2003, "target"]])
def test_numbers_can_be_a_header(names):
    frame = pd.DataFrame(np.column_stack([X, -X, X * X, X > 0]), columns=names)
    assert len(read(frame, target=str(names[-1]))[1]) == ROWS


def test_a_matrix_in_an_npy_file_is_a_table_with_no_header():
    np.save("t.npy", np.column_stack([X, X * X, X > 0]))
    data, inputs, _ = read(name="t.npy", target="column_3")
    assert inputs[:, 0].tolist() == X.tolist() and data.classes == [0, 1]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%b %d, %Y", "%d.%m.%Y", "%m/%d/%y", "%d %B %Y", "%d-%b-%y", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_dates_become_days(form):
    days = pd.date_range("2024-01-01", periods=ROWS)
    assert read(table(days.strftime(form)))[1][:, 0].tolist() == list(range(19723, 19723 + ROWS))


def test_the_order_of_day_and_month_is_asked_for_and_then_remembered():
    with pytest.raises(
        UserError, match=r"'01/02/2024' could have the day or the month first.*data\.day_first"
    ):
        read(table(["01/02/2024", "03/02/2024"]))
    assert [read(day_first=first)[1][0, 0] for first in (True, False)] == [19754, 19724]
    table(["01/02/2024"]).to_csv("new.csv", index=False)
    data = read(table(["01/02/2024", "23/02/2024"]), ood=["new.csv"])[0]
    assert data.testing["new"].inputs[0, 0] == 19754


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"₹{n}" for n in range(300, 330)], "left out.*write them as plain numbers"),
        ([f"CHF {n}" for n in range(300, 330)], "left out.*write them as plain numbers"),
        (["<0.5", "<0.5", "<0.5", "0.7"], "make them plain numbers"),
        ([f"the customer said so {n} times" for n in range(59)], r"read as free text.*data\.text"),
        (["AA", "Aa", "aa"], r"stay apart.*data\.case_sensitive"),
        (["Skye", "SKYE"], r"count as one.*data\.case_sensitive"),
        (["90210", "01234"], r"read as codes.*data\.numeric"),
    ],
)
def test_a_doubtful_column_gets_one_notice_with_the_mend(values, message):
    with warnings.catch_warnings(), pytest.warns(UserNotice, match=message):
        assert len([notice for notice in read(table(values))[2] if "repeat others" not in notice]) == 1


def test_options_keep_spellings_apart_and_make_codes_numbers():
    data = read(table(["AA", "Aa", "aa"], target=["X", "x"]), case_sensitive=True)[0]
    assert data.reader.columns.categories == {"c": ["AA", "Aa", "aa"]}
    assert data.train_dataloader().targets.unique().tolist() == [0, 1]
    assert read(table(["01", "12"]), numeric=["c"])[1][:2, 0].tolist() == [1, 12]


def test_labels_keep_their_zeros():
    table([1], target=["01", "001", "10"]).to_csv("t.csv", index=False)
    assert set(uqhole.fit(QUICK, {"trainer.max_epochs": 1}).scores["label"]) == {"001", "01", "10"}


def test_all_bad_columns_come_in_one_message():
    frame = table([*"12" * 15, "oops"], target=["a", "b", ""], d=np.resize(["1", "2", "5%"], ROWS))
    with pytest.raises(UserError, match=r"'oops' is not.*'5%' is not.*data\.drop_unlabelled"):
        read(frame)


def test_rows_with_no_label_can_be_dropped():
    data, inputs, notices = read(table([1], target=["a", "b", ""]), drop_unlabelled=True)
    assert len(inputs) == 40 and "20 of 60" in notices[0]
    test = data.testing["test"]
    assert test.inputs[:, 1].tolist() == X[test.index].tolist() and data.fingerprint()


def test_a_new_category_is_flagged():
    table(["red", "blue"]).to_csv("t.csv", index=False)
    folder = fit(QUICK, {"data.val_size": 0})[0]
    new = pd.DataFrame({"c": ["red", "green"], "x": 0})
    model = uqhole.load(folder)
    model.threshold = 1.0
    assert model.predict(new)["flagged"].tolist() == [False, True]
    assert uqhole.predict(folder / "checkpoints/last.ckpt", new).scores["flagged"].notna().tolist() == [
        False,
        True,
    ]


def test_parquet_keeps_its_categories_and_ignores_what_it_is_told_to():
    frame = table([10, 20, 30], blob=b"\xff", tags=[[1, 2]] * ROWS).astype({"c": "category"})
    frame.to_parquet("t.parquet")
    data = read(name="t.parquet", ignore=["blob", "tags"])[0]
    assert data.reader.columns.categories == {"c": ["10", "20", "30"]}
    with pytest.warns(UserNotice, match="'(blob|tags)' is left out: it holds lists, records or bytes"):
        assert read(name="t.parquet")[0].reader.columns == replace(data.reader.columns, left_out=ANY)


@pytest.mark.parametrize(("encoding", "labels"), [("cp1251", ["да", "нет"]), ("shift_jis", ["犬", "猫"])])
def test_other_encodings_are_named(encoding, labels):
    data, _, notices = read(table([1], target=labels), write={"encoding": encoding}, encoding=encoding)
    assert data.classes == labels and not notices
    assert "data.encoding" in read()[2][0]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-16", "utf-8-sig"])
def test_unicode_needs_no_option(encoding):
    data, _, notices = read(table([1], target=["да", "é"]), write={"encoding": encoding})
    assert data.classes == ["é", "да"] and not notices


def test_a_long_table_keeps_every_value_in_its_place():
    values = np.random.default_rng(0).normal(size=(10_000, 3))
    _, inputs, _ = read(pd.DataFrame(values, columns=list("abc")).assign(target=values[:, 0] > 0))
    np.testing.assert_array_equal(inputs, values)
