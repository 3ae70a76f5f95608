from pathlib import Path

import pytest

from tests.helpers import SMALL, write_images
from tests.studies.sweep.sweeps import write_sweep
from uqhole.cli import main
from uqhole.config.recipes import recipes_folder
from uqhole.config.settings import flatten
from uqhole.studies.sweep.plan import plan
from uqhole.studies.sweep.spec import Sweep


def key(settings):
    (cell,) = plan(Sweep.of({"base": SMALL | settings}))
    return cell.key


def test_overrides_apply_class_first_over_a_base_beside_the_file():
    Path("sub").mkdir()
    Path("sub/base.yaml").write_text("model: {members: 3, backbone: {hidden: [5]}}")
    Path("sub/sweep.yaml").write_text(
        "base: base.yaml\nvariants: {a: null, b: {model.samples: 7, model: MCDropout}}\n"
        "grid: {model.optimizer.lr: [1e-3, 1e-2]}\nseeds: [4, 5]"
    )
    cells = plan(Sweep.read(Path("sub/sweep.yaml")))
    assert len({cell.key for cell in cells}) == 8
    expected = {
        "model.samples": 7,
        "model.backbone.hidden": [5],
        "model.optimizer.lr": 0.01,
        "seed_everything": 5,
    }
    assert expected.items() <= flatten(cells[-1].config.plain()).items()
    assert flatten(cells[0].config.plain())["model.members"] == 3


def test_a_key_follows_what_decides_the_result_and_nothing_else():
    assert key({}) == key(
        {"model.members": 10, "data.root": "elsewhere", "trainer.enable_progress_bar": True}
    )
    changes = [
        {},
        {"model.members": 9},
        {"seed_everything": 1},
        {"trainer.max_epochs": 4},
        {"data.test_size": 50},
    ]
    assert len(set(map(key, changes))) == len(changes)


def test_a_key_follows_the_datas_content_and_a_plugins_source(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("my_net.py").write_text("from uqhole import MLP\nclass Net(MLP): pass\n")
    settings = {"data.ood": [write_images("odd.mat")], "model.backbone": "my_net.Net"}
    keys = [key(settings)]
    write_images("odd.mat")
    assert key(settings) == keys[0]
    write_images("odd.mat", seed=1)
    keys.append(key(settings))
    Path("my_net.py").write_text("from uqhole import MLP\nclass Net(MLP): changed = True\n")
    assert len({*keys, key(settings)}) == 3


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (
            {"grid": {"data.train_size": [24, 99999]}},
            "data.train_size = 99999: data.train_size is 99999, but",
        ),
        ({"grid": {"model.optimizer.lr": [0.1, -1]}}, "Invalid learning rate"),
        ({"grid": {"trainer.accelerator": ["cpu", "abacus"]}}, "abacus"),
        ({"grid": {"model.member": [1]}}, "Did you mean 'members'"),
        ({"grid": {"data.train_size": 50}}, "must be a list"),
        ({"grid": {"data.train_size": [50, 50]}}, "has a value twice"),
        ({"grid": {"seed_everything": [1]}}, "listed under `seeds`"),
        ({"variants": {"ok": {}, "bad": {"model": "MCDropout", "model.dropout": 2}}}, "In variant 'bad'"),
        ({"variants": ["a"]}, "variants must map"),
        ({"variants": {"a": {"out": "x"}}}, "out cannot be set"),
        ({"seeds": 3}, "seeds must be a list"),
        ({"seeds": [0.5]}, "whole numbers"),
        ({"seed": [0]}, "Did you mean 'seeds'"),
        ({"grid": {f"data.{name}": list(range(50)) for name in "abcdef"}}, "the limit is 100,000"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(refusal, keys, expected):
    assert expected in refusal(*write_sweep(**keys))
    assert not Path("out").exists()


def test_a_dry_run_lists_cells_and_costs_and_writes_nothing(capsys):
    assert main([*write_sweep(seeds=[0, 1]), "--dry_run", "--trainer.max_epochs", "100000"]) == 0
    *cells, total = capsys.readouterr().out.splitlines()
    assert len(cells) == 8
    assert "min  base, data.train_size=48, model.backbone.hidden=[9], seed 1" in cells[-1]
    assert total.startswith("8 cells, 8 to run")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "recipe", sorted(recipes_folder().glob("[spr]*/[!b]*.yaml")), ids=lambda p: p.parent.name + p.stem
)
def test_each_shipped_sweep_plans(recipe):
    """On digits, at its first model and one size: the rest differ only in numbers."""
    sweep = Sweep.read(recipe, [{"data.dataset": "digits", "data.ood": []}])
    grid = {option: values[:1] for option, values in sweep.grid.items()} | {"data.train_size": [50]}
    grid.pop("data.dataset", None)
    assert len(plan(Sweep(sweep.base, sweep.variants, grid, [0]))) == len(sweep.variants)


def test_an_edit_to_what_a_plugin_imports_changes_its_cells(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("parts").mkdir()
    files = {
        "imported_net.py": "from tests.plugins import Affine\nimport parts.first\nclass Net(Affine): pass",
        "parts/__init__.py": "",
        "parts/first.py": "def later():\n    from . import second",
        "parts/second.py": "GAIN = 1",
        "parts/unused.py": "",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    keys = [key({"model.backbone": "imported_net.Net"})]
    for name in ("unused", "second"):
        Path(f"parts/{name}.py").write_text("GAIN = 2")
        keys.append(key({"model.backbone": "imported_net.Net"}))
    assert keys[0] == keys[1] != keys[2]
