from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_wine

import uqhole
from tests import plugins
from tests.helpers import SMALL
from uqhole.runs.launch import launch

NAMES = ["=cmd()", "<b>NA</b>", "007 "]


@pytest.fixture
def wine():
    table = load_wine(as_frame=True).frame
    table["target"] = [NAMES[label] for label in table["target"]]
    table.to_csv("wine.csv", index=False)
    return table


@pytest.mark.parametrize("options", [{}, {"trainer.limit_val_batches": 0}])
def test_predict_matches_columns_keeps_order_names_labels_and_flags(wine, options):
    run = uqhole.fit(
        SMALL, {"data.dataset": "wine.csv", "data.val_size": 40, "trainer.max_epochs": 9} | options
    )
    validated = pd.read_csv(launch("validate", [{"ckpt_path": run.checkpoint}])[0] / "scores.csv")
    Path("wine.csv").unlink()
    new = wine.drop(columns="target").iloc[:, ::-1].rename(columns=str.upper)
    pd.concat([new, new[:5] * 9]).to_csv("new.csv", index=False, sep=";", decimal=",")
    predicted = uqhole.predict(run.checkpoint, "new.csv")
    scores = predicted.scores
    assert scores["index"].tolist() == list(range(183))
    assert (scores["prediction"][:178] == wine["target"].str.strip()).mean() > 0.9
    pd.testing.assert_series_equal(
        scores["epistemic"][run.scores["index"]], run.scores["epistemic"], check_index=False, atol=1e-6
    )
    assert scores["flagged"][validated["index"]].sum() == 2  # 5% of 40
    is_high = scores["epistemic"] > np.quantile(validated["epistemic"], 0.95, method="weibull")
    assert (scores["flagged"] == is_high)[:178].all() and scores["flagged"][178:].all()
    assert ",=cmd" not in (predicted.folder / "scores.csv").read_text()


def test_without_validation_data_nothing_is_flagged(wine):
    run = uqhole.fit(SMALL, {"data.dataset": "wine.csv", "data.val_size": 0})
    with pytest.warns(uqhole.UserNotice, match="`flagged` is empty"):
        assert uqhole.predict(run.checkpoint, "wine.csv").scores["flagged"].isna().all()


def test_a_users_weights_are_tested_with_no_training():
    networks = [plugins.Affine((1, 8, 8), 8) for _ in range(3)]
    torch.save(networks[0].state_dict(), "0.pt")
    torch.save({"state_dict": networks[1].state_dict(), "epoch": 3}, "1.pt")
    torch.save(torch.nn.DataParallel(networks[2]).state_dict(), "2.pt")
    settings = {
        "model.backbone": plugins.Affine,
        "data.standardise": False,
        "weights": ["0.pt", "1.pt", "2.pt"],
    }
    folder, metrics = launch("test", [SMALL, settings])
    x = uqhole.DataModule().testing["test"].inputs / 255
    expected = torch.stack([network.cpu()(x).softmax(-1) for network in networks]).mean(0).amax(-1)
    assert (metrics["samples"], metrics["steps"]) == (3, 0)
    assert pd.read_csv(folder / "scores.csv")["confidence"][: len(x)].tolist() == pytest.approx(
        expected.tolist()
    )
    assert pd.read_csv(launch("predict", [SMALL, settings, {"data.predict": "digits"}])[0] / "scores.csv")[
        "flagged"
    ].any()

    torch.save(networks[0], "whole.pt")
    mistakes = {
        "do not fit MLP": {"model.backbone": "MLP"},
        "could run code": {"weights": "whole.pt"},
        "has one network": {"model": "MCDropout"},
        "must learn more than the weights hold": {"model": "MeanFieldVI", "weights": "0.pt"},
    }
    for message, change in mistakes.items():
        with pytest.raises(uqhole.UserError, match=message):
            launch("test", [SMALL, settings, change])
