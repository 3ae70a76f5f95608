from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from tests.helpers import LINEAR, served
from uqhole import DataModule, UserError

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


def read(trained, later, **options):
    """The UTC time that a later file's cell is read as, through a stored state."""
    frames = [
        pd.DataFrame({"when": cells, "target": 0.5}) for cells in (pd.Series(trained).repeat(5), [later])
    ]
    state = DataModule(frames[0], **options).state_dict()
    data = DataModule(frames[0], predict=frames[1])
    data.load_state_dict(state)
    days = data.predict_dataloader()[0].examples.inputs.item()
    return str(pd.Timestamp(round(86400 * days), unit="s"))


BERLIN = pd.to_datetime(["2024-01-05 10:00", "2024-01-06 10:00"]).tz_localize("Europe/Berlin")


@pytest.mark.parametrize(
    ("trained", "later", "utc"),
    [
        (BERLIN, "2024-01-07 12:00", "2024-01-07 11:00:00"),
        (BERLIN, datetime(2024, 7, 7, 12), "2024-07-07 10:00:00"),
        (BERLIN, "2024-07-07T12:00:00Z", "2024-07-07 12:00:00"),
        (["2024-01-05 10:00+09:00", "2024-01-06 10:00+09:00"], "2024-01-07 12:00", "2024-01-07 03:00:00"),
        (BERLIN, "2024-01-07 12:00 UTC+3", "2024-01-07 09:00:00"),
        (BERLIN, "7 Jan 2024 12:00 GMT-05:30", "2024-01-07 17:30:00"),
        (["10:00 UTC", "11:00 UTC"], "12:00 UTC+3", "1970-01-01 09:00:00"),
        (["25/03/24", "26/03/24"], "25/03/31", "2031-03-25 00:00:00"),
        (["1950-03-25", "1970-03-25"], "25-Mar-65", "1965-03-25 00:00:00"),
    ],
)
def test_a_later_time_is_read_as_the_training_files_were(trained, later, utc):
    assert read(trained, later) == utc


def test_a_two_digit_year_asks_for_its_century_and_the_answer_is_stored():
    with pytest.raises(UserError, match=r"'25/03/65' does not say its century\. Set data\.first_year"):
        read(["25/03/65", "25/03/05"], "25/03/65")
    assert read(["25/03/65", "25/03/05"], "25/03/29", first_year=1930).startswith("2029")
    assert read(["25/03/65", "25/03/05"], "25/03/30", first_year=1930).startswith("1930")


@pytest.mark.parametrize(
    ("trained", "later", "message"),
    [
        (["2024-01-05 10:00+01:00", "2024-07-05 10:00+02:00"], "2024-03-01 12:00", "has no time zone"),
        (["2024-01-05 10:00", "2024-07-05 10:00"], "2024-03-01 12:00+09:00", "has a time zone"),
    ],
)
def test_a_zone_that_nothing_tells_is_refused(trained, later, message):
    with pytest.raises(UserError, match=message):
        read(trained, later)


def test_a_frames_zone_outlives_its_copy_in_the_result_folder():
    hours = pd.Series(range(0, 480)) / 2
    times = pd.Timestamp("2024-03-01", tz="Asia/Tokyo") + pd.to_timedelta(hours, "h")
    model = served(pd.DataFrame({"time": times, "target": hours % 24}), {"model": "GaussianProcess"})
    assert model.predict({"time": "2024-04-01 12:00"})["prediction"][0] == pytest.approx(12, abs=1)


def test_a_date_in_which_nothing_recurs_gives_a_trend_and_no_classes():
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(range(60), "min")
    with pytest.raises(UserError, match="no hour, weekday or season"):
        served(pd.DataFrame({"time": times, "target": ["a", "b"] * 30}), {"model": "GaussianProcess"})
    model = served(pd.DataFrame({"time": times, "target": np.arange(60) / 7}), LINEAR)
    assert model.predict({"time": "2024-03-01 01:10"})["prediction"][0] == pytest.approx(10, abs=0.1)
