from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import uqhole
from tests.helpers import plane
from uqhole.cli import main
from uqhole.decisions.selection import greedy
from uqhole.nn.matern import matern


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
