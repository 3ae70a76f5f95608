import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from uqhole import DataModule, UserError, UserNotice
from uqhole.data.readers import limits
from uqhole.data.sources import Reader
from uqhole.data.tables.style import Style
from uqhole.data.tables.table import Table
from uqhole.errors import collecting

random = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "Body mass": np.where(np.arange(60) % 9, random.normal(2000, 900, 60).round(2), np.nan),
        "count": random.integers(9, size=60),
        "île": random.choice(["Açores", "Skye", None], 60),
        "species": np.tile(["Adélie", "Gentoo", "None"], 20),
    }
)


def write(table=CLEAN, name="t.csv", change=lambda text: text, encoding="utf-8", **options):
    Path(name).write_bytes(change(table.to_csv(**{"index": False} | options)).encode(encoding))
    return name


def opened(path, **options):
    data = DataModule(path, **{"target": "species"} | options)
    train, sets = data.train_dataloader(), data.test_dataloader()
    return data, [train.inputs, train.targets, *(next(iter(batches)).x for batches in sets)]


def with_cell(column, value, row=4):
    table = CLEAN.astype(object)
    table.loc[row, column] = value
    return table


def parquet(table, **options):
    table.to_parquet("t.parquet", **options)
    return "t.parquet"


def saved(name, save):
    save(name)
    return name


def untidy(value):
    return f" {value.upper()} " if isinstance(value, str) else value


FORMS = {
    "decimal commas": lambda: write(sep=";", decimal=","),
    "quoted decimal commas": lambda: write(decimal=","),
    "thousands": lambda: write(float_format="{:,.2f}".format),
    "tabs": lambda: write(name="t.TSV", sep="\t"),
    "tabs called csv": lambda: write(sep="\t", decimal=","),
    "byte-order mark": lambda: write(encoding="utf-8-sig"),
    "utf-16": lambda: write(encoding="utf-16", sep="\t"),
    "windows-1252": lambda: write(encoding="cp1252"),
    "crlf": lambda: write(lineterminator="\r\n"),
    "blank rows": lambda: write(change=lambda text: "\n" + text.replace("\n", "\n\n,,,\n", 7)),
    "title": lambda: write(change=lambda text: "Penguins, Skye, 2024\n\n" + text),
    "padded title": lambda: write(sep=";", change=lambda text: "Penguins;;;\nBy the survey;;;\n" + text),
    "excel's sep line": lambda: write(sep=";", change=lambda text: "sep=;\r\n" + text),
    "trailing commas": lambda: write(change=lambda text: text.replace("\n", ",\n")),
    "headers": lambda: write(CLEAN.rename(columns=untidy)),
    "labels": lambda: write(pd.concat([CLEAN[:7].map(untidy), CLEAN[7:]])),
    "index": lambda: write(index=True),
    "index, saved twice": lambda: write(pd.read_csv(write(index=True), keep_default_na=False)),
    **{
        f"missing as {word}": lambda word=word: write(na_rep=word)
        for word in ("NA", "n/a", "NULL", "?", "#N/A")
    },
    "column order": lambda: write(CLEAN.iloc[:, ::-1]),
    "gzip": lambda: saved("t.csv.gz", partial(CLEAN.to_csv, index=False)),
    "excel": lambda: saved("t.xlsx", partial(CLEAN.to_excel, index=False, startrow=2)),
    "json lines": lambda: saved("t.jsonl", partial(CLEAN.to_json, orient="records", lines=True)),
    "white space": lambda: write(
        name="t.data", sep=" ", na_rep="?", change=lambda t: t.replace("\n", " \t\n")
    ),
    "parquet with a named index": lambda: parquet(CLEAN.set_axis(pd.Index(random.permutation(60), name="n"))),
    "parquet": lambda: parquet(CLEAN),
    "parquet with index": lambda: parquet(CLEAN.astype({"île": "category", "count": "Int64"}), index=True),
}


@pytest.mark.filterwarnings("ignore:.*row index")
@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them_equal_the_clean_one(form):
    clean, expected = opened(write(name="clean.csv"))
    data, found = opened(FORMS[form]())
    torch.testing.assert_close(found, expected, atol=0, rtol=0)
    assert data.classes == clean.classes == ["Adélie", "Gentoo", "None"]
    assert data.fingerprint() == clean.fingerprint()


