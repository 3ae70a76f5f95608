import numpy as np
import pytest
import torch

from uqhole.core.ranges import Extremes, Ranges


def outside(train, new):
    return Ranges.fit(torch.as_tensor(train), [], []).outside(torch.as_tensor(new)).double().mean().item()


def test_the_limits_lie_half_a_width_beyond_the_extremes():
    ranges = Ranges.fit(torch.linspace(10, 30, 200)[:, None], [], [])
    assert (ranges.low, ranges.high) == ([10], [30])
    assert ranges.outside(torch.tensor([[-0.1], [0.1], [39.9], [40.1]])).tolist() == [
        True,
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, rows: random.normal(size=(rows, 500)),
        lambda random, rows: random.lognormal(size=(rows, 60)),
        lambda random, rows: random.poisson(0.002, size=(rows, 2000)).astype(float),
        lambda random, rows: random.standard_t(3, size=(rows, 20, 6)),
    ],
    ids=["wide", "heavy tails", "word counts", "sensors"],
)
def test_few_ordinary_rows_are_outside_and_every_far_one_is(draw):
    random = np.random.default_rng(0)
    train, new = draw(random, 300), draw(random, 2000)
    assert np.mean([outside(draw(random, 300), new) for _ in range(6)]) < 0.05
    new[..., 3] = 1e4
    assert outside(train, new) == 1


def test_a_constant_column_takes_its_own_value_in_either_precision_and_no_other():
    train = np.c_[np.random.default_rng(0).normal(size=100), np.full(100, 0.1)].astype(np.float32)
    assert (outside(train, np.array([[0, 0.1]])), outside(train, np.array([[0, 0.2]]))) == (0, 1)


def test_running_extremes_are_those_of_all_the_batches():
    x, extremes = torch.randn(90, 4), Extremes()
    for batch in x.split(16):
        extremes.add(batch)
    assert extremes.ranges.low == pytest.approx(((10 * x.amin(0)).floor() / 10).tolist())
    assert extremes.ranges.high == pytest.approx(((10 * x.amax(0)).ceil() / 10).tolist())
