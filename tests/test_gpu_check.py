import pytest

from benchmarks import gpu_check
from tests.methods.built_in import QUICK
from tests.pretend_device import pretending


def test_it_covers_every_method_and_passes_on_a_pretend_gpu(tmp_path):
    with pretending("cuda"):
        checks = dict(gpu_check.Checks("cuda", tmp_path))
        assert set(QUICK) < set(checks)
        tried = ("DeepEnsemble", "streaming", "stacked seeds", "stacked seeds, regression")
        assert all(gpu_check.passes(name, checks[name]) for name in tried)


@pytest.mark.parametrize("nll", [1.1, float("nan")])
def test_a_figure_that_differs_fails_it(nll):
    expected = {"test/nll": 1.0, "test/epistemic": 0.1}
    assert not gpu_check.passes("", lambda: gpu_check.alike(expected | {"test/nll": nll}, expected, 0.02))
