import pytest
import torch

from uqhole.core.repeats import repeats_by_chance


@pytest.mark.parametrize("gaps", [False, True])
def test_a_few_categories_repeat_by_chance_and_copied_measurements_do_not(gaps):
    codes, measured = torch.randint(3, (300, 3)).double(), torch.randn(150, 3).double()
    if gaps:
        codes[::4, 0] = measured[::4, 0] = torch.nan
    assert repeats_by_chance(codes)
    assert not repeats_by_chance(measured) and not repeats_by_chance(measured.repeat(2, 1))


def test_one_hot_columns_count_as_one_category():
    x = torch.cat([torch.eye(30)[torch.randint(30, (300,))] for _ in range(2)], 1)
    assert repeats_by_chance(x, one_hot=True)
