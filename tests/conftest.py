import gc
import os
import signal
from dataclasses import replace
from pathlib import Path

import huggingface_hub.constants
import matplotlib
import pytest
import torch
from hypothesis import settings
from matplotlib.figure import Figure
from torchvision.datasets.utils import download_url

import uqhole.runs.jobs.process_tuning  # noqa: F401
from tests import helpers, quick_trainers  # noqa: F401
from uqhole.cli import main
from uqhole.runs.jobs.workers import preload
from uqhole.studies.report import page

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN

# Each test has a cache folder of its own, but should not list the fonts or fetch a public model again.
os.environ |= {"MPLCONFIGDIR": matplotlib.get_cachedir(), "HF_HOME": huggingface_hub.constants.HF_HOME}
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

REAL_DATA = os.environ.get("UQHOLE_DATA") and Path(os.environ["UQHOLE_DATA"]).absolute()


def pytest_collection_modifyitems(items):
    lines = Path(__file__).with_name("slow.txt").read_text().splitlines()
    slow = tuple(f"tests/{line}" for line in lines if line and not line.startswith("#"))
    for item in items:
        if item.nodeid.startswith(slow):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def warm_workers():
    """Before any test asks for less, which would leave each worker to import the rest."""
    preload("tests.preloaded")
    gc.freeze()  # Lightning collects after each fit, and would walk all that the tests import


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own folder, data root and cache, and can download from this machine only."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UQHOLE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path_factory.getbasetemp() / "ipython"))
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join(str(helpers.REPOSITORY / p) for p in ("", "tests/startup"))
    )
    torch.manual_seed(0)

    def local_only(url, *arguments):
        assert url.startswith("http://127.0.0.1:"), f"a test tried to download {url}"
        return download_url(url, *arguments)

    monkeypatch.setattr("torchvision.datasets.utils.download_url", local_only)


@pytest.fixture(autouse=True)
def few_figures(request, monkeypatch):
    """Drawing a fit's figures takes longer than a small fit, so only tests that look at one get figures."""
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr("uqhole.studies.report.run.run_page", lambda folder: "<!doctype html>")
        monkeypatch.setattr("uqhole.plots.curves.run_figures", lambda sets: {})
        drawn = page._drawn  # other reports make their figures, and save an empty one in the place of each
        monkeypatch.setattr(
            page, "_drawn", lambda exhibit, folder: drawn(replace(exhibit, figure=Figure((0.1, 0.1))), folder)
        )


@pytest.fixture
def real_data():
    if not REAL_DATA:
        pytest.skip("needs the large data sets: set UQHOLE_DATA to their folder")
    return REAL_DATA


@pytest.fixture(params=["DeepEnsemble", "MCDropout", "MeanFieldVI"])
def method(request):
    return request.param


@pytest.fixture
def refusal(capsys):
    """Runs a command that must be refused, and returns its one message."""

    def run(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 2
        message = capsys.readouterr().err.partition("uqhole: error: ")[2]
        assert len(message.splitlines()) == 1
        return message

    return run
