"""A real scheduler and two real workers, all on 127.0.0.1."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from tests import plugins, warm
from tests.helpers import fit, scored, wait_until
from tests.studies.bo.studies import write_study
from tests.studies.sweep.sweeps import results, write_sweep
from uqhole.cli import main


@pytest.fixture
def cluster(tmp_path):
    local = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    note, workers = tmp_path / "scheduler.json", []
    scheduler = subprocess.Popen(
        [sys.executable, "-m", "dask", "scheduler", *local, "--scheduler-file", note]
    )
    try:
        wait_until(lambda: note.exists() and note.read_text().endswith("}"))
        address = json.loads(note.read_text())["address"]
        for number in range(2):
            (home := tmp_path / f"worker{number}").mkdir()
            workers.append(warm.dask_worker(address, home))
        yield address, [worker.pid for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
        scheduler.kill()
        scheduler.wait()


def test_a_sweep_survives_a_worker_killed_mid_cell(cluster):
    address, workers = cluster
    flag = Path("armed").absolute()
    flag.touch()

    def kill_one():
        try:
            victim = int(wait_until(lambda: list(flag.parent.glob("armed.*")))[0].suffix[1:])
            assert victim in workers
            os.kill(victim, signal.SIGKILL)
        finally:
            flag.unlink()

    command = write_sweep({"trainer.callbacks": plugins.mishap("wait", epoch=1, flag=str(flag))})
    with ThreadPoolExecutor() as beside:
        killing = beside.submit(kill_one)
        assert main([*command, "--scheduler", address]) == 0
        killing.result()
    assert results()["status"].tolist() == ["done"] * 4
    alone = fit({"data.train_size": 24, "model.backbone.hidden": [4]})[1]
    assert results().iloc[0][list(scored(alone))].to_dict() == pytest.approx(scored(alone), abs=1e-4)
    assert not list(Path().glob("worker*/out"))
    assert Path("out/report.html").exists()


def test_a_bo_study_gives_the_same_results_on_a_cluster(cluster):
    Path("past.csv").write_text("rate,loss\n" + "".join(f"{n},{(n - 9) ** 2}\n" for n in range(30)))
    command = write_study(problems=["Leon", {"table": "past.csv", "target": "loss"}])
    assert main([*command, "--scheduler", cluster[0]]) == 0
    there = results().drop(columns="seconds")
    assert main([*command, "--out", "local"]) == 0
    pd.testing.assert_frame_equal(there, pd.read_csv("local/results.csv").drop(columns="seconds"))


def test_a_scheduler_that_does_not_answer_is_explained(refusal, monkeypatch):
    monkeypatch.setattr("uqhole.runs.jobs.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert f"No Dask scheduler answers at {address}" in refusal(*write_sweep(), "--scheduler", address)
