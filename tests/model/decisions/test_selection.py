from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

import uqhole
from tests.helpers import plane
from uqhole.cli import main
from uqhole.model.decisions.selection import greedy
from uqhole.posteriors.matern import matern


def test_each_pick_lowers_the_weighted_variance_most_as_conditioning_outright_shows():
    x, weights = torch.randn(40, 2).double(), torch.rand(40).double()
    covariance, chosen = matern(torch.cdist(x, x)), []

    def left(rows):
        seen = covariance[rows][:, rows] + 0.1 * torch.eye(len(rows))
        return weights @ (covariance - covariance[:, rows] @ seen.inverse() @ covariance[rows]).diagonal()

    for _ in range(8):
        chosen.append(
            min((row for row in range(40) if row not in chosen), key=lambda row: left([*chosen, row]))
        )
    assert greedy(covariance, 0.1, weights, 8).tolist() == chosen


def test_selected_labels_help_another_model_more_than_random_ones():
    rows = load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
    test, labelled = rows[1200:], rows.loc[uqhole.select(None, rows[:1200], 20).index]
    for _ in range(3):
        labelled = pd.concat([labelled, rows.loc[uqhole.select(labelled, rows[:1200], 20).index]])
    ours, random = (
        LogisticRegression(max_iter=500)
        .fit(part.iloc[:, :-1], part["target"])
        .score(test.iloc[:, :-1], test["target"])
        for part in (labelled, rows[:80])
    )
    assert labelled.index.is_unique and ours > random + 0.02


def test_no_copy_is_picked_and_the_pools_index_and_columns_stay():
    labelled = plane(30)
    fresh = plane(5, seed=1)
    pool = pd.concat([labelled, fresh, fresh]).drop(columns="target").set_axis([f"r{n}" for n in range(40)])
    with pytest.warns(uqhole.UserNotice, match="only 5 different rows"):
        chosen = uqhole.select(labelled, pool, 10)
    pd.testing.assert_frame_equal(chosen.sort_index(), pool[30:35])
    with pytest.raises(uqhole.UserError, match="count must be"):
        uqhole.select(labelled, pool, 0)


def test_arrays_images_and_a_mended_networks_features_are_pools():
    x, y = load_digits(return_X_y=True)
    images, network = (
        x.reshape(-1, 8, 8).astype(np.uint8),
        torch.nn.Sequential(torch.nn.Linear(64, 9), torch.nn.Linear(9, 10)),
    )
    for pool, model in ((x, None), (images, None), (x, uqhole.mend(network, x[:40], y[:40]))):
        chosen = uqhole.select((pool[:40], y[:40]), pool[:300], 10, model=model)
        assert len(set(chosen.index)) == 10 and chosen.index.min() >= 40


@pytest.mark.draws
def test_the_command_writes_the_rows_and_a_backtest(capsys, refusal):
    rows = plane(500).assign(note=["=1+1", "x"] * 250, target=lambda f: f["a"] * f["b"] > 0)
    rows[:300].to_csv("labelled.csv", index=False)
    rows[300:].drop(columns="target").to_csv("pool.csv", index=False)
    command = [
        "select",
        "labelled.csv",
        "--target",
        "target",
        "--pool",
        "pool.csv",
        "--count",
        "7",
        "--out",
        "o",
    ]
    assert main([*command, "--backtest", "--data.ignore", "[c]"]) == 0
    chosen, runs = pd.read_csv("o/selected.csv"), pd.read_csv("o/backtest.csv")
    np.testing.assert_allclose(chosen["a"], rows["a"][300 + chosen["index"]])
    assert len(chosen) == 7 and set(chosen["note"]) <= {"'=1+1", "x"}
    assert runs.groupby("rule")["score"].mean().idxmax() == "select"
    assert "On your labelled rows" in capsys.readouterr().out and "<img" in Path("o/report.html").read_text()
    assert "--overwrite" in refusal(*command)


