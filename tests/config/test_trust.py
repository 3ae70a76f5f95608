"""A checkpoint is data. Each of these names a module that leaves a mark when it is imported."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import uqhole
from tests.helpers import BRISK, LINEAR, TINY, fitted, plane
from uqhole.cli import main
from uqhole.storage.estimators import dump_estimators

MODULE = """
import torch
from subprocess import Popen
open("imported", "w").close()

class Net(torch.nn.Linear):
    def __init__(self, shape, outputs):
        super().__init__(shape[0], outputs)

def make(*, shape, outputs):
    return Net(shape, outputs)
"""


@pytest.fixture
def theirs(monkeypatch):
    """A run with a backbone from `other`, as a process that never imported that module meets it."""
    Path("other.py").write_text(MODULE)
    monkeypatch.syspath_prepend(".")
    run = fitted(plane(60), {"model.backbone": "other.Net", "model.members": 2, "trainer.max_epochs": 1})
    del sys.modules["other"]
    Path("imported").unlink()
    yield run
    sys.modules.pop("other", None)


def changed(run, change, plain=False):
    stored = torch.load(run.checkpoint, weights_only=True)
    config = stored.pop("uqhole")["config"] if plain else stored["uqhole"]["config"]
    change((stored["uqhole_method"] if plain else config["model"])["init_args"], config)
    torch.save(stored, "given.ckpt")
    return "given.ckpt"


def test_every_door_asks_for_trust_and_opens_with_it(theirs, refusal):
    doors = [
        lambda **trust: uqhole.load(theirs.folder, **trust),
        lambda **trust: uqhole.DeepEnsemble.load_from_checkpoint(theirs.checkpoint, **trust),
        lambda **trust: uqhole.predict(theirs.checkpoint, plane(3), BRISK, **trust),
    ]
    for door in doors:
        with pytest.raises(uqhole.UserError, match=r"names 'other\.Net'.*trust=\['other\.Net'\]"):
            door()
    for command in ("fit", "test", "validate"):
        assert "--trust other.Net" in refusal(command, "--ckpt_path", theirs.checkpoint)
    assert not Path("imported").exists()
    for door in doors:
        assert door(trust=["other"]) is not None
        del sys.modules["other"]
    for flags in (["--trust", "other"], ["--model.backbone", "other.Net"]):
        assert main(["test", "--ckpt_path", str(theirs.checkpoint), *flags]) == 0
        del sys.modules["other"]


def test_a_class_that_the_caller_has_defined_needs_none(theirs):
    import other

    assert isinstance(uqhole.load(theirs.folder).method.networks[0], other.Net)


@pytest.mark.parametrize("plain", [False, True], ids=["run", "plain Trainer"])
@pytest.mark.parametrize(
    "entry",
    [
        {"backbone": {"class_path": "other.make"}},
        {"backbone": "other.make"},
        {"backbone": '{"class_path": "other.Net"}'},
        {"backbone": {"init_args": "other.Net"}},
        {"backbone": None, "backbone.class_path": "other.Net"},
        {"backbone": None, "optimizer": {"class_path": "subprocess.Popen"}},
        {"backbone": None, "optimizer": {"class_path": "torch.load"}},
        {"backbone": {"class_path": "torch.nn.init.zeros_"}},
        {"backbone": {"class_path": "uqhole.fit"}},
        {
            "backbone": {
                "class_path": "torch.nn.Sequential",
                "dict_kwargs": {"a": {"class_path": "other.Net"}},
            }
        },
    ],
    ids=str,
)
def test_no_spelling_gets_a_foreign_name_imported(theirs, entry, plain):
    assert "subprocess" in sys.modules and subprocess.Popen
    with pytest.raises(uqhole.UserError, match=r"would run that code|not one that uqhole writes"):
        uqhole.load(changed(theirs, lambda arguments, _: arguments.update(entry), plain))
    assert not Path("imported").exists()


def test_a_function_or_a_borrowed_class_is_trusted_only_by_its_full_name(theirs):
    for name in ("other.Popen", "other.make"):
        path = changed(
            theirs, lambda arguments, _, n=name: arguments.update(backbone={"class_path": n}), True
        )
        with pytest.raises(uqhole.UserError, match=f"names '{name}'"):
            uqhole.load(path, trust="other")
    assert uqhole.load(path, trust="other.make").method.network_parameters == 4


def test_a_stored_callback_or_source_is_not_imported_to_predict(theirs):
    run = fitted(plane(), TINY, {"conformal_coverage": 0.8})

    def change(_, config):
        config["trainer"]["callbacks"] = [{"class_path": "other.Net"}]
        config["data"]["init_args"]["source"] = {"class_path": "other.Net"}

    path = changed(run, change)
    assert (
        len(
            uqhole.predict(
                path, plane(3), BRISK | {"model.optimizer.lr": 0.1, "conformal_coverage": None}
            ).scores
        )
        == 3
    )
    assert len(uqhole.load(path).predict(plane(3))) == 3 and not Path("imported").exists()


def test_a_stored_estimator_holds_no_function_but_its_own():
    pipeline = make_pipeline(SelectKBest(k=2), Ridge())
    run = fitted(
        plane().assign(target=lambda f: f.target.round()),
        LINEAR,
        {"model.estimator": pipeline, "data.task": "regression"},
    )
    assert uqhole.load(run.folder).predict({"a": 1, "b": 0, "c": 0})["prediction"][0] == pytest.approx(
        2, abs=0.2
    )
    stored = torch.load(run.checkpoint, weights_only=True)
    content = dump_estimators([make_pipeline(FunctionTransformer(np.load), Ridge())])
    stored["state_dict"]["_extra_state"]["models"] = torch.tensor(list(content), dtype=torch.uint8)
    torch.save(stored, "given.ckpt")
    with pytest.raises(uqhole.UserError, match=r"numpy\.load"):
        uqhole.load("given.ckpt")
