from contextlib import nullcontext

import pytest
import torch

import uqhole
from tests.helpers import SGD, built, fit, scored
from tests.methods.built_in import QUICK, can, quick
from tests.pretend_device import TF32, pretending
from uqhole.backbones.pretrained import resized

SHORT = {"trainer.max_epochs": 2, "trainer.logger": False, "data.train_size": 64, "conformal_coverage": 0.8}
RANDOM = ("MCDropout",)  # its masks on the CPU come by another route


@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize(
    ("name", "data"),
    [(n, d) for n in QUICK for d in ("digits", "diabetes") if d == "digits" or can(n).regresses],
)
def test_a_pretend_device_gives_the_cpus_figures(name, data, kind):
    settings = quick(name) | SHORT | {"data.dataset": data}
    settings |= {"model.length": 0.02} if name == "LangevinEnsemble" else {}
    with pretending(kind):
        there = fit(settings, {"trainer.accelerator": kind})[1]
    here = fit(settings)[1]
    assert (there["device"], here["device"]) == (kind, "cpu")
    assert scored(there).keys() == scored(here).keys()
    assert there["test/nll"] == pytest.approx(here["test/nll"], rel=0.2 if name in RANDOM else 1e-3)


def test_training_in_the_span_and_resizing_avoid_what_apples_gpu_lacks():
    in_span = SHORT | SGD | {"data.train_size": 16, "trainer.max_epochs": 10, "conformal_coverage": None}
    chains = SHORT | quick("LangevinEnsemble") | {"data.train_size": 16, "model.length": 0.02}
    images = torch.rand(2, 3, 9, 9)
    with pretending("mps"):
        there = [
            fit(settings, {"trainer.accelerator": "mps"})[1]["test/nll"] for settings in (in_span, chains)
        ]
        smaller = resized(images.to("mps"), 4, "bicubic")
        assert smaller.is_mps and torch.equal(smaller.cpu(), resized(images, 4, "bicubic"))
    assert there == pytest.approx([fit(settings)[1]["test/nll"] for settings in (in_span, chains)], rel=1e-3)


def test_the_residual_variance_survives_tf32():
    x, new, variances = torch.randn(600, 3), torch.randn(100, 3), []
    for products in (nullcontext(), TF32()):
        method = built(uqhole.ResidualGP(members=1), shape=(3,), size=600)
        with products:
            method.fit_posterior([(x, torch.arange(600) % 3)])
            variances.append(method.posterior(new)[0].variance)
    assert variances[0].min() > 0
    torch.testing.assert_close(*variances, rtol=1e-3, atol=0)