def test_a_files_rows_come_back_cell_for_cell_and_its_totals_never():
    random = np.random.default_rng(0)
    amounts, counts = random.uniform(-50, 900, 30).round(2), random.integers(1, 9, 30)
    cells = pd.DataFrame(
        {
            "city": [*random.choice(["Paris", "Lyon"], 30), "Total"],
            "account": [*map(str, random.integers(10**17, 10**18, 30)), ""],
            "amount": [f"{amount:+.2f}" for amount in (*amounts, amounts.sum())],
            "count": [*map(str, counts), str(counts.sum())],
        }
    )
    cells.to_csv("pool.csv", index=False)
    with pytest.warns(uqhole.UserNotice):
        chosen = uqhole.select(None, "pool.csv", 31, out="o")
    written = pd.read_csv("o/selected.csv", dtype=str).drop(columns="index")
    assert sorted(chosen.index) == list(range(30))
    np.testing.assert_array_equal(written, cells.loc[chosen.index])
    assert chosen["account"].tolist() == list(map(int, written["account"]))
    np.testing.assert_array_equal(chosen["amount"], amounts[chosen.index])


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
def test_long_numbers_with_gaps_and_an_extra_column_stay_in_records():
    labelled = plane(30)
    pool = plane(20, seed=1).drop(columns="target").to_dict("records")
    pool = [row | {"account": 10**17 + n if n else None} for n, row in enumerate(pool)]
    for form in (pool, polars.DataFrame(pool)):
        chosen = uqhole.select(labelled, form, 20).sort_index()
        assert chosen["account"][1:].tolist() == [row["account"] for row in pool[1:]]


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
def test_a_float32_copy_of_a_labelled_row_is_not_chosen():
    rows = plane(40).assign(a=lambda own: 51.5 + own["a"] / 100)
    x, y = rows.drop(columns="target"), rows["target"]
    for model in (None, uqhole.Regressor().fit(x, y).model_):
        for known, pool in ((x, x.astype("float32")), (x.astype("float32"), x)):
            chosen = uqhole.select((known[:30], y[:30]), pool, 40, model=model)
            assert sorted(chosen.index) == list(range(30, 40))


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("mark", [-1, np.nan])
def test_rows_with_no_label_are_no_class_and_may_be_chosen(mark):
    x = plane(80).drop(columns="target").to_numpy()
    y = (x[:, 0] > 0).astype(int)
    for model in (None, uqhole.mend(LogisticRegression().fit(x, y), x, y)):
        for count in (0, 30):
            partial = np.where(np.arange(80) < count, y, mark)
            right = uqhole.select((x[:count], y[:count]), x, 8, model=model)
            assert uqhole.select((x, partial), x, 8, model=model).index.equals(right.index)
    empty = pd.DataFrame(x, columns=list("abc")).assign(target=mark)
    assert uqhole.select(empty, empty, 8).index.equals(uqhole.select(None, empty, 8).index)


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("classes", [[-1, 1], [-1, 0, 1]])
def test_minus_one_stays_a_class_where_it_may_be_one(classes):
    x = plane(40).drop(columns="target").to_numpy()
    assert sorted(uqhole.select((x[:30], np.resize(classes, 30)), x, 40).index) == list(range(30, 40))


def test_a_loaders_rows_are_known_by_their_places_in_its_data_set():
    x = torch.randn(120, 4)
    y, rows = (x[:, 0] > 0).long(), TensorDataset(x)
    model = uqhole.mend(torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 2)), x[:40], y[:40])

    def chosen(pool):
        return uqhole.select((x[:40], y[:40]), pool, 6, model=model).index.tolist()

    assert chosen(DataLoader(rows, 7, shuffle=True, drop_last=True)) == chosen(x)
    some = DataLoader(rows, 7, sampler=SubsetRandomSampler(range(60, 120)))
    assert chosen(some) == [60 + place for place in chosen(x[60:])]


def test_a_sorted_quantity_tells_rows_apart_and_a_few_texts_are_no_categories():
    pool = pd.DataFrame({"dose": 5 * np.arange(200), "sex": ["f", "m"] * 100})
    assert len(uqhole.select(None, pool, 50)) == 50
    with pytest.warns(uqhole.UserNotice, match="free text"):
        assert len(uqhole.select(None, ["lost card", "new loan", "high fee"], 3)) == 3
