"""Rows that give each other away stay together. With coin tosses for labels, a leak shows as accuracy."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier

import uqhole
from uqhole.data.module import DataModule
from uqhole.errors import UserError, UserNotice, collecting

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.errors.UserNotice")


def machines(noise=0.02, seed=0, count=150, each=4):
    random = np.random.default_rng(seed)
    which = random.permutation(np.arange(count).repeat(each))
    readings = random.normal(size=(count, 4))[which] + noise * random.normal(size=(len(which), 4))
    return pd.DataFrame(readings, columns=list("abcd")).assign(
        serial=which, y=random.integers(0, 2, count)[which]
    )


def readings():
    random = np.random.default_rng(0)
    walk = pd.DataFrame(random.normal(size=(2400, 4)).cumsum(0), columns=list("abcd"))
    return walk.assign(y=random.integers(0, 2, 300).repeat(8))


def shops(count):
    random = np.random.default_rng(0)
    shop, x = random.integers(0, count, 600), random.normal(size=600)
    frame = pd.DataFrame({"x": x, "square": x**2, "noise": random.normal(size=600)})
    sales = 2 * random.normal(size=count)[shop] + np.sin(3 * x) + 0.3 * random.normal(size=600)
    return frame.assign(shop=[f"s{n}" for n in shop], area=random.random(count)[shop], y=sales)


def table(frame, **options):
    return DataModule(frame, target="y", seed=0, **options)


def array(frame, **options):
    return DataModule((frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()), seed=0, **options)


def accuracy(data):
    train, test = data.training.train, data.testing["test"]
    forest = ExtraTreesClassifier(15, max_features=None, random_state=0).fit(train.inputs, train.labels)
    return forest.score(test.inputs, test.labels)


TOSSES = {
    "number": (machines(0.3), "share a value of column"),
    "number alone": (
        machines(100)[["a", "serial", "y"]].assign(a=np.arange(600) % 7),
        "share a value of column",
    ),
    "copies": (machines().drop(columns="serial"), "near copies"),
    "series": (readings(), "follow each other"),
}


@pytest.mark.parametrize("form", [table, array])
@pytest.mark.parametrize("kind", TOSSES)
def test_coin_tosses_score_near_chance_unless_a_random_split_is_asked_for(kind, form):
    frame, words = TOSSES[kind]
    with pytest.warns(UserNotice, match=f"{words}.*data.split to random"):
        assert accuracy(form(frame)) < 0.65
    assert accuracy(form(frame, split="random")) > 0.75


@pytest.mark.parametrize("spelt", [int, "M{}".format, lambda n: f"M{n // 3}" if n < 30 else f"M{n}"])
def test_an_identifier_is_no_input_whatever_its_name_or_the_order(spelt):
    frame = machines(0.3)
    frame["serial"] = frame["serial"].map(spelt)
    for ordered in (frame, frame.sort_values("y"), frame.sort_values("serial")):
        columns = table(ordered).preparation.columns
        assert (columns.group, columns.inputs, columns.spellings) == ("serial", list("abcd"), {})


@pytest.mark.parametrize("title", ["serial", "machine_id", None])
@pytest.mark.parametrize("count", [8, 15, 20])
def test_no_machine_of_a_few_is_on_two_sides(count, title):
    frame = machines(count=count, each=30)
    serials = frame.pop("serial").to_numpy()
    frame["y"] = serials % 2
    data = table(frame.assign(**{title: [f"M{n}" for n in serials]}) if title else frame)
    assert data.preparation.columns.inputs == list("abcd")
    assert not {*serials[data.training.train.rows]} & {*serials[data.testing["test"].rows]}


def test_machines_that_are_too_few_to_split_by_are_reported():
    frame = machines(seed=1, count=6, each=30)
    with pytest.warns(UserNotice, match="6 groups .* too few to split by"):
        assert table(frame.assign(y=frame["serial"] % 2)).splits.rule == "random"


@pytest.mark.parametrize("kind", ["fixed", "spread", "band"])
def test_a_few_regions_stay_an_input_although_they_decide_the_label(kind):
    random = np.random.default_rng(0)
    region, centres = random.integers(0, 10, 600), random.normal(size=(10, 2))
    where = {
        "fixed": np.c_[centres[region], random.normal(size=600)],
        "spread": np.c_[centres[region] + 0.02 * random.normal(size=(600, 2)), random.normal(size=(600, 2))],
        "band": region[:, None] + random.random((600, 1)),
    }
    data = table(pd.DataFrame(where[kind]).add_prefix("x").assign(region=region.astype(str), y=region % 2))
    assert data.splits.rule == "random" and "region" in data.preparation.columns.inputs


def test_near_copies_that_are_stretches_of_a_series_are_split_by_order():
    random = np.random.default_rng(0)
    frame = machines(count=200, each=6).sort_values("serial")
    serials = frame.pop("serial").to_numpy()
    assert table(frame).splits.rule == "group"
    walk = random.normal(size=(200, 5)).cumsum(0)[serials]
    frame[list("abcd")] = walk[:, :4] + 0.02 * random.normal(size=(1200, 4))
    frame["y"] = walk[:, 4] + 0.5 * walk[:, 4].std() * random.normal(size=200)[serials]
    assert table(frame).splits.rule == "time"


def test_a_series_is_found_although_no_target_repeats():
    assert (
        table(readings().assign(y=np.random.default_rng(1).normal(size=2400).cumsum())).splits.rule == "time"
    )


@pytest.mark.parametrize("form", [table, array])
def test_a_split_by_time_takes_the_files_order_where_there_is_no_date(form):
    with pytest.warns(UserNotice, match="last rows are held out"):
        assert form(machines(), split="time").testing["test"].rows.tolist() == list(range(480, 600))


def test_a_quantity_that_rows_share_stays_an_input():
    frame = machines(100)
    frame["serial"] = np.random.default_rng(1).random(150)[frame["serial"]]
    data = table(frame[["serial", "y"]].assign(twin=frame["serial"] + 1e-4 * frame["a"] / 100))
    assert data.splits.rule == "group" and "serial" in data.preparation.columns.inputs


@pytest.mark.parametrize("key", [[], ["y"], ["x"], ["shop"], ["shop", "x"], ["area"]])
@pytest.mark.parametrize("count", [6, 30])
def test_a_shop_stays_an_input_and_a_sorted_table_is_no_series(count, key):
    data = table(shops(count).sort_values(key))
    assert data.splits.rule == "random" and "shop" in data.preparation.columns.inputs


def test_tight_classes_are_no_groups():
    frame = machines()
    assert table(frame.assign(y=frame.pop("serial") // 2).astype({"y": str})).splits.rule == "random"


def test_a_series_with_a_late_class_is_split_in_blocks():
    frame = readings()
    frame.loc[1800:, "y"] += 2
    data = table(frame)
    assert data.splits.rule == "group" and len(np.unique(data.training.train.labels)) == 4


def test_the_users_own_group_wins():
    frame = machines().assign(site=np.arange(600) % 10)
    with collecting([]) as notices:
        columns = table(frame, group="site").preparation.columns
    assert columns.group == "site" and "serial" in columns.inputs and not notices


@pytest.mark.parametrize("option", ["test", "val"])
@pytest.mark.parametrize("title", ["serial", "patient_id", None])
def test_a_file_that_shares_a_group_is_refused(option, title):
    whole = machines()
    frame = whole.rename(columns={"serial": title}) if title else whole.drop(columns="serial")
    with pytest.raises(UserError, match=r"share.* groups"):
        _ = (data := table(frame[:500], **{option: frame[500:]})).training, data.testing
    data = table(frame[whole["serial"] < 120], **{option: frame[whole["serial"] >= 120]})
    assert len(data.testing["test"] if option == "test" else data.training.val) == 120


@pytest.mark.parametrize("form", [table, array])
@pytest.mark.parametrize("kind", ["number", "copies", "series"])
@pytest.mark.parametrize("split", [None, "random"])
def test_a_checkpoint_keeps_the_split_that_it_was_trained_with(form, kind, split):
    first, again = form(TOSSES[kind][0], split=split), form(TOSSES[kind][0])
    state = first.state_dict()
    if split:  # as before the evidence was looked for
        del state["provenance"]["dependence"]
    again.restore(state, trains=True)
    assert again.testing["test"].rows.equal(first.testing["test"].rows)
    assert again.training.train.inputs.equal(first.training.train.inputs)


def test_a_frames_identifier_reaches_the_run_as_codes(tmp_path):
    frame = machines(0.15)
    frame = frame.assign(serial=frame["serial"].map("M{}".format)).groupby("serial").head(2)
    options = {"model": "GaussianProcess", "data.dataset": frame, "data.target": "y"}
    with pytest.raises(UserError, match="share the groups"):
        uqhole.fit(options | {"data.test": frame[:9]}, out=tmp_path / "refused")
    with pytest.warns(UserNotice, match="share a value of column 'serial'"):
        uqhole.fit(options, out=tmp_path / "run")
    (written,) = (tmp_path / "run" / "data").rglob("*.parquet")
    assert not {*pd.read_parquet(written)["serial"]} & {*frame["serial"]}
