import pytest

import uqhole
from tests.helpers import plane
from uqhole import DataModule

SHOPS = (plane(40) + 5).round(2).assign(shop=["north", "south"] * 20)


@pytest.mark.parametrize(
    ("label", "how"), [("Total", "sum"), ("Gesamt", "sum"), (None, "sum"), ("Average", "mean")]
)
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}], ids=["points", "commas"])
def test_a_last_row_of_totals_does_not_train(label, how, style):
    frame = SHOPS.copy()
    frame.loc[40] = [*frame.iloc[:, :4].agg(how).round(2), label]
    frame.to_csv("t.csv", index=False, **style)
    with pytest.warns(uqhole.UserNotice, match="the last row holds totals"):
        assert DataModule("t.csv").digest == DataModule(frame).digest == DataModule(SHOPS).digest


@pytest.mark.parametrize("label", ["Total", "Average"])
def test_a_last_row_that_is_only_called_so_is_an_example(label):
    frame = SHOPS.copy()
    frame.loc[39, "shop"] = label
    assert len(DataModule(frame).sources.training) == 40