def test_preprocessing_is_scikit_learns_fitted_on_the_training_rows():
    with warnings.catch_warnings(action="error", category=UserNotice):
        data, (train, _, test) = opened(write(), train_size=20)
    table = CLEAN.fillna({"île": ""})
    pipeline = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ["Body mass", "count"]),
        (OneHotEncoder(), ["île"]),
    )
    near = np.where(table.isna().any(axis=1), 0.02, 1e-6)[:, None]  # the stored median is rounded
    pipeline.fit(table.iloc[data.training.train.rows])
    for found, rows in ((train, data.training.train.rows), (test, data.testing["test"].rows)):
        assert (abs(found.numpy() - pipeline.transform(table.iloc[rows])) < near[rows]).all()


def test_other_files_are_matched_by_name_and_say_what_is_left_out():
    other = with_cell("île", "Mull").iloc[:, ::-1].drop(columns="species").assign(note="x")
    with pytest.warns(UserNotice) as notices:
        _, (*_, test, odd) = opened(
            write(), test="t.csv", ood=[write(other, "odd.csv", sep=";", decimal=",")]
        )
    said = " ".join(str(notice.message) for notice in notices)
    assert "'note'" in said and "'mull'" in said
    test[4, 2:] = 0
    torch.testing.assert_close(odd, test)


def test_columns_can_be_left_out_or_made_categorical():
    assert opened(write(), ignore=["ÎLE", "count"])[0].description.shape == (1,)
    assert opened(write(), categorical=["count"])[0].description.shape == (1 + 8 + 3,)  # two counts are rare


@pytest.mark.parametrize(
    "extra", [{"row": range(60)}, {"name": [f"p{n}" for n in range(60)]}, {"PatientID": 1}]
)
def test_an_id_like_column_draws_a_warning(extra):
    with pytest.warns(UserNotice, match=f"'{next(iter(extra))}' is (left out|named like).* an identifier"):
        opened(write(CLEAN.assign(**extra)))


def test_numbers_with_units_are_not_made_categories_in_silence():
    with pytest.warns(UserNotice, match="'count' is read as categories, such as '5 kg'"):
        opened(write(CLEAN.assign(count="5 kg")))


@pytest.mark.parametrize("seed", range(4))
def test_a_group_is_on_one_side_of_every_split(seed):
    data, _ = opened(write(CLEAN.assign(site=[f"S{n // 4}" for n in range(60)])), group="site", seed=seed)
    sides = [set(part.groups) for part in (data.training.train, data.training.val, data.testing["test"])]
    assert all(sides) and sum(map(len, sides)) == len(set.union(*sides)) == 15
    assert data.description.shape == (5,)
    for option in ("test", "val"):
        with pytest.raises(UserError, match="share the groups 's0'"):
            opened("t.csv", group="site", **{option: "t.csv"})


def test_held_out_classes_and_noise_are_ood():
    data, (*_, test, _, noisy) = opened(write(), ood_classes=["gentoo"], ood_noise=[1.0])
    assert (data.classes, set(data.testing["held_out"].labels)) == (["Adélie", "None"], {"Gentoo"})
    assert torch.equal(noisy[:, 2:], test[:, 2:]) and (noisy[:, 1] != test[:, 1]).all()


