import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import REPOSITORY, stored_metrics


def test_the_wheel_installs_and_runs_outside_the_checkout():
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", "dist", REPOSITORY], check=True)
    subprocess.run([*pip, "install", *offline, "--target", "site", *Path("dist").glob("*.whl")], check=True)
    environment = os.environ | {"PYTHONPATH": str(Path("site").absolute())}

    def run(*command):
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout

    assert str(Path("site").absolute()) in run(sys.executable, "-c", "import uqhole; print(uqhole.__file__)")
    run("site/bin/uqhole", "fit", "--trainer.max_epochs", "10", "--out", "run")
    assert stored_metrics("run")["test/accuracy"] > 0.8
    for folder, shipped in (("configs", "uqhole/configs"), ("uqhole/report/templates",) * 2):
        names = [
            {p.relative_to(top) for p in top.rglob("*.*")}
            for top in (REPOSITORY / folder, Path("site", shipped))
        ]
        assert names[0] == names[1]


def test_nothing_tells_a_user_to_install_the_name_from_an_index():
    files = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("uqhole/**/*.py")]
    assert not [file for file in files if re.search(r"uqhole\[|pip install '?uqhole", file.read_text())]


@pytest.mark.parametrize(
    "name", ["", ".gpu_check", ".in_memory", ".tasks", ".regret", ".decisions", ".mending"]
)
def test_the_benchmarks_import_only_what_exists(name):
    is_package = name in ("", ".decisions", ".mending")
    assert callable(importlib.import_module(f"benchmarks{name}{'.__main__' * is_package}").main)
