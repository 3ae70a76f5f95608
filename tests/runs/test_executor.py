import os

import torch

from uqhole.runs import workers
from uqhole.runs.executor import Job, execute


def where(_):
    return os.getpid(), torch.get_num_threads(), os.environ.get("CUDA_VISIBLE_DEVICES")


def run(costs, count):
    done = {}
    jobs = {name: Job(name, None, cost) for name, cost in costs.items()}
    assert execute(where, jobs, done.__setitem__, workers=count) == {}
    return done


def test_long_jobs_start_first_in_a_worker_that_lives_on():
    done = run({"short": 1, "long": 9, "middling": 5}, count=1)
    assert list(done) == ["long", "middling", "short"]
    assert len(set(done.values())) == 1


def test_workers_share_the_cores_and_take_a_gpu_each(monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 5)
    monkeypatch.setattr(workers, "visible_gpus", lambda: ["3", "7"])
    done = run(dict.fromkeys("abcd", 1), count=None)
    assert sorted(place[1:] for place in set(done.values())) == [(2, "3"), (2, "7")]
