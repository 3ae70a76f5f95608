"""What the stored fixtures do not show of earlier releases."""

import pytest
import torch

import uqhole
from tests.helpers import REPOSITORY, fit
from uqhole.config.plugins import import_class
from uqhole.studies.bo.surrogates import gp

STORED = REPOSITORY / "tests/fixtures/format-2/additions"


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("uqhole.nn.mlp.MLP", uqhole.MLP),
        ("uqhole.contract.gradient.Method", uqhole.Method),
        ("uqhole.bo.surrogates.gp.GaussianProcess", gp.GaussianProcess),
    ],
)
def test_a_class_answers_to_its_old_path(path, found):
    assert import_class(path) is found


def test_a_config_and_a_checkpoint_may_name_a_backbone_by_its_old_path():
    assert fit({"model.backbone": "uqhole.nn.convnet.ConvNet"})[1]["parameters"] > 0
    content = torch.load(STORED / "ensemble/checkpoints/last.ckpt")
    content["uqhole"]["config"]["model"]["init_args"]["backbone"]["class_path"] = "uqhole.nn.mlp.MLP"
    torch.save(content, "old.ckpt")
    found, expected = (uqhole.load(path).method.state_dict() for path in ("old.ckpt", STORED / "ensemble"))
    torch.testing.assert_close(found, expected)
