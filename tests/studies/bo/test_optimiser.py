import json
import math
from pathlib import Path

import numpy as np
import pytest

from tests.studies.bo.studies import NEAREST, SURROGATES
from uqhole import Choice, Integer, Optimiser, Real, UserError, UserNotice

SPACE = {
    "rate": Real(1e-5, 1, log=True),
    "shift": Real(-1, 1),
    "width": Integer(1, 200, log=True),
    "act": Choice(["relu", None, 3]),
}
FOREST = SURROGATES["forest"]


def loss(point):
    return (math.log10(point["rate"]) + 2) ** 2 / 4 + point["shift"] ** 2 + (point["act"] is not None)


def advance(optimiser, steps, objective=loss):
    for _ in range(steps):
        point = optimiser.ask()
        optimiser.tell(point, objective(point))
    return optimiser


@pytest.mark.parametrize("sign", [1, -1])
def test_its_choices_beat_its_random_start(surrogate, sign):
    optimiser = Optimiser(SPACE, surrogate, {"name": "ucb", "beta": 0.25}, maximise=sign < 0, initial=50)
    values = [sign * value for _, value in advance(optimiser, 56, lambda x: sign * loss(x)).history]
    assert np.median(values[50:]) < np.quantile(values[:50], 0.3)
    assert sign * optimiser.best[1] == min(values)


def test_random_points_fill_each_scale_evenly():
    space = SPACE | {"width": Integer(1, 3)}
    points = [point for point, _ in advance(Optimiser(space, "random", initial=200), 200).history]
    assert np.median([math.log10(point["rate"]) for point in points]) == pytest.approx(-2.5, abs=0.5)
    assert np.bincount([point["width"] for point in points]) == pytest.approx([0, 67, 67, 67], abs=20)
    assert {type(point["width"]) for point in points} == {int}


def test_a_restart_between_ask_and_tell_changes_nothing():
    unbroken = advance(Optimiser(SPACE, FOREST, initial=4, seed=3), 8)
    advance(Optimiser(SPACE, FOREST, initial=4, seed=3, path="deep/state.json"), 5).ask()
    assert advance(Optimiser.load("deep/state.json"), 3).history == unbroken.history


@pytest.mark.parametrize("failure", [None, math.nan, math.inf])
def test_failures_are_kept_and_avoided(failure):
    optimiser = Optimiser({"x": Real(0, 1)}, path="state.json")
    advance(optimiser, 20, lambda point: failure if point["x"] > 0.5 else (point["x"] - 0.3) ** 2)
    values = [entry["value"] for entry in json.loads(Path("state.json").read_text())["history"]]
    assert len(values) == 20 and None in values[:10] and values[10:].count(None) <= 1
    assert optimiser.best[0]["x"] == pytest.approx(0.3, abs=0.02)


def test_it_goes_on_when_all_fails_or_the_space_is_used_up():
    optimiser = advance(Optimiser(SPACE, FOREST, initial=2), 5, lambda _: None)
    assert optimiser.best is None and len(optimiser.history) == 5
    small = advance(Optimiser({"n": Integer(1, 4)}, initial=2), 6, lambda _: 1)
    assert sorted(point["n"] for point, _ in small.history[:4]) == [1, 2, 3, 4]
    with pytest.warns(UserNotice, match="A random point"):
        advance(Optimiser(SPACE, NEAREST | {"init_args": {"breaks_at": 2}}, initial=2), 3)


def test_two_optimisers_on_one_file_lose_nothing():
    first, second = (Optimiser(SPACE, FOREST, initial=2, path="state.json") for _ in range(2))
    advance(first, 3)
    mine, theirs = first.ask(), second.ask()
    first.tell(mine, 1)
    second.tell(theirs, np.float32(2))
    assert mine != theirs and Optimiser.load("state.json").history[3:] == [(mine, 1), (theirs, 2)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Real(1, 1), "low below high"),
        (lambda: Real(0, 1, log=True), "above 0"),
        (lambda: Integer(0.5, 3), "whole numbers"),
        (lambda: Choice([print]), "can be saved"),
        (lambda: Optimiser({"x": (0, 1)}), "must map names"),
        (lambda: Optimiser({"x": Real(0, 1)}).tell({"y": 0}, 1), "dictionary of x"),
        (lambda: Optimiser({"x": Real(0, 1)}).tell({"x": 2}, 1), "from 0.0 to 1.0"),
        (lambda: Optimiser({"x": Real(0, 1)}).tell({"x": 1}, "good"), "must be a number"),
        (lambda: Optimiser({"x": Real(0, 1)}, path="state.json"), "another space"),
        (lambda: Optimiser(SPACE, path="other.json"), "not an optimiser's state"),
        (lambda: Optimiser.load("gone.json"), "cannot be read"),
    ],
)
def test_a_mistake_is_explained_and_harms_no_file(mistake, message):
    advance(Optimiser(SPACE, FOREST, path="state.json"), 1)
    Path("other.json").write_text('{"format": 1}')
    before = {path: path.read_bytes() for path in Path().glob("*.json")}
    with pytest.raises(UserError, match=message):
        mistake()
    assert {path: path.read_bytes() for path in Path().glob("*.json")} == before


def test_one_wild_value_does_not_blind_the_search():
    optimiser = Optimiser({name: Real(0, 1) for name in "xyz"}, initial=6)
    optimiser.tell({"x": 0.95, "y": 0.05, "z": 0.95}, 1000)
    for _ in range(20):
        point = optimiser.ask()
        optimiser.tell(point, (point["x"] - 0.3) ** 2 + (point["y"] - 0.6) ** 2 + (point["z"] - 0.4) ** 2)
    assert optimiser.best[1] < 0.005 and optimiser.history[0][1] == 1000


@pytest.mark.parametrize("digits", [0, 1, 3])
def test_telling_a_rounded_point_answers_the_one_that_was_asked(digits):
    asked = []
    for _ in range(5):
        optimiser = Optimiser({"heat": Real(0, 2), "rate": Real(0, 1)}, path="search.json")
        asked.append(tuple((point := optimiser.ask()).values()))
        optimiser.tell({name: round(value, digits) for name, value in point.items()}, 1.0)
    assert len(set(asked)) == 5
