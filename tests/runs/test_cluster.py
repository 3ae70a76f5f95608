"""Schedulers, imitated by their variables and signals."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback

from tests.helpers import SMALL, fit, flags, scored, stored_metrics, wait_until, weights
from tests.warm import in_a_process
from uqhole.cli import main

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
SLURM = {
    "SLURM_JOB_ID": "1",
    "SLURM_NTASKS": "1",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
    "SLURM_NODEID": "0",
}


class Signal(Callback):
    """In the middle of the second epoch."""

    numbers = ()

    def on_train_batch_start(self, trainer, *_):
        for number in Signal.numbers if trainer.global_step == 5 else ():
            signal.raise_signal(number)


SIGNALLED = {"trainer.callbacks": [{"class_path": f"{__name__}.Signal"}], "model.own_order": True}


@pytest.fixture
def slurm(monkeypatch):
    requeued = []
    for name, value in (SLURM | LOOPBACK | {"SLURM_NODELIST": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("lightning.pytorch.trainer.connectors.signal_connector.call", requeued.append)
    return requeued


def test_sigterm_saves_and_the_resumed_run_ends_as_a_whole_one(monkeypatch, capsys):
    whole = fit(SIGNALLED)[0]
    monkeypatch.setattr(Signal, "numbers", [signal.SIGTERM])
    with pytest.raises(SystemExit, match="143"):
        fit(SIGNALLED, {"out": "out"})
    monkeypatch.setattr(Signal, "numbers", [])
    command = capsys.readouterr().err.partition("Resume with: uqhole ")[2].split()
    assert main(command) == 0
    torch.testing.assert_close(weights("out"), weights(whole), atol=0, rtol=0)


def test_a_requeued_job_reports_its_final_weights(slurm, monkeypatch):
    whole = fit(SIGNALLED, {"out": "whole"})[1]
    monkeypatch.setattr(Signal, "numbers", [signal.SIGUSR1])
    assert scored(fit(SIGNALLED, {"out": "spared"})[1]) == scored(whole)
    monkeypatch.setattr(Signal, "numbers", [signal.SIGUSR1, signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        fit(SIGNALLED, {"out": "out"})
    assert slurm == [["scontrol", "requeue", "1"]] * 2
    Path("out/hpc_ckpt_1.ckpt").write_bytes(Path("out/checkpoints/last.ckpt").read_bytes())
    monkeypatch.setattr(Signal, "numbers", [])
    again = fit(SIGNALLED, {"out": "out"})[1]
    assert again["steps"] == whole["steps"] and again["test/nll"] == pytest.approx(
        whole["test/nll"], rel=0.02
    )


def test_a_stray_rank_writes_to_its_folder():
    stray = SLURM | {"SLURM_PROCID": "1", "SLURM_NTASKS": "8", "RANK": "1"}
    status, output = in_a_process("fit", *flags(SMALL, {"out": "out"}), **stray)
    assert status == 0
    assert "on cpu" in output and [path.name for path in Path().iterdir()] == ["out"]
    assert stored_metrics("out")["steps"] == 12 and list(Path("out/tensorboard").glob("events*"))


def test_tasks_that_do_not_match_the_devices_get_one_message(slurm, monkeypatch, refusal):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert "SLURM has 8 tasks" in refusal("fit", *flags(SMALL, {"trainer.devices": 2}))


SCRIPT = """
import json, os, sys, uqhole
result = uqhole.fit(json.loads(sys.argv[1]), out="out")
rank = os.environ.get("NODE_RANK", "0") + os.environ.get("LOCAL_RANK", "0")
json.dump([str(result.folder), result.metrics, len(result.scores)], open(f"rank-{rank}.json", "w"))
"""


@pytest.mark.parametrize(
    ("placement", "launches"),
    [
        ({"trainer.num_nodes": 2}, [{"NODE_RANK": rank, "LOCAL_RANK": "0"} for rank in "01"]),
        ({"trainer.devices": 2}, [SLURM]),
    ],
    ids=["two nodes", "one task with two devices"],
)
def test_both_processes_train_and_get_the_same_result(placement, launches):
    Path("train.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = os.environ | LOOPBACK | {"MASTER_PORT": str(free.getsockname()[1])}
    command = [sys.executable, "train.py", json.dumps(SMALL | placement | {"trainer.strategy": "ddp"})]
    processes = [subprocess.Popen(command, env=shared | own) for own in launches]
    try:
        assert [process.wait(200) for process in processes] == [0] * len(launches)
    finally:
        for process in processes:
            process.kill()
    wait_until(lambda: sum(path.stat().st_size > 0 for path in Path().glob("rank-*")) == 2)
    first, second = (json.loads(path.read_text()) for path in Path().glob("rank-*"))
    assert first == second and first[0] == "out"
    assert first[1]["test/nll"] == pytest.approx(fit()[1]["test/nll"], rel=1e-4)
