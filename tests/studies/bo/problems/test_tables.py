from pathlib import Path

import numpy as np
import pytest

from tests.studies.bo.studies import traces
from uqhole import UserError, UserNotice
from uqhole.runs.jobs.executor import Workers
from uqhole.studies.bo.problems.choice import read_problems
from uqhole.studies.bo.problems.tuning import TuningTask, draw_settings

ENTRY = {"table": "past.csv", "target": "Score", "maximise": True, "ignore": "run", "log": ["rate"]}


def write(*rows):
    Path("past.csv").write_text("\n".join(["run,rate,act,score", *rows]))


def test_columns_are_encoded_and_failed_experiments_are_left_out():
    write("a,0.1,relu,0.5", "b,1,Tanh,0.75", "c,,relu,", "d,10,tanh,0.25")
    with pytest.warns(UserNotice, match="1 rows have no 'Score'"):
        (table,) = read_problems(ENTRY)
    np.testing.assert_allclose(table.x, [[np.log(0.1), 1, 0], [0, 0, 1], [np.log(10), 0, 1]])
    assert table.values.tolist() == [-0.5, -0.75, -0.25]


@pytest.mark.parametrize(
    ("row", "message"),
    [("b,,relu,1", "line 3, column 'rate': the value is missing"), ("b,0,relu,1", "has no logarithm")],
)
def test_a_bad_cell_is_named(row, message):
    write("a,0.1,relu,0.5", row)
    with pytest.raises(UserError, match=message):
        read_problems(ENTRY)


def test_a_row_of_totals_is_left_out():
    write("a,1,relu,0.5", "b,2,relu,0.25", "Total,3,,0.75")
    with pytest.warns(UserNotice, match="holds totals"):
        assert read_problems(ENTRY)[0].rows == 2


def test_the_pool_and_test_set_share_no_row_and_get_no_noise():
    write(*(f"r{n},{n + 1},relu,{n}" for n in range(50)))
    pool, test = read_problems(ENTRY)[0].draw(5000, 5000, 0.1, np.random.default_rng(0))
    assert (len(pool.y), len(test.y), len({*pool.y.tolist(), *test.y.tolist()})) == (40, 10, 50)
    assert pool.y.equal(pool.true)


def test_duplicate_points_do_not_end_a_run(surrogate):
    write(*(f"r{n},{n % 2 + 1},relu,{n % 2}" for n in range(30)))
    (trace,) = traces(problems=[ENTRY], surrogates=[surrogate], recalibrate=True)
    assert trace["regret"][-1] == 0 and np.isfinite(trace["elpd"]).all()


def test_the_mnist_table_is_trained_once_and_only_what_is_missing(real_data, monkeypatch):
    monkeypatch.setenv("UQHOLE_DATA", str(real_data))
    monkeypatch.setattr("uqhole.studies.bo.problems.tuning.ROWS_A_JOB", 8)
    trained = []

    def here(function, jobs, *placement):
        trained.extend(jobs)
        return ((name, function(job)) for name, job in jobs.items())

    monkeypatch.setattr("uqhole.runs.jobs.executor.run_locally", here)
    first, second = TuningTask(16, 300, 300), TuningTask(24, 300, 300)
    first.build(Workers())
    second.build(Workers())
    assert len(trained) == 3
    assert first.values.tolist() == second.values[:16].tolist()
    assert second.x[20].tolist() == pytest.approx(list(draw_settings(20).values()))
    assert -second.values.min() > 0.75 and -second.values.max() < 0.4
