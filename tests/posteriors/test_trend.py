import numpy as np
import pytest
import torch

from uqhole.posteriors.trend import Trend

DAYS = torch.arange(18_000, 18_600).double()


def noise(seed, columns=1):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=(len(DAYS), columns)))


def fitted(y, x=None, days=DAYS):
    return Trend.fit(0, days, torch.zeros(len(days), 1) if x is None else x, y.reshape(len(days), -1))


def at(trend, *days):
    return trend.at(torch.tensor(days).double()[:, None])


def test_noise_and_a_season_that_an_input_explains_are_no_trend():
    season = torch.stack([(DAYS / 40).sin(), (DAYS / 40).cos()], 1)
    assert not any(fitted(noise(seed)[:, 0] + 5 * season[:, 0], season) for seed in range(6))


def test_a_line_has_the_slope_and_about_the_error_of_least_squares():
    y = 0.05 * (DAYS - 18_300) + noise(0)[:, 0]
    level = at(fitted(y), 18_300, 18_900)
    slope = np.polyfit(DAYS, y, 1)[0]
    assert float(level.shift[1] - level.shift[0]) == pytest.approx(600 * slope, abs=0.2)
    assert 0.9 < float(level.shift_std[1]) / (600 / np.sqrt(600 * DAYS.var().item())) < 4


def test_a_random_walks_variance_grows_by_its_steps():
    stds = [at(fitted(noise(seed).cumsum(0)), 18_300, 18_625, 18_700).shift_std[:, 0] for seed in range(5)]
    within, *later = torch.stack(stds).median(0).values.tolist()
    assert within < 2 and later == pytest.approx([25**0.5, 100**0.5], rel=0.5)


def test_growth_that_multiplies_is_a_factor():
    x = noise(2)
    level = at(
        fitted((0.004 * (DAYS - 18_000) + 0.5 * x[:, 0] + 0.1 * noise(3)[:, 0]).exp(), x), 18_500, 18_750
    )
    assert float(level.factor[1] / level.factor[0]) == pytest.approx(np.e, rel=0.05)
    assert not level.shift.any()


def test_a_gap_and_a_placeholder_get_the_average_level_with_its_spread():
    days, y = DAYS.clone(), 0.05 * (DAYS - 18_300) + noise(4)[:, 0]
    days[:3] = torch.tensor([torch.nan, 0, -25_000])
    level = at(fitted(y, days=days), 18_300, torch.nan, 0)
    assert level.shift[1] == level.shift[2] == pytest.approx(float(level.shift[0]), abs=0.5)
    assert float(level.shift_std[1]) == pytest.approx(float(y.std()), rel=0.1)


def test_what_a_positive_target_leaves_is_positive():
    y = (0.05 * (DAYS - 18_100) + noise(5)[:, 0]).clamp(min=0)
    assert fitted(y).at(DAYS[:, None]).remove(y).min() > 0


def test_the_stored_level_cannot_tell_the_rows_of_a_block_apart():
    days, y = DAYS[:40].div(5).floor(), 3 * torch.arange(8).repeat_interleave(5) + noise(6)[:40, 0] - 9
    swapped = y.view(8, 5).flip(1).flatten()
    curves = [fitted(own, days=days).curves[0] for own in (y, swapped)]
    assert curves[0].means == pytest.approx(curves[1].means)
    assert fitted(y[:19], days=DAYS[:19]) is None
