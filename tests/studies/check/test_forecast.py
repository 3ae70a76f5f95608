import pandas as pd
import pytest

from uqhole.studies.check.forecast import forecast, in_words


def curve(error):
    rows = [(n, seed, 1 - error(n)) for n in (100, 400, 1600) for seed in range(3)]
    return pd.DataFrame(rows, columns=["data.train_size", "seed", "test/accuracy"])


@pytest.mark.parametrize("examples", [1600, 6400])
def test_the_interval_holds_a_power_laws_gain(examples):
    def error(n):
        return 0.05 + 3 / n**0.5

    found = forecast(curve(error), "accuracy", examples, 0.002)
    assert 0 < found["low"] < error(examples) - error(2 * examples) < found["high"] < 0.04
    assert "points of accuracy" in in_words(found, "accuracy", "accuracy")


def test_a_flat_curve_buys_nothing():
    assert "almost nothing" in in_words(
        forecast(curve(lambda _: 0.2), "accuracy", 1600, 0.005), "accuracy", "accuracy"
    )
