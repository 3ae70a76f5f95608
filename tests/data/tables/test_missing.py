import numpy as np
import pytest

import uqhole
from tests.helpers import LINEAR, fitted, plane
from uqhole import DataModule, UserError
from uqhole.data.tables.missing import doubtful_code

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
READINGS = np.random.default_rng(0).uniform(1, 900, 100).round(1)


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([*READINGS, -200, -200, -200], -200),
        ([*READINGS, -999], -999),
        ([*READINGS, 99999], 99999),
        ([*READINGS - 450, -9999.9], -9999.9),
        ([*READINGS, 999, 999, 999], None),
        ([*READINGS, 120_000], None),
        ([*READINGS - 450, -500, -500, -500], None),
        ([5, 10, 20, 99] * 9, None),
    ],
)
def test_which_targets_are_in_doubt(values, code):
    assert doubtful_code(np.array(values, float)) == code


def coded():
    frame = plane(120).eval("target = target + 20").round(2)
    frame.loc[::6, "b"], frame.loc[1::6, "target"] = -200, -200
    return frame


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}], ids=["points", "commas"])
def test_a_file_stops_until_the_user_says_which_it_is(style):
    coded().to_csv("t.csv", index=False, **style)
    with pytest.raises(UserError, match=r"line 3, column 'target'.*data.missing to \[-200\].*to \[\]"):
        _ = DataModule("t.csv").digest
    assert DataModule("t.csv", missing=[]).digest == DataModule(coded()).digest
    by_hand = coded().replace(-200, np.nan).dropna(subset="target")
    assert DataModule("t.csv", missing=[-200]).digest == DataModule(by_hand).digest
    assert (
        DataModule("t.csv", missing={"target": [-200]}).digest
        == DataModule(coded().query("target > 0")).digest
    )


def test_codes_and_words_are_gaps_in_later_rows_too():
    frame = coded().astype({"c": object})
    frame.loc[::5, "c"] = "n.d."
    frame.to_csv("t.csv", index=False)
    with pytest.raises(UserError, match=r"'n.d.' is not a number.*data.missing"):
        _ = DataModule("t.csv").digest
    model = uqhole.load(fitted("t.csv", LINEAR, {"data.missing": [-200, "n.d."]}).folder)
    found = model.predict([{"a": 1, "b": -200, "c": "n.d."}, {"a": 1, "b": None, "c": None}])["prediction"]
    assert found[0] == found[1] == pytest.approx(22, abs=0.5)


def test_it_is_refused_where_it_cannot_apply():
    with pytest.raises(UserError, match="no column 'd'"):
        _ = DataModule(coded(), missing={"d": [0]}).digest
    with pytest.raises(UserError, match="applies to tables"):
        _ = DataModule((np.ones((9, 2)), np.arange(9)), missing=[0]).digest
