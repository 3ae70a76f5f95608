import numpy as np
import pandas as pd
import pytest

from tests.data.test_dependence import machines as repeated_machines
from tests.studies.check.tables import machines, summarised
from uqhole.runs.configured import resolve
from uqhole.runs.run import build_data
from uqhole.studies.check.answer import about_data

ROWS = np.arange(400)
MIXED = np.random.default_rng(0).permutation(400)


def count_columns(data):
    return build_data(resolve([data.settings])).scaling.raw_shape[0]


@pytest.mark.parametrize(
    ("title", "values", "kept"),
    [
        ("number", ROWS * 7, True),
        ("number", MIXED + 1000, False),
        ("customer_id", MIXED * 977, False),
        ("code", [f"{n:05d}" for n in MIXED], False),
        ("remark", [f"crew {n}" for n in MIXED % 300], False),
        ("ticket", [f"A/{n}" if n % 4 == 0 else str(n * 31) for n in MIXED], False),
        ("blank", np.nan, False),
        ("price", MIXED * 977, True),
        ("site_id", MIXED % 5, True),
        ("town", [f"town {n}" for n in MIXED % 40], True),
        ("children", np.array(["0", "1", "2", "3+"])[MIXED % 4], True),
        ("day", pd.Timestamp("2024-01-01") + pd.to_timedelta(MIXED, "D"), True),
    ],
)
def test_identifiers_are_left_out_and_named(title, values, kept):
    data = summarised(machines().assign(**{title: values}))
    assert count_columns(data) == 3 + kept
    assert any(f"{title!r} is left out" in said for said in data.assumptions) != kept


def test_a_column_that_the_user_gave_a_role_keeps_it():
    data = summarised(machines().assign(number=ROWS), numeric=["number"], ignore=["age"])
    assert data.settings["data.ignore"] == ["age"] and count_columns(data) == 3


def test_gaps_are_named_and_unlabelled_rows_left_out():
    frame = machines()
    frame.loc[:9, "state"], frame.loc[20:40, "hum"] = None, np.nan
    data = summarised(frame)
    assert data.examples == 390 and "Gaps in 'hum' are filled with the training median." in data.assumptions


@pytest.mark.parametrize(
    ("target", "measure"),
    [(MIXED * 3, "r2"), (MIXED % 4, "accuracy"), (MIXED % 26, "accuracy"), (np.sqrt(MIXED * 3) // 1, "r2")],
)
def test_whole_numbers_are_read_one_way_and_the_other_is_offered(target, measure):
    data = summarised(machines().assign(state=target))
    assert data.measure == measure and any("data.task" in said for said in data.assumptions)


@pytest.mark.parametrize(("faulty", "weighted"), [(0.4, False), (0.08, True), (0.015, False)])
def test_rare_classes_are_weighted_if_they_can_be_learnt(faulty, weighted):
    assert summarised(machines(faulty=faulty)).weighted == weighted


def test_no_seed_trains_or_validates_on_a_row_that_tests_or_calibrates():
    settings = (data := summarised(machines())).settings
    calibrating = set(build_data(resolve([settings, data.final])).training.val.rows.tolist())
    assert len(calibrating) == 48
    first, *others = (build_data(resolve([settings, {"seed_everything": seed}])) for seed in range(3))
    tested = set(first.testing["test"].rows.tolist())
    for data in others:
        assert set(data.training.val.rows.tolist()) != set(first.training.val.rows.tolist())
        seen = {*data.training.train.rows.tolist(), *data.training.val.rows.tolist()}
        assert seen == set(range(400)) - tested - calibrating


def test_columns_that_give_the_target_away_are_named():
    frame = machines()
    assert not summarised(frame).leaks
    assert summarised(frame.assign(code=(frame["state"] == "fine") * 1)).leaks == ["code"]
    assert summarised(frame.assign(state=frame["heat"] + 2 * frame["age"])).leaks == ["age", "heat"]
    assert summarised(frame.assign(state=np.exp(frame["hum"]))).leaks == ["hum"]
    assert not summarised(frame.assign(state=frame["heat"] + 0.1 * np.sin(MIXED))).leaks


def test_real_rows_are_held_out_where_the_data_allows():
    frame = machines().assign(site=np.array(["a", "b", "c", "d"])[MIXED % 4])
    frame["age"] += frame["site"] == "c"
    assert summarised(frame).hold_outs == [{"data.ood_rows": {"site": ["c"]}}]
    assert summarised(frame.assign(state=MIXED % 5)).hold_outs[0] == {"data.ood_rows": {"target": [0, 4]}}
    # The main axis ends deep inside one class.
    assert summarised(machines()).hold_outs != [{"data.ood_region": 0.15}]


def test_held_out_words_stay_words():
    words = ["no", "yes", "null", "007", "a: b"]
    assert resolve([{"data.ood_rows": {"target": words}}]).data["init_args"]["ood_rows"] == {"target": words}
    assert resolve([{"data.ood_rows": {"age": 60.5}}]).data["init_args"]["ood_rows"] == {"age": 60.5}


def test_a_column_or_its_gaps_that_nearly_gives_the_class_is_named():
    frame = machines()
    fine = (frame["state"] == "fine").to_numpy()
    nearly, often = fine ^ (MIXED < 12), fine ^ (MIXED < 80)
    assert summarised(frame.assign(boat=np.where(nearly, MIXED % 15, np.nan))).leaks == ["boat"]
    assert summarised(frame.assign(boat=np.where(nearly, np.array(list("ABC"))[MIXED % 3], ""))).leaks == [
        "boat"
    ]
    assert summarised(frame.assign(paid=nearly, sex=np.where(often, "f", "m"))).leaks == ["paid"]


def test_the_answer_says_why_rows_stay_together():
    said = " ".join(about_data(summarised(repeated_machines().rename(columns={"y": "state"}))))
    assert "with each 'serial' on one side" in said and "data.split to random" in said
