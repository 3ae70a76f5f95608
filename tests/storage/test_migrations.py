"""What the stored fixtures do not show of earlier releases."""

import shutil

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule
from scipy import sparse

import uqhole
from tests.helpers import REPOSITORY, fit
from uqhole.config.plugins import import_class
from uqhole.storage.checkpoints import Checkpoint
from uqhole.studies.bo.surrogates import gp

STORED = REPOSITORY / "tests/fixtures/format-2/additions"


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("uqhole.nn.mlp.MLP", uqhole.MLP),
        ("uqhole.contract.gradient.Method", uqhole.Method),
        ("uqhole.bo.surrogates.gp.GaussianProcess", gp.GPSurrogate),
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


def test_a_run_of_several_quantities_resumes_with_each_noise_levels_momentum():
    path = STORED / "laplace/checkpoints/last.ckpt"
    old, new = torch.load(path), Checkpoint.read(path).content
    *_, first, second = old["optimizer_states"][0]["state"].values()
    joined = new["optimizer_states"][0]["state"][len(old["optimizer_states"][0]["state"]) - 2]
    assert joined["exp_avg"].tolist() == [first["exp_avg"], second["exp_avg"]]
    shutil.copy(STORED / "pumps.csv", ".")
    run = shutil.copytree(STORED / "laplace", "run")
    options = {"ckpt_path": f"{run}/checkpoints/last.ckpt", "trainer.max_epochs": old["epoch"] + 3}
    assert uqhole.fit(options).metrics["steps"] > old["global_step"]


def test_a_process_of_several_targets_is_served_by_a_plain_module():
    assert not isinstance(uqhole.load(STORED / "processes").sampler, LightningModule)


def test_a_stored_mend_leads_with_its_models_class_until_it_is_fitted_again():
    method = uqhole.load(STORED / "residual").method
    x = 3 * torch.randn(500, *method.description.shape, generator=torch.Generator().manual_seed(0))
    expected = method.networks(x).softmax(-1).mean(0).argmax(1)
    assert torch.equal(method.sample(x).softmax(-1).mean(0).argmax(1), expected)
    assert "posterior.bent" in method.state_dict()
    method.fit_posterior([(x, 1 - expected.clamp(max=1))])
    assert "posterior.bent" not in method.state_dict()
    assert torch.equal(method.sampled(x).prediction, expected)


@pytest.mark.parametrize(
    "name", ["logitraw", "one_versus_one", "unused_label", "sparse", "mean_and_variance"]
)
def test_a_mended_estimator_keeps_the_outputs_that_it_was_fitted_to(name):
    folder = STORED.parent / "outputs"
    stored = np.load(folder / "samples.npz")
    x = sparse.csr_matrix(stored["x"]) if name == "sparse" else stored["x"]
    model = uqhole.load(folder / name)
    given_again = uqhole.load(folder / name, trained=model.adapter.library.model)
    for each in (model, given_again, uqhole.load(model.save("saved_again"))):
        np.testing.assert_allclose(each.sample(x), stored[name], rtol=1e-5, atol=1e-5)
