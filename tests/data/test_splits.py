"""Rows are split as the model will be used."""

import numpy as np
import pandas as pd
import pytest
import torch

import uqhole
from tests.helpers import LINEAR, fitted, plane
from uqhole import DataModule
from uqhole.core.cycles import cycles_in, recurring

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
MIXED = np.random.default_rng(0).permutation(400)
DAYS = pd.Timestamp("2020-01-06") + pd.to_timedelta(MIXED // 2 * 5, "D")


def parts(frame, **options):
    data = DataModule(frame, **options)
    return [frame.iloc[part.index] for part in (data.training.train, data.training.val, data.testing["test"])]


def are_in_order(sets, column):
    return sets[0][column].max() < sets[1][column].min() and sets[1][column].max() < sets[2][column].min()


def are_apart(sets, column):
    return sum(part[column].nunique() for part in sets) == pd.concat(sets)[column].nunique()


def test_dated_rows_are_split_by_time_unless_the_user_says():
    frame = plane().assign(day=DAYS, year=MIXED // 20)
    assert are_in_order(sets := parts(frame), "day") and list(map(len, sets)) == [288, 32, 80]
    assert not are_in_order(parts(frame, split="random"), "day")
    assert not are_in_order(parts(frame.rename(columns={"day": "born"})), "born")
    assert are_in_order(parts(frame.drop(columns="day"), time="year"), "year")
    assert DataModule(frame.drop(columns="day"), time="year").description.shape == (3,)


@pytest.mark.parametrize("title", ["patient_id", "Subject", "deviceId"])
def test_an_identifier_that_repeats_is_a_group_in_a_file_and_in_a_frame(title):
    frame = plane().assign(**{title: [f"P{n}" for n in MIXED // 5]})
    assert are_apart(parts(frame), title) and not are_apart(parts(frame, split="random"), title)
    frame.to_csv("visits.csv", index=False)
    from_file, from_frame = (fitted(data, LINEAR) for data in ("visits.csv", frame))
    assert (
        from_file.scores["index"].tolist()
        == from_frame.scores["index"].tolist()
        == sorted(parts(frame)[2].index)
    )
    (stored,) = from_frame.folder.glob("data/*/train.parquet")
    assert not {*pd.read_parquet(stored)[title]} & {*frame[title]}
    assert len(uqhole.load(from_file.folder).predict(plane(3))) == 3


@pytest.mark.parametrize("groups", [MIXED // 6, MIXED % 40], ids=["in turn", "side by side"])
def test_groups_and_times_are_both_respected(groups):
    sets = parts(plane().assign(day=DAYS, user_id=groups))
    assert are_apart(sets, "user_id")
    assert sets[0]["day"].max() < sets[1]["day"].min() and sets[1]["day"].max() < sets[2]["day"].min()
    assert len(sets[0]) > 80 and len(sets[2]) > 25


def test_a_rule_that_cannot_be_kept_is_refused():
    for options, message in (
        ({"time": "when"}, "no column 'when'"),
        ({"split": "group"}, "no identifier"),
    ):
        with pytest.raises(uqhole.UserError, match=message):
            parts(plane(), **options)
    with pytest.raises(uqhole.UserError, match="no column of dates"):
        _ = DataModule("digits", split="time").training
    with pytest.raises(uqhole.UserError, match="Remove one"):
        DataModule(plane(), group="a", split="random")


def test_a_date_is_what_recurs_and_later_ones_are_familiar():
    times = pd.date_range("2024-01-01", periods=900, freq="101min")
    frame = plane(900, noise=0.1).assign(when=times)
    y = frame.pop("target") + 3 * (times.dayofweek >= 5) + np.sin(2 * np.pi * times.hour / 24)
    model = uqhole.Regressor().fit(frame, y)
    later = frame.assign(when=times + pd.Timedelta(weeks=500))
    np.testing.assert_allclose(model.predict(later), model.predict(frame), atol=1e-3)
    assert model.score(later, y) > 0.97 and model.model_.predict(later)["flagged"].mean() < 0.08


def test_a_cycle_must_have_come_round():
    days = torch.arange(19723.0, 19723 + 800, dtype=torch.float64)  # from Monday 2024-01-01
    assert [cycles_in(part)["names"] for part in (days, days[:300], days[:6])] == [
        ["weekday", "season"],
        ["weekday"],
        [],
    ]
    assert cycles_in(torch.cat([days[:300], days[:3] - 400]))["names"] == ["weekday"]
    assert (recurring(days[:7], cycles_in(days[:300]))[:, 2] > 0).tolist() == [False] * 5 + [True] * 2


def test_rows_are_held_out_by_a_column():
    frame = plane().assign(site=np.array(["a", "B", "c", "d"])[MIXED % 4])
    for option, name, held in (
        ({"site": ["B"]}, "category", frame["site"] == "B"),
        ({"a": 1}, "region", frame["a"] >= 1),
    ):
        data = DataModule(frame, ood_rows=option)
        assert (
            held[data.testing[f"held_out_{name}"].index.numpy()].all()
            and not held[data.training.train.index.numpy()].any()
        )
