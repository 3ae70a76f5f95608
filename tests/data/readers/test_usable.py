import numpy as np
import pandas as pd
import pytest

from tests.helpers import fitted
from uqhole import DataModule, UserNotice

ROWS = np.arange(300)
NOISE = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=300), "target": ROWS < 150})


@pytest.mark.parametrize(
    "column",
    [{"id": ROWS}, {"instant": ROWS + 1}, {"order_id": 7 * ROWS[::-1]}, {"ticket": [f"T{n}" for n in ROWS]}],
    ids=lambda column: next(iter(column)),
)
def test_a_column_that_numbers_the_rows_of_a_sorted_file_does_not_train(column):
    NOISE.assign(**column).to_csv("t.csv", index=False)
    with pytest.warns(UserNotice, match=f"The column '{next(iter(column))}' is left out"):
        run = fitted("t.csv", {"model": "Estimator", "model.estimator.n_estimators": 10})
    assert run.metrics["test/accuracy"] < 0.7


def test_a_quantity_stays_if_the_user_says_so_or_nothing_else_is_there():
    assert DataModule(NOISE.assign(year=ROWS), numeric=["year"]).description.shape == (2,)
    assert DataModule(pd.DataFrame({"x": ROWS, "target": np.sin(ROWS)})).description.shape == (1,)
