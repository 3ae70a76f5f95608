from pathlib import Path

import pytest
import torch
import yaml

from uqhole.config.parser import instantiate
from uqhole.config.recipes import recipes_folder
from uqhole.config.settings import flatten, from_flags
from uqhole.config.yaml_text import read_yaml
from uqhole.runs.configured import resolve


def resolved(*flags):
    return flatten(resolve(*from_flags(list(flags))).plain())


def test_later_files_win_and_flags_win_wherever_they_stand():
    Path("a.yaml").write_text("trainer: {max_epochs: 1}\ndata: {batch_size: 1, train_size: 11}")
    Path("b.yaml").write_text("trainer.max_epochs: 2\ndata: {init_args: {batch_size: 2}}")
    settings = resolved("--data.batch_size=3", "--config", "a.yaml", "-c", "b.yaml")
    assert [settings[key] for key in ("data.train_size", "trainer.max_epochs", "data.batch_size")] == [
        11,
        2,
        3,
    ]


def test_a_new_class_keeps_shared_options_and_drops_the_rest():
    recipe = str(recipes_folder() / "mnist/ensemble.yaml")
    settings = resolved(
        "-c", recipe, "--model.optimizer.lr", "1e-2", "--model", "MCDropout", "--model.optimizer=SGD"
    )
    assert settings["model"] == "uqhole.MCDropout"
    assert settings["model.backbone.hidden"] == [256, 128]
    assert (settings["model.optimizer"], settings["model.optimizer.lr"]) == ("torch.optim.SGD", 0.01)
    assert "model.members" not in settings
    assert "model.backbone.hidden" not in resolved("-c", recipe, "--model.backbone", "ResNet18")


def test_one_classs_defaults_never_leak_into_another():
    assert resolved("--model.optimizer", "Adadelta")["model.optimizer.lr"] == 1.0
    assert resolved("--model.optimizer.lr", "0.5")["model.optimizer"] == "torch.optim.Adam"


def test_mlp_means_ours_although_torchvision_has_one():
    import torchvision.ops  # noqa: F401

    assert resolved("--model.backbone", "MLP")["model.backbone"] == "uqhole.MLP"


def test_an_entry_point_gives_a_short_name(tmp_path, monkeypatch):
    from uqhole.config.plugins import _short_names, registered

    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text(
        "[uqhole.plugins]\nConv = tests.plugins:ConvNet"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registered.cache_clear()
    _short_names.cache_clear()
    assert resolved("--model.backbone", "Conv")["model.backbone"] == "tests.plugins.ConvNet"


def test_lightnings_own_syntax_for_callbacks_works():
    flags = [
        "--trainer.callbacks+=EarlyStopping",
        "--trainer.callbacks.monitor",
        "val/nll",
        "--model=MCDropout",
    ]
    settings = resolved(*flags)
    assert settings["trainer.callbacks"][0]["init_args"]["monitor"] == "val/nll"
    assert settings["model"] == "uqhole.MCDropout"


def test_a_step_limit_lifts_the_default_epoch_limit():
    assert resolved()["trainer.max_epochs"] == 100
    assert resolved("--trainer.max_steps", "9")["trainer.max_epochs"] is None


@pytest.mark.parametrize(
    "recipe", sorted(recipes_folder().glob("[mc]*/*.yaml")), ids=lambda p: p.parent.name + p.stem
)
def test_each_recipe_builds_and_takes_the_multi_gpu_overlay(recipe):
    config = resolve([flatten(read_yaml(path)) for path in (recipe, recipes_folder() / "multi_gpu.yaml")])
    method, data, trainer = (
        instantiate(name, getattr(config, name)) for name in ("model", "data", "trainer")
    )
    assert (data.dataset, trainer["strategy"]) == (recipe.parent.name, "ddp")
    assert isinstance(method.optimizer([torch.zeros(1)]), torch.optim.Optimizer)
    assert resolve([flatten(yaml.safe_load(yaml.safe_dump(config.plain())))]) == config
