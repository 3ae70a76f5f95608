import pytest

from tests.helpers import fit, scored
from tests.methods.built_in import QUICK, can, quick
from tests.pretend_device import pretending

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
