import os
from pathlib import Path

import torch

from uqhole.runs.jobs import workers
from uqhole.runs.jobs.cluster import claim_gpu


def facts(job):
    if job == "sticky":
        raise RuntimeError("CUDA error: device-side assert triggered")
    if job.startswith("/") and not Path(job).exists():
        Path(job).touch()
        raise torch.OutOfMemoryError("CUDA out of memory")
    return os.getpid(), torch.get_num_threads(), os.environ.get("CUDA_VISIBLE_DEVICES")


def run(jobs, *options):
    return dict(workers.run_locally(facts, {job: job for job in jobs}, *options))


def test_cpu_jobs_get_a_worker_a_core_beside_one_gpu(monkeypatch):
    monkeypatch.setattr(workers, "visible_gpus", lambda: ["7"])
    monkeypatch.setattr(workers, "available_cores", lambda: 3)
    assert len({pid for pid, *_ in run("abc", None, False).values()}) == 3
    assert {found[2] for found in run("abc", None, True).values()} == {"7"}


def test_a_worker_takes_no_more_threads_than_its_parent_may(monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert run("a", 1)["a"][1] == 3


def test_a_cuda_error_gets_the_next_job_a_fresh_worker():
    found = run(["a", "b", "sticky", "c"], 1)
    assert found["a"][0] == found["b"][0] != found["c"][0] and "CUDA" in found["sticky"].reason


def test_a_nodes_dask_workers_take_a_gpu_each(tmp_path):
    claims = [claim_gpu(["0", "1"], tmp_path) for _ in range(3)]
    assert [gpu for gpu, _ in claims] == ["0", "1", "0"]
    claims[1][1].release()
    assert claim_gpu(["0", "1"], tmp_path)[0] == "1"


def test_workers_share_a_gpu_and_a_job_that_finds_it_full_runs_again(monkeypatch, tmp_path):
    monkeypatch.setattr(workers, "visible_gpus", lambda: ["7"])
    monkeypatch.setattr(workers, "available_cores", lambda: 16)
    found = run([str(tmp_path / "large"), *"abcde"])
    assert list(found)[-1] == str(tmp_path / "large")
    assert {gpu for *_, gpu in found.values()} == {"7"}
    assert len({found[job][0] for job in "abc"}) == 3