def test_ambiguous_numbers_need_the_decimal_option():
    table = pd.DataFrame({"x": [f"1,{n}00" for n in range(10)], "species": list("ab") * 5})
    with pytest.raises(UserError, match=r"line 2, column 'x': '1,000' could have .* data\.decimal"):
        opened(write(table, sep=";"))
    for mark, largest in ((",", 1.9), (".", 1900)):
        assert opened("t.csv", decimal=mark)[0].training.train.source.inputs.max() == largest
    assert opened(write(), decimal=",")[0].fingerprint() == opened("t.csv")[0].fingerprint()  # evidence wins


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (
            CLEAN,
            {"target": "speces"},
            r"t\.csv has no column 'speces' \(data\.target\)\. Did you mean 'species'",
        ),
        (CLEAN, {"target": None}, r"name the column to predict with data\.target"),
        (CLEAN, {"ignore": ["cuont"]}, "Did you mean 'count'"),
        (
            with_cell("count", "seven"),
            {},
            r"t\.csv, line 6, column 'count': 'seven' is not a number\. Correct",
        ),
        (CLEAN.assign(count="(5)"), {}, "is not a number"),
        (CLEAN.assign(count="5%"), {}, "'5%' is not a number"),
        (with_cell("Body mass", np.inf), {}, "line 6, column 'Body mass': 'inf' is infinite"),
        (with_cell("species", None), {}, "line 6, column 'species': the value is missing"),
        (CLEAN.assign(species="Gentoo"), {}, "only the class 'Gentoo'"),
        (with_cell("species", "Gento"), {}, "'Gento' has one example, too few to split"),
        (CLEAN, {"train_size": 500}, "train_size is 500, but there are only 48"),
        (CLEAN, {"task": "regression"}, "Regression needs numbers"),
        (CLEAN.assign(species=np.arange(60) * 3), {}, r"Set data\.task"),
        (CLEAN.assign(empty=None), {"categorical": ["empty"]}, "'empty' is empty"),
        (CLEAN.assign(COUNT=1), {}, "two columns called 'COUNT'"),
        (CLEAN.rename(columns={"count": ""}), {}, "column 2 has values but no name"),
        (CLEAN[:0], {}, "no rows below its header"),
        (CLEAN, {"augment": ["flip"]}, "needs images"),
        (
            CLEAN,
            {"ood": ["digits"]},
            r"digits has uint8 images of shape \[1, 8, 8\], but the model takes numbers",
        ),
    ],
)
def test_a_mistake_names_its_place_and_the_mend(table, options, message):
    with pytest.raises(UserError, match=message):
        opened(write(table), **options)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (with_cell("species", "Gentu"), r"test\.csv has the labels 'Gentu'.*Did you mean 'Gentoo'"),
        (CLEAN.drop(columns="count"), r"test\.csv has no column 'count' \(which the model was trained on\)"),
        (CLEAN.assign(count="many"), r"test\.csv, line 2, column 'count'"),
    ],
)
def test_a_test_file_must_agree_with_the_training_file(table, message):
    with pytest.raises(UserError, match=message):
        opened(write(), test=write(table, "test.csv"))


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("1,2,Skye,Gentoo,5\n", "line 62, has 5 cells"),
        ("1,2\n", "line 62, has 2 cells"),
        ('1,2,"Skye', "quotation"),
    ],
)
def test_a_broken_line_is_named(ending, message):
    with pytest.raises(UserError, match=message):
        opened(write(change=lambda text: text + ending))


@pytest.mark.parametrize(
    ("limit", "form", "message"),
    [
        ("TABLE_BYTES", "crlf", "is over"),
        ("TABLE_CELLS", "crlf", "has over 2 cells"),
        ("TABLE_CELLS", "parquet", "has 240 cells"),
        ("ARRAY_BYTES", "parquet", "in memory"),
        ("CATEGORIES", "crlf", "'île' has 3 different values"),
    ],
)
def test_limits_are_enforced(limit, form, message, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(UserError, match=message):
        opened(FORMS[form]())


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.pkl", "t.npz"])
def test_a_pickle_is_refused_under_any_name(name):
    CLEAN.to_pickle(name)
    with pytest.raises(UserError, match=name):
        opened(name)


def test_a_row_of_dashes_is_pointed_out():
    Path("dashes.csv").write_text("a,b,target\n" + "1,2,x\n3,4,y\n" * 5 + "-,-,x\n")
    with pytest.warns(UserNotice, match="no value in any input, such as row 11"):
        assert len(DataModule("dashes.csv").training.train)


CELLS = [
    "1",
    "-20",
    "0.5",
    "1.200",
    "1.25",
    "007",
    "1e3",
    "+4",
    "",
    " ",
    "NA",
    " 3",
    "a b",
    '"x,y"',
    '"2"',
    '"q""r"',
]


@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=2, max_size=2), min_size=1, max_size=8), st.data())
def test_the_quick_reading_of_plain_files_gives_what_the_general_one_does(rows, data):
    ending, mark = data.draw(st.sampled_from(["\n", "\r\n", "\n\n"])), data.draw(st.sampled_from(",;\t"))
    lines = [["a", "b", "target"], *([*row, str(n % 2)] for n, row in enumerate(rows * 2)), ["", "", ""]]
    path = Path("quick.csv")
    path.write_bytes("".join(mark.join(line) + ending for line in lines).encode())

    def outcome():
        with collecting([]) as notices, warnings.catch_warnings(action="ignore"):
            try:
                reader = Reader(Path())
                examples = reader._read_table(Table(path, Style()), "train", "learn")
            except UserError as error:
                return str(error)
        return repr(examples.inputs.tolist()), examples.labels.tolist(), reader.columns, notices

    quick = outcome()
    with (
        mock.patch("uqhole.data.tables.delimited._plain_body", return_value=None),
        mock.patch("uqhole.data.tables.numerals.read_plain", return_value=None),
    ):
        assert quick == outcome()
