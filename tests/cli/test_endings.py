import errno
import io
import os
import signal
import subprocess
import warnings
from pathlib import Path

import pytest
import torch
from matplotlib.figure import Figure

from tests.helpers import SMALL, UQHOLE, flags
from uqhole.cli import main
from uqhole.errors import UserNotice
from uqhole.plots.style import house_style, one_font_notice


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_full_disk_under_tensorboard_is_one_message(monkeypatch, refusal):
    monkeypatch.setattr("tensorboard.summary.writer.record_writer.RecordWriter.write", full_disk)
    assert "disk is full" in refusal("fit", *flags(SMALL))


def test_running_out_of_memory_is_one_message(monkeypatch, refusal):
    monkeypatch.setattr("uqhole.DeepEnsemble.loss", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    assert "Memory ran out" in refusal("fit", *flags(SMALL))


@pytest.mark.parametrize("command", ["fit", "sweep"])
def test_ctrl_c_during_an_import_is_one_message(command):
    Path("slow").mkdir()
    Path("slow/lightning.py").write_text("import time\nprint('importing', flush=True)\ntime.sleep(5)")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(["slow", os.environ["PYTHONPATH"]])}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen([*UQHOLE, command], env=environment, preexec_fn=default, **options) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 130 and said.startswith("uqhole: interrupted") and "Traceback" not in said


def test_output_that_cannot_hold_a_name_still_prints(monkeypatch):
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["fit", *flags(SMALL, {"out": "結果"})]) == 0
    output.seek(0)
    assert "Results are in \\u7d50" in output.read()


def test_characters_that_no_font_has_get_one_notice():
    with warnings.catch_warnings(record=True) as caught, one_font_notice(), house_style():
        figure = Figure()
        figure.text(0, 0, "\U00013000\U00013001")
        figure.savefig(io.BytesIO())
    assert [warning.category for warning in caught] == [UserNotice]
