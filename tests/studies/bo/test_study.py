import json
import sys
from pathlib import Path

import pytest

import uqhole
from tests.studies.bo.studies import NEAREST, write_study
from tests.studies.sweep.sweeps import results
from uqhole.cli import main
from uqhole.config.recipes import recipes_folder
from uqhole.config.yaml_text import read_yaml
from uqhole.studies.bo.spec import Study
from uqhole.studies.bo.study import plan


def finished():
    return {path: path.stat().st_mtime_ns for path in Path("out/runs").iterdir()}


@pytest.mark.draws
def test_a_study_stores_its_table_findings_and_report(capsys):
    named = NEAREST | {"name": "=<b>$x$"}
    keys = {
        "recalibrate": [False, True],
        "scales": [0.1, 1],
        "acquisitions": ["ei", {"name": "ei", "xi": 0.5}],
    }
    assert main(write_study(surrogates=[named, "random"], seeds=[0, 1], **keys)) == 0
    table = results()
    assert len(table) == 32 and set(table["acquisition"]) == {"ei", "ei xi=0.5"}
    trace = json.loads(Path("out/runs", table["run"][0] + ".json").read_text())
    assert table["total_regret"][0] == pytest.approx(sum(trace["regret"])) and len(trace["regret"]) == 5
    assert table["expected_error"][0] == pytest.approx(0.15826 / 100, rel=1e-4)
    assert "noise floor" in " ".join(capsys.readouterr().out.split())

    page = Path("out/report.html").read_text()
    assert page.count("<img") == 5 and "=&lt;b&gt;$x$" in page and "<b>" not in page
    Path("out/report.html").unlink()
    assert uqhole.write_report("out").read_text() == page


def test_a_study_does_only_what_is_missing_and_its_config_repeats_it():
    assert main(write_study()) == 0
    kept = finished()
    damaged, _ = kept.popitem()
    damaged.write_text("{")
    assert main(write_study(seeds=[0, 1])) == 0
    assert kept.items() < finished().items() and len(finished()) == 4
    kept = finished()
    assert len(uqhole.bo_study("out/config.yaml", out="out").results) == 4 and finished() == kept


@pytest.mark.parametrize("others", [[], ["random"]])
def test_a_failed_run_is_recorded_and_the_others_go_on(others):
    assert main(write_study(surrogates=[NEAREST | {"init_args": {"breaks_at": 12}}, *others])) == 1
    assert results()["status"].tolist() == ["failed", *["done"] * len(others)]
    assert "Nearest predicted NaN" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"step": 3}, "Did you mean 'steps'"),
        ({"problems": ["Akley"]}, "Did you mean 'Ackley'"),
        ({"problems": ["Ackley"]}, "needs a dim"),
        ({"problems": [{"name": "Leon", "dim": 3}]}, "needs a dim from [2]"),
        ({"problems": ["Leon", {"name": "leon"}]}, "'Leon 2D' twice"),
        ({"problems": [{"function": "math.sqrt"}]}, "needs bounds"),
        ({"problems": [{"function": "os.getcwd", "bounds": [[0, 1]]}]}, "must take one point"),
        ({"problems": [{"table": "gone.csv", "target": "y"}]}, "There is no table"),
        ({"problems": None}, "problems must be a list"),
        ({"surrogates": ["forrest"]}, "Did you mean 'forest'"),
        ({"surrogates": ["MLP"]}, "MLP is not a surrogate"),
        ({"surrogates": [{"class_path": "uqhole.MLP"}]}, "subclass of uqhole.Surrogate"),
        ({"surrogates": [{"name": "forest", "init_args": {"tree": 5}}]}, "It takes trees, depth"),
        ({"surrogates": [{"name": "ensemble", "init_args": {"members": 1}}]}, "members must be"),
        ({"acquisitions": [{"name": "ei", "beta": 1}]}, "It takes xi"),
        ({"scales": [0]}, "scales must be positive"),
        ({"recalibrate": "maybe"}, "recalibrate must be"),
        ({"recalibrate": True, "initial": 3}, "Raise initial"),
        ({"steps": 500}, "Lower steps"),
        ({"seeds": list(range(400)), "scales": list(range(1, 400))}, "the limit is 100,000"),
    ],
)
def test_a_mistake_is_explained_before_anything_runs(keys, message, refusal):
    assert message in refusal(*write_study(**keys))
    assert not Path("out").exists()


def test_it_writes_over_nothing_else(refusal):
    Path("out/runs").mkdir(parents=True)
    Path("out/config.yaml").write_text("mine: 1")
    assert "config.yaml, which uqhole did not write" in refusal(*write_study())


def test_without_botorch_the_command_says_how_to_get_it(monkeypatch, refusal):
    monkeypatch.delitem(sys.modules, "uqhole.studies.bo.surrogates.gp", raising=False)
    monkeypatch.setitem(sys.modules, "botorch.models", None)
    assert "pip install '.[bo]'" in refusal("bo")


@pytest.mark.parametrize(
    "recipe",
    sorted([*recipes_folder().glob("bo/*.yaml"), *recipes_folder().glob("paper/bo_*.yaml")]),
    ids=lambda path: path.stem,
)
def test_every_shipped_study_plans(recipe, request, monkeypatch):
    if "mnist" in recipe.name:
        monkeypatch.setenv("UQHOLE_DATA", str(request.getfixturevalue("real_data")))
    assert len(plan(Study.of(read_yaml(recipe)))) >= 10
