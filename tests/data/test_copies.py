"""No row that a model was trained on tests it. With random labels, a leak shows as accuracy."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import fit
from uqhole import DataModule
from uqhole.runs.launch import launch

MEMORISE = {"model.members": 1, "model.optimizer.lr": 0.01, "trainer.max_epochs": 30, "data.train_size": None}
pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


def noise(rows=300):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 12)).round(3)).add_prefix("x")
    return table.assign(target=random.choice(["a", "b"], rows))


def sides(data):
    parts = (data.training.train, data.training.val, data.testing["test"])
    return [set(map(tuple, part.inputs.tolist())) for part in parts]


@pytest.mark.parametrize("change", ["append", "sort"])
def test_a_changed_file_is_announced_and_leaks_nothing(change):
    table = noise(301)
    table[:300].to_csv("t.csv", index=False)
    folder, first = fit(MEMORISE, {"data.dataset": "t.csv"})
    checkpoint = {"ckpt_path": folder / "checkpoints/last.ckpt"}
    assert first["train_loss"] < 0.05 and launch("test", [checkpoint])[1]["notices"] == first["notices"]
    (table if change == "append" else table[:300].sort_values("x0")).to_csv("t.csv", index=False)
    resumed, after = launch("fit", [checkpoint, {"trainer.max_epochs": 32}])
    again = launch("test", [{"ckpt_path": resumed / "checkpoints/last.ckpt"}])[1]
    for metrics in (launch("test", [checkpoint])[1], after, again):
        assert any("has changed since the model was trained" in notice for notice in metrics["notices"])
        assert metrics["test_size"] < 30 and metrics["test/nll"] > 0.69
    assert again["test/nll"] == after["test/nll"]


@pytest.mark.parametrize("size", [None, 100, 0.5])
def test_copies_stay_on_one_side(size):
    train, val, test = sides(DataModule(pd.concat([noise(100)] * 4), train_size=size))
    assert len(test) == 20 and len(val) == 8 and not (train & val or train & test or val & test)


def test_equal_rows_of_a_few_categories_are_no_copies():
    train, _, test = sides(DataModule(noise().iloc[:, [0, 1, 12]].round()))
    assert len(train & test) > 10


def test_the_training_file_as_a_test_set_is_reported():
    noise().to_csv("t.csv", index=False)
    noise()[:150].to_csv("half.csv", index=False)
    folder, metrics = fit({"data.dataset": "t.csv", "data.test": "t.csv"})
    assert any(notice.startswith("100 of the 300 rows") for notice in metrics["notices"])
    later = launch("test", [{"ckpt_path": folder / "checkpoints/last.ckpt", "data.test": "half.csv"}])[1]
    assert any(" of the 150 rows" in notice for notice in later["notices"])
